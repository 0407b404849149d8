#include <bit>
#include <utility>

#include "libs/nvjpeg/handles.hpp"
#include "libs/nvjpeg/libjpeg.hpp"

// NOLINTBEGIN(readability-identifier-naming)
struct nvjpegEncoderParams {
  int quality = 70;
  bool progressive = false, optimises = false;
  nvjpegChromaSubsampling_t subsampling = NVJPEG_CSS_444;
  unsigned restartInterval = 0;
  std::vector<std::array<unsigned, DCTSIZE2>> tables;  // one for each component, in place of the quality's
  std::vector<nogpu::libs::jpeg::Segment> metadata;
};

struct nvjpegEncoderState {
  std::shared_ptr<std::vector<unsigned char>> bitstream;  // written by queued work
};
// NOLINTEND(readability-identifier-naming)

namespace nogpu::libs::api {
using namespace jpeg;
namespace {

// Where one component of the input lies.
struct Source {
  int channel, offset, spacing;
  Factors step{};
};

std::vector<Source> sourcesFor(nvjpegInputFormat_t format, nvjpegChromaSubsampling_t subsampling) {
  switch (format) {
    case NVJPEG_INPUT_RGB:
      return {{0, 0, 1}, {1, 0, 1}, {2, 0, 1}};
    case NVJPEG_INPUT_BGR:
      return {{2, 0, 1}, {1, 0, 1}, {0, 0, 1}};
    case NVJPEG_INPUT_RGBI:
      return {{0, 0, 3}, {0, 1, 3}, {0, 2, 3}};
    case NVJPEG_INPUT_BGRI:
      return {{0, 2, 3}, {0, 1, 3}, {0, 0, 3}};
    case NVJPEG_INPUT_NV12:
      return {{0, 0, 1}, {1, 0, 2, {2, 2}}, {1, 1, 2, {2, 2}}};
    case NVJPEG_INPUT_YUV:
      if (subsampling == NVJPEG_CSS_GRAY) return {{0, 0, 1}};
      return {{0, 0, 1}, {1, 0, 1, factorsOf(subsampling)}, {2, 0, 1, factorsOf(subsampling)}};
  }
  refuse(Fault::InvalidValue, "there is no input format {}", static_cast<int>(format));
}

// Makes libjpeg write into a vector.
struct Output : jpeg_destination_mgr {
  explicit Output(std::vector<unsigned char>& target) : jpeg_destination_mgr(), bytes(target) {
    bytes.clear();
    init_destination = [](j_compress_ptr codec) { grow(codec); };
    empty_output_buffer = grow;
    term_destination = [](j_compress_ptr codec) {
      auto& self = static_cast<Output&>(*codec->dest);
      self.bytes.resize(self.bytes.size() - self.free_in_buffer);
    };
  }

  static boolean grow(j_compress_ptr codec) {
    auto& self = static_cast<Output&>(*codec->dest);
    const size_t used = self.bytes.size();
    self.free_in_buffer = std::max<size_t>(used, 1 << 14);
    self.bytes.resize(used + self.free_in_buffer);
    self.next_output_byte = self.bytes.data() + used;
    return TRUE;
  }

  std::vector<unsigned char>& bytes;
};

struct Encoding {
  nvjpegEncoderParams params;
  nvjpegImage_t image;
  std::vector<Source> sources;
  bool isRgb;
  int width, height;

  Index rowBytes(const Source& source) const {
    return source.offset + ((piecesOf(width, source.step.across) - 1) * source.spacing) + 1;
  }

  void configure(jpeg_compress_struct& codec) const {
    codec.image_width = width;
    codec.image_height = height;
    codec.input_components = std::ssize(sources);
    codec.in_color_space = sources.size() == 1 ? JCS_GRAYSCALE : isRgb ? JCS_RGB : JCS_YCbCr;
    jpeg_set_defaults(&codec);
    if (params.subsampling == NVJPEG_CSS_GRAY) jpeg_set_colorspace(&codec, JCS_GRAYSCALE);
    if (codec.num_components > 1) {
      codec.comp_info[0].h_samp_factor = factorsOf(params.subsampling).across;
      codec.comp_info[0].v_samp_factor = factorsOf(params.subsampling).down;
    }
    jpeg_set_quality(&codec, params.quality, TRUE);
    for (int i = 0; i < std::min<int>(codec.num_components, std::ssize(params.tables)); ++i) {
      jpeg_add_quant_table(&codec, i, params.tables[i].data(), 100, FALSE);
      codec.comp_info[i].quant_tbl_no = i;
    }
    codec.optimize_coding = params.optimises ? TRUE : FALSE;
    codec.restart_interval = params.restartInterval;
    if (std::ranges::count(params.metadata, JPEG_APP0, &Segment::marker) != 0)
      codec.write_JFIF_header = FALSE;
    if (params.progressive) jpeg_simple_progression(&codec);
  }

  // Chroma is repeated to full size, which libjpeg's averaging undoes exactly.
  void run(const Memory& memory, std::vector<unsigned char>& bitstream) const {
    ErrorHandler errors;
    Output output(bitstream);
    jpeg_compress_struct codec{};
    codec.err = &errors;
    jpeg_create_compress(&codec);
    const std::unique_ptr<jpeg_compress_struct, void (*)(j_compress_ptr)> cleanUp(&codec,
                                                                                  jpeg_destroy_compress);
    codec.dest = &output;
    configure(codec);
    jpeg_start_compress(&codec, TRUE);
    for (const auto& [marker, contents] : params.metadata)
      jpeg_write_marker(&codec, marker, contents.data(), contents.size());
    const Index components = std::ssize(sources);
    std::vector<unsigned char> row(width * components);
    JSAMPROW pixels = row.data();
    for (Index y = 0; y < height; ++y) {
      for (Index i = 0; i < components; ++i) {
        const auto [channel, offset, spacing, step] = sources[i];
        const int shift = std::countr_zero<unsigned>(step.across);
        const unsigned char* samples =
            offset + memory.array(image.channel[channel] + (y / step.down * image.pitch[channel]),
                                  rowBytes(sources[i]), "a row of the source");
        for (Index x = 0; x < width; ++x) pixels[(x * components) + i] = samples[(x >> shift) * spacing];
      }
      jpeg_write_scanlines(&codec, &pixels, 1);
    }
    jpeg_finish_compress(&codec);
  }
};

// Returns the bitstream to copy, or null if the program only asks for its length.
const std::vector<unsigned char>* retrieve(Handle handle, nvjpegEncoderState_t state, const void* data,
                                           size_t* length, cudaStream_t stream) {
  session(handle);
  require(live(state, "the state").bitstream != nullptr, "nothing has been encoded");
  check(cuStreamSynchronize(stream));
  const size_t size = state->bitstream->size();
  const size_t room = std::exchange(deref(length), size);
  require(data == nullptr || room >= size, "the bitstream has {} bytes and the buffer {}", size, room);
  return data == nullptr ? nullptr : state->bitstream.get();
}

}  // namespace

void encoderStateCreateWithBackend(Handle handle, nvjpegEncoderState_t* state, nvjpegEncBackend_t backend,
                                   cudaStream_t /*stream*/) {
  session(handle);
  requireWithin("the back end", backend, NVJPEG_ENC_BACKEND_DEFAULT, NVJPEG_ENC_BACKEND_HARDWARE);
  if (backend == NVJPEG_ENC_BACKEND_HARDWARE) refuseHardware();
  createObject(state);
}

void encoderStateCreate(Handle handle, nvjpegEncoderState_t* state, cudaStream_t stream) {
  encoderStateCreateWithBackend(handle, state, NVJPEG_ENC_BACKEND_DEFAULT, stream);
}

void encoderStateDestroy(nvjpegEncoderState_t state) { destroyObject(state, "the state"); }

void encoderParamsCreate(Handle handle, nvjpegEncoderParams_t* params, cudaStream_t /*stream*/) {
  session(handle);
  createObject(params);
}

void encoderParamsDestroy(nvjpegEncoderParams_t params) { destroyObject(params, "the parameters"); }

void encoderParamsSetQuality(nvjpegEncoderParams_t params, int quality, cudaStream_t /*stream*/) {
  requireWithin("the quality", quality, 1, 100);
  live(params, "the parameters").quality = quality;
  params->tables.clear();
}

void encoderParamsSetEncoding(nvjpegEncoderParams_t params, nvjpegJpegEncoding_t encoding,
                              cudaStream_t /*stream*/) {
  require(encoding == NVJPEG_ENCODING_BASELINE_DCT || encoding == NVJPEG_ENCODING_PROGRESSIVE_DCT_HUFFMAN,
          "the encoding must be baseline or progressive");
  live(params, "the parameters").progressive = encoding == NVJPEG_ENCODING_PROGRESSIVE_DCT_HUFFMAN;
}

void encoderParamsSetOptimizedHuffman(nvjpegEncoderParams_t params, int optimises, cudaStream_t /*stream*/) {
  live(params, "the parameters").optimises = optimises != 0;
}

void encoderParamsSetSamplingFactors(nvjpegEncoderParams_t params, nvjpegChromaSubsampling_t subsampling,
                                     cudaStream_t /*stream*/) {
  factorsOf(subsampling);
  live(params, "the parameters").subsampling = subsampling;
}

void encoderParamsSetRestartInterval(nvjpegEncoderParams_t params, unsigned interval,
                                     cudaStream_t /*stream*/) {
  requireWithin("the interval", interval, 0, 0xffff);
  live(params, "the parameters").restartInterval = interval;
}

void encoderParamsCopyMetadata(nvjpegEncoderState_t state, nvjpegEncoderParams_t params,
                               nvjpegJpegStream_t parsed, cudaStream_t /*stream*/) {
  live(state, "the state");
  frameOf(parsed);
  live(params, "the parameters").metadata = parsed->metadata;
}

void encoderParamsCopyQuantizationTables(nvjpegEncoderParams_t params, nvjpegJpegStream_t parsed,
                                         cudaStream_t /*stream*/) {
  frameOf(parsed);
  require(!parsed->bytes.empty(), "only the headers of the JPEG stream were parsed");
  const Decompressor source(parsed->bytes, parsed->tables);
  live(params, "the parameters").tables.clear();
  for (const jpeg_component_info& component : std::span(source.comp_info, source.num_components)) {
    const JQUANT_TBL* table =
        component.quant_tbl_no < NUM_QUANT_TBLS ? source.quant_tbl_ptrs[component.quant_tbl_no] : nullptr;
    if (table == nullptr) refuse(NVJPEG_STATUS_BAD_JPEG, "a quantisation table is missing");
    std::ranges::copy(table->quantval, params->tables.emplace_back().begin());
  }
}

// Two bytes a sample of the padded image is more than noise takes at quality 100.
void encodeGetBufferSize(Handle handle, nvjpegEncoderParams_t params, int width, int height, size_t* size) {
  constexpr Index kLargestUnit = 32;
  constexpr Index kHeaders = 4096;
  session(handle);
  requireAtLeast("a size", std::min(width, height), 1);
  deref(size) = kHeaders + ((width + kLargestUnit) * (height + kLargestUnit) * 3 * 2);
  for (const Segment& segment : live(params, "the parameters").metadata) *size += segment.contents.size() + 4;
}

void encode(Handle handle, nvjpegEncoderState_t state, nvjpegEncoderParams_t params,
            const nvjpegImage_t* image, nvjpegChromaSubsampling_t subsampling, nvjpegInputFormat_t format,
            int width, int height, cudaStream_t stream) {
  session(handle);
  requireWithin("the width", width, 1, JPEG_MAX_DIMENSION);
  requireWithin("the height", height, 1, JPEG_MAX_DIMENSION);
  const Encoding encoding{live(params, "the parameters"),
                          deref(image, "the source"),
                          sourcesFor(format, subsampling),
                          format != NVJPEG_INPUT_YUV && format != NVJPEG_INPUT_NV12,
                          width,
                          height};
  for (const Source& source : encoding.sources) {
    require(image->channel[source.channel] != nullptr, "channel {} is null", source.channel);
    requireAtLeast("a channel's pitch", image->pitch[source.channel], encoding.rowBytes(source));
  }
  live(state, "the state").bitstream = std::make_shared<std::vector<unsigned char>>();
  launch(stream, 1, [encoding, bitstream = state->bitstream](const Memory& memory, Index) {
    encoding.run(memory, *bitstream);
  });
}

void encodeYUV(Handle handle, nvjpegEncoderState_t state, nvjpegEncoderParams_t params,
               const nvjpegImage_t* image, nvjpegChromaSubsampling_t subsampling, int width, int height,
               cudaStream_t stream) {
  encode(handle, state, params, image, subsampling, NVJPEG_INPUT_YUV, width, height, stream);
}

void encodeImage(Handle handle, nvjpegEncoderState_t state, nvjpegEncoderParams_t params,
                 const nvjpegImage_t* image, nvjpegInputFormat_t format, int width, int height,
                 cudaStream_t stream) {
  encode(handle, state, params, image, NVJPEG_CSS_444, format, width, height, stream);
}

void encodeRetrieveBitstream(Handle handle, nvjpegEncoderState_t state, unsigned char* data, size_t* length,
                             cudaStream_t stream) {
  if (const auto* bytes = retrieve(handle, state, data, length, stream)) std::ranges::copy(*bytes, data);
}

void encodeRetrieveBitstreamDevice(Handle handle, nvjpegEncoderState_t state, unsigned char* data,
                                   size_t* length, cudaStream_t stream) {
  if (const auto* bytes = retrieve(handle, state, data, length, stream))
    std::ranges::copy(*bytes, Memory(stream).array(data, *length, "data"));
}

}  // namespace nogpu::libs::api
