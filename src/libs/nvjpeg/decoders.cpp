// Single, batched and phased decoding. A damaged image must be refused by the call itself, and the program
// may free its bytes when the call returns; yet the pixels must be written in stream order.

#include "libs/nvjpeg/handles.hpp"
#include "libs/nvjpeg/libjpeg.hpp"

struct nvjpegJpegDecoder {};  // NOLINT(readability-identifier-naming)

namespace nogpu::libs::api {
using namespace jpeg;
namespace {

using Image = nvjpegJpegState::Image;

Decoding decodingOf(const Image& image, unsigned flags, const nvjpegImage_t& destination) {
  return {image.bytes, image.tables, image.params, flags, destination};
}

std::shared_ptr<const Image> copyOf(const Decoding& given) {
  return std::make_shared<Image>(Image{
      {given.bytes.begin(), given.bytes.end()}, {given.tables.begin(), given.tables.end()}, given.params});
}

template <typename Work>
void forImage(const std::vector<Decoding>& batch, Index index, const Work& work) {
  try {
    work(batch[index]);
  } catch (Refusal& refusal) {
    if (batch.size() > 1) refusal.reason = fmt::format("image {}: {}", index, refusal.reason);
    throw;
  }
}

// An idle stream decodes at once while the call waits. Otherwise the images are checked and copied first.
void decodeAll(const std::vector<Decoding>& batch, cudaStream_t stream) {
  const Index count = std::ssize(batch);
  if (!isCapturing(stream) && cuStreamQuery(stream) == CUDA_SUCCESS) {
    constexpr Index kEffortOfImage = 1 << 15;
    return runTeam(stream, count * kEffortOfImage, [&](const Memory& memory, Team& team) {
      team.forEach(count, [&](Index index) {
        forImage(batch, index, [&](const Decoding& each) { jpeg::decode(memory, each); });
      });
    });
  }
  const Memory reachable(stream);
  std::vector<std::shared_ptr<const Image>> copies(count);
  for (Index index = 0; index < count; ++index) {
    // A graph's own allocations are not there yet.
    forImage(batch, index,
             [&](const Decoding& each) { rehearse(isCapturing(stream) ? nullptr : &reachable, each, true); });
    copies[index] = copyOf(batch[index]);
  }
  launch(stream, count, [batch, copies](const Memory& memory, Index index) {
    jpeg::decode(memory, decodingOf(*copies[index], batch[index].flags, batch[index].destination));
  });
}

nvjpegOutputFormat_t checked(nvjpegOutputFormat_t format) {
  requireWithin("the output format", format, 0, NVJPEG_OUTPUT_FORMAT_MAX);
  return format;
}

Decoding decodingOf(Handle handle, nvjpegJpegDecoder_t decoder, nvjpegJpegStream_t parsed,
                    nvjpegDecodeParams_t params) {
  live(decoder, "the decoder");
  frameOf(parsed);
  require(!parsed->bytes.empty(), "only the headers of the JPEG stream were parsed");
  return {parsed->bytes, parsed->tables, live(params, "the parameters"), session(handle).flags, {}};
}

nvjpegJpegState& phasedState(Handle handle, nvjpegJpegDecoder_t decoder, nvjpegJpegState_t state) {
  session(handle);
  live(decoder, "the decoder");
  return live(state, "the state");
}

}  // namespace

void jpegStateCreate(Handle handle, nvjpegJpegState_t* state) {
  session(handle);
  createObject(state);
}

void jpegStateDestroy(nvjpegJpegState_t state) { destroyObject(state, "the state"); }

void decoderCreate(Handle handle, nvjpegBackend_t backend, nvjpegJpegDecoder_t* decoder) {
  session(handle);
  requireBackend(backend);
  createObject(decoder);
}

void decoderDestroy(nvjpegJpegDecoder_t decoder) { destroyObject(decoder, "the decoder"); }

void decoderStateCreate(Handle handle, nvjpegJpegDecoder_t decoder, nvjpegJpegState_t* state) {
  live(decoder, "the decoder");
  jpegStateCreate(handle, state);
}

void decodeParamsCreate(Handle handle, nvjpegDecodeParams_t* params) {
  session(handle);
  createObject(params);
}

void decodeParamsDestroy(nvjpegDecodeParams_t params) { destroyObject(params, "the parameters"); }
void decodeParamsSetOutputFormat(nvjpegDecodeParams_t params, nvjpegOutputFormat_t format) {
  live(params, "the parameters").format = checked(format);
}
void decodeParamsSetAllowCMYK(nvjpegDecodeParams_t params, int allows) {
  live(params, "the parameters").allowsCmyk = allows != 0;
}

void decodeParamsSetROI(nvjpegDecodeParams_t params, int x, int y, int width, int height) {
  require(
      x >= 0 && y >= 0 && ((width > 0 && height > 0) || (x == 0 && y == 0 && width == -1 && height == -1)),
      "({}, {}, {}, {}) is not a region", x, y, width, height);
  live(params, "the parameters").x = x;
  params->y = y;
  params->width = width;
  params->height = height;
}

void decodeParamsSetExifOrientation(nvjpegDecodeParams_t params, nvjpegExifOrientation_t orientation) {
  requireWithin("the orientation", orientation, 0, NVJPEG_ORIENTATION_ROTATE_270);
  live(params, "the parameters").orientation = orientation;
}

void decodeParamsSetScaleFactor(nvjpegDecodeParams_t params, nvjpegScaleFactor_t factor) {
  live(params, "the parameters");
  requireSupport(factor == NVJPEG_SCALE_NONE, "only the hardware back end scales");
}

// For these three, 0 means yes.
void decoderJpegSupported(nvjpegJpegDecoder_t decoder, nvjpegJpegStream_t parsed, nvjpegDecodeParams_t params,
                          int* answer) {
  live(decoder, "the decoder");
  deref(answer) = obstacle(frameOf(parsed), live(params, "the parameters")) != nullptr ? 1 : 0;
}

void decodeBatchedSupportedEx(Handle handle, nvjpegJpegStream_t parsed, nvjpegDecodeParams_t params,
                              int* answer) {
  const bool refusesFour =
      session(handle).backend <= NVJPEG_BACKEND_HYBRID && frameOf(parsed).components == 4;
  deref(answer) =
      refusesFour || obstacle(frameOf(parsed), params != nullptr ? live(params, "the parameters")
                                                                 : nvjpegDecodeParams{}) != nullptr
          ? 1
          : 0;
}

void decodeBatchedSupported(Handle handle, nvjpegJpegStream_t parsed, int* answer) {
  decodeBatchedSupportedEx(handle, parsed, nullptr, answer);
}

void decode(Handle handle, nvjpegJpegState_t state, const unsigned char* data, size_t length,
            nvjpegOutputFormat_t format, nvjpegImage_t* destination, cudaStream_t stream) {
  const unsigned flags = session(handle).flags;
  live(state, "the state");
  decodeAll({{{data, length}, {}, {checked(format)}, flags, deref(destination, "the destination")}}, stream);
}

void decodeBatchedInitialize(Handle handle, nvjpegJpegState_t state, int batchSize, int threads,
                             nvjpegOutputFormat_t format) {
  session(handle);
  requireAtLeast("the batch size", batchSize, 1);
  requireAtLeast("the number of threads", threads, 0);
  live(state, "the state").batchFormat = checked(format);
  state->batchSize = batchSize;
}

// There is nothing to allocate ahead, so this only checks.
void decodeBatchedPreAllocate(Handle handle, nvjpegJpegState_t state, int batchSize, int width, int height,
                              nvjpegChromaSubsampling_t subsampling, nvjpegOutputFormat_t format) {
  session(handle);
  live(state, "the state");
  requireAtLeast("a size", std::min({batchSize, width, height}), 1);
  factorsOf(subsampling);
  checked(format);
}

void decodeBatchedParseJpegTables(Handle handle, nvjpegJpegState_t state, const unsigned char* data,
                                  size_t length) {
  session(handle);
  require(data != nullptr, "the pointer to the tables is null");
  const Decompressor reader({}, {data, length});
  live(state, "the state").batchTables.assign(data, data + length);
}

void decodeBatchedEx(Handle handle, nvjpegJpegState_t state, const unsigned char* const* data,
                     const size_t* lengths, nvjpegImage_t* destinations, nvjpegDecodeParams_t* params,
                     cudaStream_t stream) {
  const nvjpegBackend_t backend = session(handle).backend;
  require(live(state, "the state").batchSize > 0, "nvjpegDecodeBatchedInitialize must come first");
  require(data != nullptr && lengths != nullptr && destinations != nullptr, "an array is null");
  const bool isOnDevice = backend == NVJPEG_BACKEND_GPU_HYBRID_DEVICE;
  if (isOnDevice) check(cuStreamSynchronize(stream));
  std::vector<Decoding> batch(state->batchSize);
  for (int i = 0; i < state->batchSize; ++i) {
    const unsigned char* bytes =
        isOnDevice ? Memory(stream).array(data[i], lengths[i], "a bitstream") : data[i];
    batch[i] = {{bytes, lengths[i]},
                state->batchTables,
                params != nullptr ? live(params[i], "the parameters") : nvjpegDecodeParams{},
                handle->flags,
                destinations[i]};
    batch[i].params.format = state->batchFormat;
    forImage(batch, i, [&](const Decoding& each) {
      if (backend <= NVJPEG_BACKEND_HYBRID && parseFrame(each.bytes).components == 4) {
        refuse(NVJPEG_STATUS_JPEG_NOT_SUPPORTED,
               "this back end's batches cannot hold an image of four components");
      }
    });
  }
  decodeAll(batch, stream);
}

void decodeBatched(Handle handle, nvjpegJpegState_t state, const unsigned char* const* data,
                   const size_t* lengths, nvjpegImage_t* destinations, cudaStream_t stream) {
  decodeBatchedEx(handle, state, data, lengths, destinations, nullptr, stream);
}

void decodeJpeg(Handle handle, nvjpegJpegDecoder_t decoder, nvjpegJpegState_t state,
                nvjpegJpegStream_t parsed, nvjpegImage_t* destination, nvjpegDecodeParams_t params,
                cudaStream_t stream) {
  phasedState(handle, decoder, state);
  Decoding decoding = decodingOf(handle, decoder, parsed, params);
  decoding.destination = deref(destination, "the destination");
  decodeAll({decoding}, stream);
}

void decodeJpegHost(Handle handle, nvjpegJpegDecoder_t decoder, nvjpegJpegState_t state,
                    nvjpegDecodeParams_t params, nvjpegJpegStream_t parsed) {
  require(phasedState(handle, decoder, state).hasPinnedBuffer, "the state has no pinned buffer attached");
  state->onHost = nullptr;
  const Decoding decoding = decodingOf(handle, decoder, parsed, params);
  rehearse(nullptr, decoding, true);
  state->onHost = copyOf(decoding);
}

void decodeJpegTransferToDevice(Handle handle, nvjpegJpegDecoder_t decoder, nvjpegJpegState_t state,
                                nvjpegJpegStream_t parsed, cudaStream_t /*stream*/) {
  require(phasedState(handle, decoder, state).hasDeviceBuffer, "the state has no device buffer attached");
  frameOf(parsed);
  require(state->onHost != nullptr, "nvjpegDecodeJpegHost must come first");
  state->onDevice = state->onHost;
}

void decodeJpegDevice(Handle handle, nvjpegJpegDecoder_t decoder, nvjpegJpegState_t state,
                      nvjpegImage_t* destination, cudaStream_t stream) {
  require(phasedState(handle, decoder, state).onDevice != nullptr,
          "nvjpegDecodeJpegTransferToDevice must come first");
  const Decoding decoding =
      decodingOf(*state->onDevice, handle->flags, deref(destination, "the destination"));
  const Memory reachable(stream);
  rehearse(isCapturing(stream) ? nullptr : &reachable, decoding, false);
  launch(stream, 1, [decoding, owner = state->onDevice](const Memory& memory, Index) {
    jpeg::decode(memory, decoding);
  });
}

}  // namespace nogpu::libs::api
