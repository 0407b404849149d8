// Machine files, suppression files and the response files of compilers.

#include "check/suppressions.hpp"
#include "machine/machine_file.hpp"
#include "target.hpp"
#include "toolchain/arguments.hpp"

using namespace nogpu;

void fuzz(std::string_view bytes) {
  accepts([&] { machine::parseMachineFile(bytes); });
  accepts([&] {
    check::Finding finding{};
    finding.sides.push_back({.place = "src/reduce.cu:12", .owner = "void reduce<int>(int*)"});
    check::Suppressions(bytes, "file").silences(finding);
  });
  const auto words = toolchain::splitResponseFile(bytes);
  require(toolchain::splitResponseFile(toolchain::joinResponseFile(words)) == words);
}
