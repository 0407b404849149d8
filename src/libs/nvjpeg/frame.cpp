#include "libs/nvjpeg/frame.hpp"

#include <cstring>

namespace nogpu::libs::jpeg {
namespace {

// In the order of nvjpegChromaSubsampling_t.
constexpr std::array<Factors, 8> kSubsamplings{
    {{1, 1}, {2, 1}, {2, 2}, {1, 2}, {4, 1}, {4, 2}, {1, 1}, {2, 4}}};

constexpr int kFirstRestart = 0xd0, kStartOfImage = 0xd8, kEndOfImage = 0xd9, kStartOfScan = 0xda;
constexpr int kFirstApplication = 0xe0, kExif = 0xe1, kComment = 0xfe;

bool isFrameMarker(int marker) { return (marker & 0xf0) == 0xc0 && (marker == 0xc0 || marker % 4 != 0); }

void requireSound(bool condition, const char* problem) {
  if (!condition) refuse(NVJPEG_STATUS_BAD_JPEG, problem);
}

// 0 past the end.
Index numberAt(Bytes bytes, Index offset, Index size, bool bigEndian = true) {
  Index value = 0;
  for (Index i = 0; i < size && offset + size <= std::ssize(bytes); ++i)
    value = (value << 8) | bytes[offset + (bigEndian ? i : size - 1 - i)];
  return value;
}

void readFrameHeader(int marker, Bytes header, Frame& frame) {
  if (marker > NVJPEG_ENCODING_LOSSLESS_HUFFMAN)
    refuse(NVJPEG_STATUS_JPEG_NOT_SUPPORTED, "the JPEG is arithmetic-coded or hierarchical");
  requireSound(frame.components == 0, "the JPEG has two frame headers");
  requireSound(header.size() > 6 && header.size() == 6 + (3U * header[5]),
               "the frame header has the wrong length");
  if (header[5] > NVJPEG_MAX_COMPONENT)
    refuse(NVJPEG_STATUS_JPEG_NOT_SUPPORTED, "the JPEG has {} components", header[5]);
  frame.encoding = static_cast<nvjpegJpegEncoding_t>(marker);
  frame.precision = header[0];
  frame.height = numberAt(header, 1, 2);
  frame.width = numberAt(header, 3, 2);
  frame.components = header[5];
  requireSound(frame.width > 0 && frame.height > 0, "the image is empty");
  for (int component = 0; component < frame.components; ++component) {
    const int both = header[7 + (3 * component)];
    const auto [across, down] = frame.sampling[component] = {both >> 4, both & 15};
    requireSound(std::min(across, down) >= 1 && std::max(across, down) <= 4,
                 "a sampling factor is not from 1 to 4");
  }
}

void readOrientation(Bytes exif, Frame& frame) {
  constexpr std::string_view kName{"Exif\0\0", 6};
  constexpr Index kOrientationTag = 0x112;
  constexpr Index kFieldBytes = 12;
  if (exif.size() <= kName.size() || std::memcmp(exif.data(), kName.data(), kName.size()) != 0) return;
  const Bytes tiff = exif.subspan(kName.size());
  const auto number = [&](Index offset, Index size) { return numberAt(tiff, offset, size, tiff[0] == 'M'); };
  const Index directory = number(4, 4);
  for (Index field = 0; field < number(directory, 2); ++field) {
    const Index at = directory + 2 + (field * kFieldBytes);
    if (number(at, 2) == kOrientationTag && number(at + 8, 2) <= NVJPEG_ORIENTATION_ROTATE_270) {
      frame.orientation = static_cast<nvjpegExifOrientation_t>(number(at + 8, 2));
    }
  }
}

}  // namespace

Factors factorsOf(nvjpegChromaSubsampling_t subsampling) {
  requireWithin("the subsampling", subsampling, NVJPEG_CSS_444, NVJPEG_CSS_410V);
  return kSubsamplings[subsampling];
}

Factors Frame::finest() const {
  Factors most;
  for (const Factors& each : sampling)
    most = {std::max(most.across, each.across), std::max(most.down, each.down)};
  return most;
}

nvjpegChromaSubsampling_t Frame::subsampling() const {
  if (components == 1) return NVJPEG_CSS_GRAY;
  const auto* found = std::ranges::find_if(kSubsamplings, [&](Factors ratio) {
    return sampling[0] == Factors{ratio.across * sampling[1].across, ratio.down * sampling[1].down};
  });
  if (components != 3 || sampling[1] != sampling[2] || found == kSubsamplings.end())
    return NVJPEG_CSS_UNKNOWN;
  return static_cast<nvjpegChromaSubsampling_t>(found - kSubsamplings.begin());
}

Frame parseFrame(Bytes bytes, std::vector<Segment>* metadata) {
  require(bytes.data() != nullptr, "the JPEG's pointer is null");
  requireSound(numberAt(bytes, 0, 2) == 0xff00 + kStartOfImage, "the data does not start as a JPEG does");
  Frame frame;
  Index at = 2;
  const auto requireMore = [&](Index count) {
    if (at + count > std::ssize(bytes))
      refuse(NVJPEG_STATUS_INCOMPLETE_BITSTREAM, "the JPEG ends within its headers");
  };
  for (;;) {
    requireMore(2);
    const int marker = bytes[at + 1];
    const bool isFiller = bytes[at] != 0xff || marker == 0xff || marker == 0;
    at += isFiller ? 1 : 2;
    if (isFiller || (marker >= kFirstRestart && marker < kStartOfImage)) continue;
    if (marker == kStartOfScan || marker == kEndOfImage) break;
    requireMore(2);
    const Index length = numberAt(bytes, at, 2);
    requireSound(length >= 2, "a segment is shorter than its own length field");
    // Programs may pass only the start of a file to learn the size.
    if (frame.components != 0 && at + length + 4 > std::ssize(bytes)) break;
    requireMore(length);
    const Bytes contents = bytes.subspan(at + 2, length - 2);
    at += length;
    if (isFrameMarker(marker)) readFrameHeader(marker, contents, frame);
    if (marker == kExif) readOrientation(contents, frame);
    if (metadata != nullptr && ((marker & 0xf0) == kFirstApplication || marker == kComment)) {
      metadata->push_back({marker, {contents.begin(), contents.end()}});
    }
  }
  requireSound(frame.components != 0, "the JPEG has no frame header");
  return frame;
}

}  // namespace nogpu::libs::jpeg
