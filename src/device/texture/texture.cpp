#include "device/texture/texture.hpp"

#include <atomic>

#include "support/error.hpp"

namespace nogpu::device {
namespace {

constexpr std::uint32_t kHandleCount = 1 << 20;

std::array<std::atomic<const Texture*>, kHandleCount> published;
// Handles go round, so that a stale one is unlikely to name another object.
std::atomic<std::uint32_t> lastHandle = 0;

}  // namespace

PublishedTexture::PublishedTexture(Texture texture) : texture_(std::move(texture)) {
  for (std::uint32_t tried = 0; tried < kHandleCount; ++tried) {
    handle_ = ++lastHandle % kHandleCount;
    const Texture* none = nullptr;
    if (handle_ != 0 && published[handle_].compare_exchange_strong(none, &texture_)) return;
  }
  fail(CUDA_ERROR_OUT_OF_MEMORY, "there are already {} texture and surface objects", kHandleCount - 1);
}

PublishedTexture::~PublishedTexture() { published[handle_] = nullptr; }

const Texture* PublishedTexture::find(std::uint32_t handle) {
  return handle < kHandleCount ? published[handle].load(std::memory_order_acquire) : nullptr;
}

}  // namespace nogpu::device
