// libjpeg gives rows of interleaved pixels at full size. Each output format is a list of planes that pick
// from them.

#include "libs/nvjpeg/decode.hpp"

#include <cstring>
#include <utility>

#include "libs/nvjpeg/libjpeg.hpp"

namespace nogpu::libs::jpeg {
namespace {

struct Plane {
  int channel;
  int component;
  int count = 1;  // of consecutive components
  Factors step{};
  int offset = 0;   // in bytes, within a row of the channel
  int spacing = 1;  // in bytes, between samples

  // Filled in by place().
  unsigned char* origin = nullptr;
  Index across = 0, down = 0;
};

// An orientation, as what it does to the stored image's axes.
struct Turn {
  bool swaps, flipsX, flipsY;
};

// In the order of nvjpegExifOrientation_t.
constexpr std::array<Turn, 9> kTurns{{{false, false, false},
                                      {false, false, false},
                                      {false, true, false},
                                      {false, true, true},
                                      {false, false, true},
                                      {true, false, false},
                                      {true, false, true},
                                      {true, true, true},
                                      {true, true, false}}};

struct Region {
  Range x, y;
};

bool isRgb(nvjpegOutputFormat_t format) {
  return format >= NVJPEG_OUTPUT_RGB && format <= NVJPEG_OUTPUT_BGRI;
}

// The region is given in the turned image.
Region storedRegion(const Frame& frame, const nvjpegDecodeParams& params) {
  if (params.width < 0) return {{0, frame.width}, {0, frame.height}};
  const Turn turn = kTurns[params.orientation];
  Region region{{params.x, Index{params.x} + params.width}, {params.y, Index{params.y} + params.height}};
  if (turn.swaps) std::swap(region.x, region.y);
  require(region.x.end <= frame.width && region.y.end <= frame.height,
          "the region of interest leaves the {} by {} image", frame.width, frame.height);
  if (turn.flipsX) region.x = {frame.width - region.x.end, frame.width - region.x.begin};
  if (turn.flipsY) region.y = {frame.height - region.y.end, frame.height - region.y.begin};
  return region;
}

std::vector<Plane> planesFor(const Frame& frame, nvjpegOutputFormat_t format) {
  switch (format) {
    case NVJPEG_OUTPUT_Y:
      return {{0, 0}};
    case NVJPEG_OUTPUT_RGB:
    case NVJPEG_OUTPUT_BGR:
      return {{0, 0}, {1, 1}, {2, 2}};
    case NVJPEG_OUTPUT_RGBI:
    case NVJPEG_OUTPUT_BGRI:
      return {{0, 0, 3, {}, 0, 3}};
    case NVJPEG_OUTPUT_UNCHANGEDI:
      return {{0, 0, frame.components, {}, 0, frame.components}};
    case NVJPEG_OUTPUT_NV12:
      return {{0, 0}, {1, 1, 2, {2, 2}, 0, 2}};
    case NVJPEG_OUTPUT_YUY2:
      return {{0, 0, 1, {}, 0, 2}, {0, 1, 1, {2, 1}, 1, 4}, {0, 2, 1, {2, 1}, 3, 4}};
    default:
      break;
  }
  std::vector<Plane> planes(frame.components);
  for (int i = 0; i < frame.components; ++i) {
    planes[i] = {
        i,
        i,
        1,
        {frame.finest().across / frame.sampling[i].across, frame.finest().down / frame.sampling[i].down}};
  }
  return planes;
}

void place(Plane& plane, const Memory& memory, const nvjpegImage_t& image, Region region, Turn turn) {
  const Index columns = piecesOf(region.x.size(), plane.step.across);
  const Index rows = piecesOf(region.y.size(), plane.step.down);
  const Index rowBytes = plane.offset + (((turn.swaps ? rows : columns) - 1) * plane.spacing) + plane.count;
  const auto pitch = static_cast<Index>(image.pitch[plane.channel]);
  require(pitch >= rowBytes, "the pitch of channel {} is {}, and a row has {} bytes", plane.channel, pitch,
          rowBytes);
  plane.origin = plane.offset + static_cast<unsigned char*>(memory.matrix(
                                    CUDA_R_8I, image.channel[plane.channel], rowBytes,
                                    turn.swaps ? columns : rows, pitch, "a channel of the destination"));
  plane.across = turn.swaps ? pitch : plane.spacing;
  plane.down = turn.swaps ? plane.spacing : pitch;
  if (turn.flipsX) plane.origin += (columns - 1) * std::exchange(plane.across, -plane.across);
  if (turn.flipsY) plane.origin += (rows - 1) * std::exchange(plane.down, -plane.down);
}

void chooseColours(Decompressor& codec, const Decoding& decoding) {
  const nvjpegOutputFormat_t format = decoding.params.format;
  const bool isBgr = format == NVJPEG_OUTPUT_BGR || format == NVJPEG_OUTPUT_BGRI;
  codec.out_color_space = codec.jpeg_color_space;
  if (isRgb(format))
    codec.out_color_space = codec.num_components == 4 ? JCS_CMYK : isBgr ? JCS_EXT_BGR : JCS_EXT_RGB;
  if (format == NVJPEG_OUTPUT_Y) codec.out_color_space = JCS_GRAYSCALE;
  const bool wantsYuv =
      format == NVJPEG_OUTPUT_YUV || format == NVJPEG_OUTPUT_NV12 || format == NVJPEG_OUTPUT_YUY2;
  if (wantsYuv && codec.jpeg_color_space == JCS_RGB)
    refuse(NVJPEG_STATUS_JPEG_NOT_SUPPORTED, "the JPEG stores RGB, not YUV");
  // Without interpolation a chroma sample is repeated, so picking from the rows gives it back exactly.
  codec.do_fancy_upsampling =
      isRgb(format) && (decoding.flags & (NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION)) != 0 ? TRUE : FALSE;
  codec.do_block_smoothing = FALSE;
}

void start(Decompressor& codec, const Decoding& decoding) {
  codec.errors.strict = (decoding.flags & (NVJPEG_FLAGS_BITSTREAM_STRICT)) != 0;
  jpeg_start_decompress(&codec);
  // With several scans, all have been read by now, and nothing else would tell that the last are missing.
  if (codec.errors.ranOut) refuse(NVJPEG_STATUS_INCOMPLETE_BITSTREAM, "the JPEG is truncated");
}

// Adobe's files store the inks inverted.
void cmykToRgb(unsigned char* pixels, Index count, bool inverted, bool bgr) {
  for (unsigned char* pixel = pixels; pixel < pixels + (4 * count); pixel += 4) {
    const int flip = inverted ? 0 : 255;
    for (int i = 0; i < 3; ++i) pixel[i] = (((pixel[i] ^ flip) * (pixel[3] ^ flip)) + 127) / 255;
    if (bgr) std::swap(pixel[0], pixel[2]);
  }
}

void pick(const Plane& plane, const unsigned char* pixels, Index pixelBytes, Index width,
          unsigned char* target) {
  const Index stride = pixelBytes * plane.step.across;
  const Index across = plane.across;
  const Index samples = piecesOf(width, plane.step.across);
  if (stride == plane.count && across == stride) return void(std::memcpy(target, pixels, samples * stride));
  for (Index part = 0, parts = plane.count; part < parts; ++part) {
    const unsigned char* source = pixels + plane.component + part;
    for (Index i = 0; i < samples; ++i) target[(i * across) + part] = source[i * stride];
  }
}

std::vector<Plane> checkedPlanes(const Memory* memory, const Decoding& decoding, Region& region) {
  const Frame frame = parseFrame(decoding.bytes);
  if (const char* why = obstacle(frame, decoding.params)) refuse(NVJPEG_STATUS_JPEG_NOT_SUPPORTED, "{}", why);
  region = storedRegion(frame, decoding.params);
  if (memory == nullptr) return {};
  std::vector<Plane> planes = planesFor(frame, decoding.params.format);
  for (Plane& plane : planes)
    place(plane, *memory, decoding.destination, region, kTurns[decoding.params.orientation]);
  return planes;
}

}  // namespace

const char* obstacle(const Frame& frame, const nvjpegDecodeParams& params) {
  const nvjpegOutputFormat_t format = params.format;
  if (frame.precision != 8 || frame.encoding == NVJPEG_ENCODING_LOSSLESS_HUFFMAN)
    return "only 8-bit DCT images are supported";
  if (format == NVJPEG_OUTPUT_UNCHANGEDI_U16) return "16-bit output is for lossless images";
  if (format == NVJPEG_OUTPUT_NV12 && frame.subsampling() != NVJPEG_CSS_420)
    return "NV12 output needs a 4:2:0 image";
  if (format == NVJPEG_OUTPUT_YUY2 && frame.subsampling() != NVJPEG_CSS_422)
    return "YUY2 output needs a 4:2:2 image";
  if (format == NVJPEG_OUTPUT_UNCHANGED || format == NVJPEG_OUTPUT_UNCHANGEDI || frame.components % 2 == 1)
    return nullptr;
  if (frame.components == 4 && isRgb(format))
    return params.allowsCmyk ? nullptr : "converting CMYK needs nvjpegDecodeParamsSetAllowCMYK";
  return "the image's colours cannot be converted to that format";
}

void decode(const Memory& memory, const Decoding& decoding) {
  Region region{};
  const std::vector<Plane> planes = checkedPlanes(&memory, decoding, region);
  Decompressor codec(decoding.bytes, decoding.tables);
  chooseColours(codec, decoding);
  start(codec, decoding);
  if (region.y.begin > 0) jpeg_skip_scanlines(&codec, region.y.begin);

  const nvjpegOutputFormat_t format = decoding.params.format;
  const Index pixelBytes = codec.output_components;
  const Index rowBytes = pixelBytes * codec.output_width;
  const bool isDirect = planes.size() == 1 && planes[0].count == pixelBytes &&
                        planes[0].across == pixelBytes && region.x.size() == codec.output_width;
  constexpr Index kRowsAtOnce = 4;
  const ScratchArray<unsigned char> room(isDirect ? 0 : kRowsAtOnce * rowBytes);
  std::array<JSAMPROW, kRowsAtOnce> rows{};
  for (Index y = 0; y < region.y.size();) {
    const Index wanted = std::min(kRowsAtOnce, region.y.size() - y);
    for (Index i = 0; i < wanted; ++i)
      rows[i] = isDirect ? planes[0].origin + ((y + i) * planes[0].down) : &room[i * rowBytes];
    const Index read = jpeg_read_scanlines(&codec, rows.data(), wanted);
    for (Index i = 0; i < read && !isDirect; ++i) {
      unsigned char* pixels = rows[i] + (region.x.begin * pixelBytes);
      if (pixelBytes == 4 && isRgb(format)) {
        cmykToRgb(pixels, region.x.size(), codec.saw_Adobe_marker != 0,
                  format == NVJPEG_OUTPUT_BGR || format == NVJPEG_OUTPUT_BGRI);
      }
      for (const Plane& plane : planes) {
        if ((y + i) % plane.step.down == 0)
          pick(plane, pixels, pixelBytes, region.x.size(),
               plane.origin + ((y + i) / plane.step.down * plane.down));
      }
    }
    y += read;
  }
}

void rehearse(const Memory* memory, const Decoding& decoding, bool readsScans) {
  Region region{};
  checkedPlanes(memory, decoding, region);
  if (!readsScans) return;
  Decompressor codec(decoding.bytes, decoding.tables);
  chooseColours(codec, decoding);
  codec.scale_denom = 8;  // leaves little but the entropy decoding
  start(codec, decoding);
  std::vector<unsigned char> row(codec.output_width * codec.output_components);
  for (JSAMPROW target = row.data(); codec.output_scanline < codec.output_height;)
    jpeg_read_scanlines(&codec, &target, 1);
}

}  // namespace nogpu::libs::jpeg
