#pragma once

#include <cstdio>
// After <cstdio>, which it needs.
#include <jpeglib.h>

#include "libs/nvjpeg/frame.hpp"

namespace nogpu::libs::jpeg {

// Turns libjpeg's errors, and its warnings of damage that it would paint over, into refusals.
struct ErrorHandler : jpeg_error_mgr {
  ErrorHandler();
  bool ranOut = false;
  bool strict = false;
};

struct Decompressor : jpeg_decompress_struct {
  // Reads the headers. `tables` may hold a stream of tables alone, for images that omit theirs.
  explicit Decompressor(Bytes image, Bytes tables = {});
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;

  ErrorHandler errors;

 private:
  std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> cleanUp_{nullptr,
                                                                               jpeg_destroy_decompress};
};

}  // namespace nogpu::libs::jpeg
