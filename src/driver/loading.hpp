#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "driver/library.hpp"

namespace nogpu::driver {

struct JitOptions {
  unsigned count = 0;
  const CUjit_option* names = nullptr;
  void** values = nullptr;
};

void checkOptions(JitOptions options);
// An option whose value is a number; 0 if it was not given.
unsigned optionNumber(JitOptions options, CUjit_option name);
// Fills the logs and the time taken, where the options ask for them.
void writeOutputs(JitOptions options, std::chrono::steady_clock::time_point start, std::string_view error);

// Chooses the image's code and parses it. Writes the options' outputs, whether it succeeds or throws.
std::shared_ptr<Library> loadImage(CUlibrary handle, const void* image, std::optional<std::size_t> size,
                                   JitOptions options);

std::shared_ptr<Library> loadImageFile(CUlibrary handle, const char* path, JitOptions options);

}  // namespace nogpu::driver
