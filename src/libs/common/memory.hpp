#pragma once

#include <memory>

#include "libs/common/elements.hpp"

struct NogpuMemory;

namespace nogpu::libs {

// Gives host code the bytes behind device pointers. Bytes that a kernel could not touch are refused.
class Memory {
 public:
  explicit Memory(CUstream stream);

  // Null if `count` is 0.
  void* reach(const void* pointer, Index count, Index elementSize, const char* name) const;

  void* array(Type type, const void* pointer, Index count, const char* name) const {
    return reach(pointer, count, sizeOf(type), name);
  }
  template <typename T>
  T* array(T* pointer, Index count, const char* name) const {
    return static_cast<T*>(reach(pointer, count, sizeof(T), name));
  }
  // `lines` runs of `length` elements, which start `pitch` elements apart.
  void* matrix(Type type, const void* pointer, Index length, Index lines, Index pitch,
               const char* name) const;
  void* vector(Type type, const void* pointer, Index count, Index step, const char* name) const {
    return matrix(type, pointer, 1, count, std::abs(step), name);
  }

  // For the few calls that take host and device pointers alike.
  Memory withHost() const;

 private:
  // `count` elements hold `lines` runs of `length`.
  void* reachLines(const void* pointer, Index count, Index elementSize, const char* name, Index length,
                   Index lines) const;

  std::shared_ptr<NogpuMemory> memory_;
  bool acceptsHost_ = false;
};

// Uninitialised host memory, aligned for any vector.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(Index bytes);
  Scratch(Type type, Index count) : Scratch(count * sizeOf(type)) {}

  template <typename T = void>
  T* get() const {
    return static_cast<T*>(bytes_.get());
  }

 private:
  std::unique_ptr<void, void (*)(void*)> bytes_{nullptr, std::free};
};

template <typename T>
class ScratchArray {
 public:
  explicit ScratchArray(Index count = 0) : scratch_(count * Index{sizeof(T)}) {}
  T* data() const { return scratch_.get<T>(); }
  T& operator[](Index index) const { return data()[index]; }

 private:
  Scratch scratch_;
};

}  // namespace nogpu::libs
