// PTX text. Zero bytes separate the files that are linked together.

#include <vector>

#include "ptx/program.hpp"
#include "target.hpp"

void fuzz(std::string_view bytes) {
  using namespace nogpu::ptx;
  constexpr std::uint64_t kMostInitialisedBytes = 1 << 20;
  std::vector<std::string> files(1);
  for (const char byte : bytes) {
    if (byte == '\0') {
      files.emplace_back();
    } else {
      files.back() += byte;
    }
  }
  accepts([&] {
    const Program program(files, 1024);
    for (const Segment segment : {Segment::Device, Segment::Managed}) {
      if (program.layout(segment).size > kMostInitialisedBytes) continue;
      std::vector<std::byte> memory(program.layout(segment).size);
      program.initialize(segment, memory.data(), {});
    }
  });
}
