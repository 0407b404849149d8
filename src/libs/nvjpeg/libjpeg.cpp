#include "libs/nvjpeg/libjpeg.hpp"

#include <jerror.h>

namespace nogpu::libs::jpeg {
namespace {

// The exception unwinds through libjpeg, which is made to be left this way.
[[noreturn]] void throwError(j_common_ptr codec) {
  const auto& errors = static_cast<const ErrorHandler&>(*codec->err);
  if (errors.ranOut) refuse(NVJPEG_STATUS_INCOMPLETE_BITSTREAM, "the JPEG is truncated");
  if (errors.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
  std::array<char, JMSG_LENGTH_MAX> text{};
  errors.format_message(codec, text.data());
  const bool isUnsupported = errors.msg_code == JERR_CONVERSION_NOTIMPL ||
                             errors.msg_code == JERR_FRACT_SAMPLE_NOTIMPL ||
                             errors.msg_code == JERR_IMAGE_TOO_BIG;
  refuse(isUnsupported ? NVJPEG_STATUS_JPEG_NOT_SUPPORTED : NVJPEG_STATUS_BAD_JPEG, "{}", text.data());
}

void noteMessage(j_common_ptr codec, int level) {
  auto& errors = static_cast<ErrorHandler&>(*codec->err);
  const int code = errors.msg_code;
  if (level >= 0) return;
  // An image that lacks only its end marker is whole. If data is missing too, another warning follows.
  if (code == JWRN_JPEG_EOF) errors.ranOut = true;
  const bool isHarmless = code == JWRN_JPEG_EOF || code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                          code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
  if (!isHarmless || errors.strict) throwError(codec);
}

}  // namespace

ErrorHandler::ErrorHandler() : jpeg_error_mgr() {
  jpeg_std_error(this);
  error_exit = throwError;
  emit_message = noteMessage;
}

Decompressor::Decompressor(Bytes image, Bytes tables) : jpeg_decompress_struct() {
  err = &errors;
  jpeg_create_decompress(this);
  cleanUp_.reset(this);
  for (const Bytes& bytes : {tables, image}) {
    if (bytes.empty()) continue;
    jpeg_abort_decompress(this);
    jpeg_mem_src(this, bytes.data(), bytes.size());
    jpeg_read_header(this, bytes.data() == image.data() ? TRUE : FALSE);
  }
}

}  // namespace nogpu::libs::jpeg
