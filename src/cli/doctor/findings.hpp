#pragma once

#include <cuda.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cli/platform.hpp"
#include "machine/features.hpp"

namespace nogpu::tile {
struct Module;
}

namespace nogpu::cli {

// In rising order: an answer is the highest of its findings.
enum class Verdict : std::uint8_t { Yes, Unknown, No };

struct Finding {
  Verdict verdict;
  std::string reason;
  std::string remedy;
  int error = CUDA_SUCCESS;  // what the program would get
  std::string feature;
};

struct Answer {
  std::vector<Finding> findings;
  std::vector<std::string> notes;
};

// What a binary shows of itself, for one machine.
struct Examination {
  Answer loading;
  std::map<machine::Feature, std::string> features;  // each with what gave it away
  std::map<std::string, int> laterCalls;             // that some driver lacks, each with its version of CUDA
  bool mayCaptureBatches = false;
  std::vector<std::string> blindSpots;  // why features may have been missed
  std::vector<std::string> advisories;
};

Examination examine(const std::filesystem::path& file, const Platform& platform);

// Patterns near those that NVIDIA lists as miscompiled in CUDA 13.5.
std::vector<std::string> tileAdvisories(const tile::Module& module);

}  // namespace nogpu::cli
