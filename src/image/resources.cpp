#include <algorithm>
#include <sstream>

#include "image/cubin.hpp"
#include "image/image.hpp"
#include "image/ptx_header.hpp"
#include "machine/cache.hpp"
#include "machine/toolkit.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/process.hpp"

namespace nogpu::image {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSection = "resources";

// Empty if ptxas is missing or refuses the text.
std::optional<KernelResources> assemble(Command ptxas, std::string_view ptx, std::string_view kernel) {
  try {
    const TemporaryFolder folder;
    const fs::path output = folder.path() / "kernel.cubin";
    ptxas.insert(ptxas.end(), {folder.write("kernel.ptx", ptx), "-o", output});
    runAndWait(ptxas, "/dev/null");
    const auto cubin = readFile(output);
    return cubin ? cubinResources(*cubin, kernel) : std::nullopt;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

std::optional<KernelResources> askAssembler(const Selection& code, std::string_view ptx,
                                            std::string_view kernel, int sm) {
  const machine::Target target{sm, ptxTarget(ptx).value_or(machine::Target{}).kind};
  const auto toolkit = machine::findToolkit();
  if (!toolkit) return std::nullopt;
  Command ptxas{*toolkit / "bin/ptxas", "-arch=" + targetName(target)};
  ptxas.push_back(code.ptx.size() > 1 ? "--compile-only" : fmt::format("--entry={}", kernel));
  if (code.registerLimit != 0) ptxas.push_back(fmt::format("-maxrregcount={}", code.registerLimit));

  std::string key = contentHash(ptx) + std::string(kernel);
  for (const std::string& word : ptxas) key += ' ' + word;
  // A toolkit can be upgraded in place.
  std::error_code ignored;
  key = contentHash(key + std::to_string(fs::file_size(ptxas.front(), ignored)));
  const machine::Cache cache;
  KernelResources known;
  if (std::istringstream(cache.find(kSection, key).value_or("")) >> known.registers >> known.stackBytes)
    return known;

  const auto resources = assemble(ptxas, ptx, kernel);
  try {
    if (resources)
      cache.store(kSection, key, fmt::format("{} {}\n", resources->registers, resources->stackBytes));
  } catch (const Error& error) {
    logLineOnce(fmt::format("{}. So every run asks ptxas again; set NOGPU_CACHE_DIR", error.what()));
  }
  return resources;
}

}  // namespace

std::optional<KernelResources> kernelResources(const Selection& code, std::string_view kernel,
                                               const machine::GpuProfile& gpu) {
  if (!code.cubin.empty()) {
    if (const auto resources = cubinResources(code.cubin, kernel)) return resources;
  }
  for (const std::string& ptx : code.ptx) {
    if (ptx.find(kernel) == std::string::npos) continue;
    if (const auto resources = askAssembler(code, ptx, kernel, gpu.sm)) return resources;
  }
  return std::nullopt;
}

}  // namespace nogpu::image
