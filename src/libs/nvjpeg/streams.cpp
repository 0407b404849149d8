// What a program can learn of a JPEG without decoding it.

#include "libs/nvjpeg/handles.hpp"
#include "libs/nvjpeg/libjpeg.hpp"

namespace nogpu::libs::api {
using namespace jpeg;

void getImageInfo(Handle handle, const unsigned char* data, size_t length, int* components,
                  nvjpegChromaSubsampling_t* subsampling, int* widths, int* heights) {
  session(handle);
  require(widths != nullptr && heights != nullptr, "an array for the sizes is null");
  const Frame frame = parseFrame({data, length});
  deref(components) = frame.components;
  deref(subsampling) = frame.subsampling();
  for (int i = 0; i < NVJPEG_MAX_COMPONENT; ++i) {
    widths[i] = i < frame.components ? frame.widthOf(i) : 0;
    heights[i] = i < frame.components ? frame.heightOf(i) : 0;
  }
}

void jpegStreamCreate(Handle handle, nvjpegJpegStream_t* stream) {
  session(handle);
  createObject(stream);
}

void jpegStreamDestroy(nvjpegJpegStream_t stream) { destroyObject(stream, "the JPEG stream"); }

void jpegStreamParse(Handle handle, const unsigned char* data, size_t length, int savesMetadata,
                     int savesStream, nvjpegJpegStream_t stream) {
  session(handle);
  live(stream, "the JPEG stream").frame.reset();
  stream->metadata.clear();
  stream->frame = parseFrame({data, length}, savesMetadata != 0 ? &stream->metadata : nullptr);
  stream->saved.assign(data, savesStream != 0 ? data + length : data);
  stream->bytes = {savesStream != 0 ? stream->saved.data() : data, length};
}

void jpegStreamParseHeader(Handle handle, const unsigned char* data, size_t length,
                           nvjpegJpegStream_t stream) {
  jpegStreamParse(handle, data, length, 0, 0, stream);
  stream->bytes = {};
}

void jpegStreamParseTables(Handle handle, const unsigned char* data, size_t length,
                           nvjpegJpegStream_t stream) {
  session(handle);
  require(data != nullptr, "the pointer to the tables is null");
  const Decompressor reader({}, {data, length});
  live(stream, "the JPEG stream").tables.assign(data, data + length);
}

void jpegStreamGetJpegEncoding(nvjpegJpegStream_t stream, nvjpegJpegEncoding_t* encoding) {
  deref(encoding) = frameOf(stream).encoding;
}
void jpegStreamGetComponentsNum(nvjpegJpegStream_t stream, unsigned* count) {
  deref(count) = frameOf(stream).components;
}
void jpegStreamGetSamplePrecision(nvjpegJpegStream_t stream, unsigned* bits) {
  deref(bits) = frameOf(stream).precision;
}
void jpegStreamGetExifOrientation(nvjpegJpegStream_t stream, nvjpegExifOrientation_t* orientation) {
  deref(orientation) = frameOf(stream).orientation;
}
void jpegStreamGetChromaSubsampling(nvjpegJpegStream_t stream, nvjpegChromaSubsampling_t* subsampling) {
  deref(subsampling) = frameOf(stream).subsampling();
}

void jpegStreamGetFrameDimensions(nvjpegJpegStream_t stream, unsigned* width, unsigned* height) {
  deref(width) = frameOf(stream).width;
  deref(height) = frameOf(stream).height;
}

void jpegStreamGetComponentDimensions(nvjpegJpegStream_t stream, unsigned component, unsigned* width,
                                      unsigned* height) {
  requireWithin("the component", component, 0, frameOf(stream).components - 1);
  deref(width) = frameOf(stream).widthOf(component);
  deref(height) = frameOf(stream).heightOf(component);
}

}  // namespace nogpu::libs::api
