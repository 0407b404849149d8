#pragma once

#include <nvjpeg.h>

#include <array>
#include <span>
#include <vector>

#include "libs/common/objects.hpp"
#include "libs/common/work.hpp"

namespace nogpu::libs::jpeg {

using Bytes = std::span<const unsigned char>;

struct Factors {
  int across = 1, down = 1;
  bool operator==(const Factors&) const = default;
};

// How many luma samples share a chroma sample.
Factors factorsOf(nvjpegChromaSubsampling_t subsampling);

struct Segment {
  int marker;
  std::vector<unsigned char> contents;
};

// What a JPEG's headers say.
struct Frame {
  nvjpegJpegEncoding_t encoding = NVJPEG_ENCODING_UNKNOWN;
  int precision = 0, width = 0, height = 0, components = 0;
  std::array<Factors, NVJPEG_MAX_COMPONENT> sampling;
  nvjpegExifOrientation_t orientation = NVJPEG_ORIENTATION_UNKNOWN;

  Factors finest() const;
  int widthOf(int component) const { return piecesOf(width * sampling[component].across, finest().across); }
  int heightOf(int component) const { return piecesOf(height * sampling[component].down, finest().down); }
  nvjpegChromaSubsampling_t subsampling() const;
};

// Reads up to the first scan. `metadata` receives the application and comment segments.
Frame parseFrame(Bytes bytes, std::vector<Segment>* metadata = nullptr);

}  // namespace nogpu::libs::jpeg
