#include "image/bytes.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cctype>
#include <cstring>

#include "support/error.hpp"
#include "support/input_limits.hpp"

namespace nogpu::image {
namespace {

constexpr std::uint64_t kSmallestPage = 4096;

// Writing a byte to a pipe fails where reading it would crash.
class PageProbe {
 public:
  PageProbe() {
    if (pipe2(pipe_.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
      fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot check an image: no file descriptor is free");
    }
  }
  ~PageProbe() {
    for (const int end : pipe_) close(end);
  }
  PageProbe(const PageProbe&) = delete;
  PageProbe& operator=(const PageProbe&) = delete;

  void require(const char* start, std::uint64_t size) {
    std::array<iovec, kPagesPerCall> pages{};
    std::array<char, kPagesPerCall> drained{};
    for (std::uint64_t offset = 0; offset < size;) {
      long count = 0;
      for (; count < kPagesPerCall && offset < size; offset += bytesLeftInPage(start + offset)) {
        pages[count++] = {const_cast<char*>(start + offset), 1};
      }
      // The raw call, because a sanitizer would check these addresses itself and abort.
      if (syscall(SYS_writev, pipe_[1], pages.data(), count) != count ||
          read(pipe_[0], drained.data(), count) != count) {
        failDamaged("it runs past the end of readable memory");
      }
    }
  }

  static std::uint64_t bytesLeftInPage(const char* address) {
    return kSmallestPage - (reinterpret_cast<std::uintptr_t>(address) % kSmallestPage);
  }

 private:
  static constexpr long kPagesPerCall = 256;
  std::array<int, 2> pipe_{};
};

}  // namespace

void failDamaged(std::string_view reason) {
  fail(CUDA_ERROR_INVALID_IMAGE, "the device code image is truncated or damaged: {}", reason);
}

std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    failDamaged(
        fmt::format("it needs {} bytes at offset {} of a part that has {}", size, offset, bytes.size()));
  }
  return bytes.substr(offset, size);
}

std::string_view readableBytes(const void* start, std::uint64_t size) {
  const auto* bytes = static_cast<const char*>(start);
  PageProbe().require(bytes, size);
  return {bytes, size};
}

std::string_view readableText(const void* start) {
  const auto* text = static_cast<const char*>(start);
  PageProbe probe;
  for (std::uint64_t size = 0;;) {
    probe.require(text + size, 1);
    const std::uint64_t available = PageProbe::bytesLeftInPage(text + size);
    const std::uint64_t found = strnlen(text + size, available);
    size += found;
    if (found < available) return {text, size};
    requireModuleSize(size, "the PTX");
  }
}

bool looksLikeText(std::string_view text) {
  return !text.empty() && (std::isprint(static_cast<unsigned char>(text[0])) != 0 ||
                           std::isspace(static_cast<unsigned char>(text[0])) != 0);
}

}  // namespace nogpu::image
