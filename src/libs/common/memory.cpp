#include "libs/common/memory.hpp"

#include <sys/mman.h>

#include <array>
#include <limits>

#include "driver/extension.hpp"
#include "support/numbers.hpp"

namespace nogpu::libs {

Memory::Memory(CUstream stream) {
  NogpuMemory* memory = nullptr;
  CUresult result = nogpuRetainMemory(&memory, stream);
  if (result == CUDA_ERROR_INVALID_CONTEXT) {  // a thread that has not called the runtime yet
    startDevice();
    result = nogpuRetainMemory(&memory, stream);
  }
  check(result);
  memory_ = {memory, nogpuReleaseMemory};
}

void* Memory::reach(const void* pointer, Index count, Index elementSize, const char* name) const {
  return reachLines(pointer, count, elementSize, name, count, 1);
}

void* Memory::reachLines(const void* pointer, Index count, Index elementSize, const char* name, Index length,
                         Index lines) const {
  if (count == 0) return nullptr;
  require(count > 0 && count <= std::numeric_limits<Index>::max() / elementSize,
          "{} is larger than any memory", name);
  require(pointer != nullptr, "{} is null", name);
  std::array<char, 256> why;
  void* host = nogpuReach(memory_.get(), reinterpret_cast<CUdeviceptr>(pointer), count * elementSize,
                          why.data(), why.size());
  const bool isHost = host == nullptr && acceptsHost_ &&
                      nogpuReach(memory_.get(), reinterpret_cast<CUdeviceptr>(pointer), 1,
                                 std::array<char, 1>{}.data(), 1) == nullptr;
  const Index pitch = lines > 1 ? (count - length) / (lines - 1) : length;
  if (!isHost)
    nogpuTouch(memory_.get(), reinterpret_cast<CUdeviceptr>(pointer), length * elementSize, lines,
               pitch * elementSize);
  if (host != nullptr) return host;
  require(isHost, "{} is {}", name, why.data());
  return const_cast<void*>(pointer);
}

void* Memory::matrix(Type type, const void* pointer, Index length, Index lines, Index pitch,
                     const char* name) const {
  if (length == 0 || lines == 0) return nullptr;
  Index count = 0;
  const bool overflows =
      __builtin_mul_overflow(lines - 1, pitch, &count) || __builtin_add_overflow(count, length, &count);
  return reachLines(pointer, overflows ? -1 : count, sizeOf(type), name, length, lines);
}

Memory Memory::withHost() const {
  Memory copy = *this;
  copy.acceptsHost_ = true;
  return copy;
}

Scratch::Scratch(Index bytes) {
  constexpr Index kHugePage = 2 << 20;
  constexpr Index kCacheLine = 64;
  if (bytes == 0) return;
  const Index alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
  bytes_.reset(std::aligned_alloc(alignment, alignUp(bytes, alignment)));
  if (bytes_ == nullptr) throw std::bad_alloc();
  // Otherwise page faults cost more than filling it.
  if (bytes >= kHugePage) madvise(bytes_.get(), alignUp(bytes, alignment), MADV_HUGEPAGE);
}

}  // namespace nogpu::libs
