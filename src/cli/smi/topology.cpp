#include "cli/smi/topology.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <string>
#include <vector>

#include "machine/settings.hpp"

namespace nogpu::cli {
namespace {

// As "0-3,8".
std::string usableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return "N/A";
  std::vector<std::string> runs;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &cores)) continue;
    const int first = core;
    while (core + 1 < CPU_SETSIZE && CPU_ISSET(core + 1, &cores)) ++core;
    runs.push_back(first == core ? std::to_string(core) : fmt::format("{}-{}", first, core));
  }
  return fmt::format("{}", fmt::join(runs, ","));
}

void printMatrix(std::string_view cell, std::string_view moreHeadings = "", std::string_view moreCells = "") {
  const int count = machine::settings().gpuCount;
  for (int column = 0; column < count; ++column) fmt::print("\tGPU{}", column);
  fmt::print("{}\n", moreHeadings);
  for (int row = 0; row < count; ++row) {
    fmt::print("GPU{}", row);
    for (int column = 0; column < count; ++column) fmt::print("\t{}", row == column ? " X " : cell);
    fmt::print("{}\n", moreCells);
  }
  fmt::print("\nLegend:\n\n  X    = Self\n");
}

}  // namespace

void printLinkMatrix() {
  const machine::Settings& chosen = machine::settings();
  const int links = machine::linksBetweenPair(*chosen.gpu, chosen.gpuCount, chosen.link);
  printMatrix(links > 0 ? fmt::format("NV{}", links) : "NODE", "\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID",
              fmt::format("\t{}\t0\t\tN/A", usableCores()));
  fmt::print("  NODE = PCIe, between two host bridges of one NUMA node\n  NV#  = # NVLinks together{}\n",
             chosen.link == machine::Link::Nvswitch ? ", through an NVSwitch" : "");
}

void printPeerMatrix(char capability) {
  using enum machine::LinkFeature;
  const machine::LinkFeature direct = capability == 'n' ? Unicast : PeerAccess;
  printMatrix(machine::settings().has(capability == 'a' ? PeerAtomics : direct) ? "OK" : "NS");
  fmt::print("  OK   = Supported\n  NS   = Not supported\n");
}

}  // namespace nogpu::cli
