// The library's handle, and the buffers of the phased API.

#include "libs/nvjpeg/handles.hpp"

#include <utility>

namespace nogpu::libs::jpeg {

// Decoding keeps its working memory on the host, so a buffer holds only what the program asks for.
struct Buffer {
  std::function<int(void**, size_t, cudaStream_t)> allocate;
  std::function<int(void*, size_t, cudaStream_t)> release;
  void* data = nullptr;
  size_t size = 0;

  void resize(size_t bytes, cudaStream_t stream) {
    if (data != nullptr) release(std::exchange(data, nullptr), std::exchange(size, 0), stream);
    if (bytes != 0 && allocate(&data, bytes, stream) != 0)
      refuse(Fault::NoMemory, "the allocator refused {} bytes", bytes);
    size = bytes;
  }
};

void refuseHardware() { refuse(NVJPEG_STATUS_ARCH_MISMATCH, "nogpu's devices have no JPEG engine"); }

void requireBackend(nvjpegBackend_t backend) {
  requireWithin("the back end", backend, NVJPEG_BACKEND_DEFAULT, NVJPEG_BACKEND_LOSSLESS_JPEG);
  if (backend == NVJPEG_BACKEND_HARDWARE || backend == NVJPEG_BACKEND_HARDWARE_DEVICE) refuseHardware();
  requireSupport(backend != NVJPEG_BACKEND_LOSSLESS_JPEG, "lossless JPEG is not supported");
}

}  // namespace nogpu::libs::jpeg

struct nvjpegBufferPinned : nogpu::libs::jpeg::Buffer {};  // NOLINT(readability-identifier-naming)
struct nvjpegBufferDevice : nogpu::libs::jpeg::Buffer {};  // NOLINT(readability-identifier-naming)

namespace nogpu::libs::api {
using namespace jpeg;
namespace {

template <typename Allocate, typename Release>
void requireBoth(Allocate allocate, Release release) {
  require(allocate != nullptr && release != nullptr, "the allocator lacks a function");
}

template <typename Allocate, typename Release>
Buffer streamOrdered(Allocate allocate, Release release, void* context) {
  requireBoth(allocate, release);
  return {std::bind_front(allocate, context), std::bind_front(release, context)};
}

}  // namespace

void getProperty(libraryPropertyType part, int* value) {
  deref(value) = versionPart(part, NVJPEG_VER_MAJOR, NVJPEG_VER_MINOR, NVJPEG_VER_PATCH);
}
void getCudartProperty(libraryPropertyType part, int* value) {
  deref(value) = versionPart(part, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10, 0);
}

void createEx(nvjpegBackend_t backend, void* /*deviceAllocator*/, void* /*pinnedAllocator*/, unsigned flags,
              Handle* handle) {
  requireBackend(backend);
  startDevice();
  createObject(handle, {backend, flags});
}

void createExV2(nvjpegBackend_t backend, void* deviceAllocator, void* pinnedAllocator, unsigned flags,
                Handle* handle) {
  createEx(backend, deviceAllocator, pinnedAllocator, flags, handle);
}

void create(nvjpegBackend_t backend, void* deviceAllocator, Handle* handle) {
  createEx(backend, deviceAllocator, nullptr, 0, handle);
}
void createSimple(Handle* handle) { create(NVJPEG_BACKEND_DEFAULT, nullptr, handle); }
void destroy(Handle handle) { destroyObject(handle, "the handle", Fault::NotInitialized); }

void setDeviceMemoryPadding(size_t padding, Handle handle) { session(handle).devicePadding = padding; }
void getDeviceMemoryPadding(size_t* padding, Handle handle) {
  deref(padding) = session(handle).devicePadding;
}
void setPinnedMemoryPadding(size_t padding, Handle handle) { session(handle).pinnedPadding = padding; }
void getPinnedMemoryPadding(size_t* padding, Handle handle) {
  deref(padding) = session(handle).pinnedPadding;
}

void getHardwareEncoderInfo(Handle handle, unsigned* engines) {
  session(handle);
  deref(engines) = 0;
}

void getHardwareDecoderInfo(Handle handle, unsigned* engines, unsigned* cores) {
  getHardwareEncoderInfo(handle, engines);
  deref(cores) = 0;
}

void bufferPinnedCreate(Handle handle, nvjpegPinnedAllocator_t* given, nvjpegBufferPinned_t* buffer) {
  session(handle);
  const nvjpegPinnedAllocator_t usual{
      [](void** data, size_t size, unsigned flags) -> int { return cudaHostAlloc(data, size, flags); },
      [](void* data) -> int { return cudaFreeHost(data); }};
  const nvjpegPinnedAllocator_t with = given != nullptr ? *given : usual;
  requireBoth(with.pinned_malloc, with.pinned_free);
  createObject(buffer,
               {{[with](void** data, size_t size, cudaStream_t) { return with.pinned_malloc(data, size, 0); },
                 [with](void* data, size_t, cudaStream_t) { return with.pinned_free(data); }}});
}

void bufferDeviceCreate(Handle handle, nvjpegDevAllocator_t* given, nvjpegBufferDevice_t* buffer) {
  session(handle);
  const nvjpegDevAllocator_t usual{[](void** data, size_t size) -> int { return cudaMalloc(data, size); },
                                   [](void* data) -> int { return cudaFree(data); }};
  const nvjpegDevAllocator_t with = given != nullptr ? *given : usual;
  requireBoth(with.dev_malloc, with.dev_free);
  createObject(buffer,
               {{[with](void** data, size_t size, cudaStream_t) { return with.dev_malloc(data, size); },
                 [with](void* data, size_t, cudaStream_t) { return with.dev_free(data); }}});
}

void bufferPinnedCreateV2(Handle handle, nvjpegPinnedAllocatorV2_t* with, nvjpegBufferPinned_t* buffer) {
  session(handle);
  if (with == nullptr) return bufferPinnedCreate(handle, nullptr, buffer);
  createObject(buffer, {streamOrdered(with->pinned_malloc, with->pinned_free, with->pinned_ctx)});
}

void bufferDeviceCreateV2(Handle handle, nvjpegDevAllocatorV2_t* with, nvjpegBufferDevice_t* buffer) {
  session(handle);
  if (with == nullptr) return bufferDeviceCreate(handle, nullptr, buffer);
  createObject(buffer, {streamOrdered(with->dev_malloc, with->dev_free, with->dev_ctx)});
}

#define NOGPU_BUFFER(Kind)                                                                     \
  void buffer##Kind##Resize(nvjpegBuffer##Kind##_t buffer, size_t size, cudaStream_t stream) { \
    live(buffer, "the buffer").resize(size, stream);                                           \
  }                                                                                            \
  void buffer##Kind##Retrieve(nvjpegBuffer##Kind##_t buffer, size_t* size, void** data) {      \
    deref(size) = live(buffer, "the buffer").size;                                             \
    deref(data) = buffer->data;                                                                \
  }                                                                                            \
  void buffer##Kind##Destroy(nvjpegBuffer##Kind##_t buffer) {                                  \
    live(buffer, "the buffer").resize(0, nullptr);                                             \
    destroyObject(buffer, "the buffer");                                                       \
  }                                                                                            \
  void stateAttach##Kind##Buffer(nvjpegJpegState_t state, nvjpegBuffer##Kind##_t buffer) {     \
    live(buffer, "the buffer");                                                                \
    live(state, "the state").has##Kind##Buffer = true;                                         \
  }
NOGPU_BUFFER(Pinned)
NOGPU_BUFFER(Device)

}  // namespace nogpu::libs::api
