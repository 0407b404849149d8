#pragma once

#include "libs/nvjpeg/frame.hpp"

struct nvjpegDecodeParams {  // NOLINT(readability-identifier-naming)
  nvjpegOutputFormat_t format = NVJPEG_OUTPUT_UNCHANGED;
  int x = 0, y = 0, width = -1, height = -1;
  bool allowsCmyk = false;
  nvjpegExifOrientation_t orientation = NVJPEG_ORIENTATION_UNKNOWN;
};

namespace nogpu::libs::jpeg {

struct Decoding {
  Bytes bytes;
  Bytes tables;
  nvjpegDecodeParams params;
  unsigned flags;
  nvjpegImage_t destination;
};

// Why the frame cannot be decoded so, or null.
const char* obstacle(const Frame& frame, const nvjpegDecodeParams& params);

void decode(const Memory& memory, const Decoding& decoding);

// Refuses what decode() would, and writes nothing. With no `memory` it leaves out the destination.
void rehearse(const Memory* memory, const Decoding& decoding, bool readsScans);

}  // namespace nogpu::libs::jpeg
