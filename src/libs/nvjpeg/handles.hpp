#pragma once

#include <optional>

#include "libs/nvjpeg/decode.hpp"

// NOLINTBEGIN(readability-identifier-naming)
struct nvjpegHandle {
  nvjpegBackend_t backend;
  unsigned flags;
  size_t devicePadding = 0, pinnedPadding = 0;
};

struct nvjpegJpegStream {
  std::optional<nogpu::libs::jpeg::Frame> frame;
  nogpu::libs::jpeg::Bytes bytes;  // the program's, or `saved`; empty if only the headers were parsed
  std::vector<unsigned char> saved, tables;
  std::vector<nogpu::libs::jpeg::Segment> metadata;
};

struct nvjpegJpegState {
  int batchSize = 0;
  nvjpegOutputFormat_t batchFormat = NVJPEG_OUTPUT_UNCHANGED;
  std::vector<unsigned char> batchTables;

  bool hasPinnedBuffer = false, hasDeviceBuffer = false;
  // The image that the host phase took, and the one that has been passed on to the device phase.
  struct Image {
    std::vector<unsigned char> bytes, tables;
    nvjpegDecodeParams params;
  };
  std::shared_ptr<const Image> onHost, onDevice;
};
// NOLINTEND(readability-identifier-naming)

namespace nogpu::libs::jpeg {

using Handle = nvjpegHandle_t;

inline nvjpegHandle& session(Handle handle) { return live(handle, "the handle", Fault::NotInitialized); }

inline const Frame& frameOf(nvjpegJpegStream_t stream) {
  require(live(stream, "the JPEG stream").frame.has_value(), "the JPEG stream has not been parsed");
  return *stream->frame;
}

void requireBackend(nvjpegBackend_t backend);

[[noreturn]] void refuseHardware();

}  // namespace nogpu::libs::jpeg
