#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "device/exec/launch.hpp"
#include "driver/driver.hpp"
#include "image/image.hpp"
#include "ptx/program.hpp"

namespace nogpu::driver {

// The attributes that a program has set on a kernel or a function.
struct FunctionSettings {
  std::array<std::optional<int>, CU_FUNC_ATTRIBUTE_MAX> attributes;
  std::optional<CUfunc_cache> cacheConfig;
};

// A kernel of a library, apart from any context. Thread-safe.
class Kernel {
 public:
  Kernel(Library& library, const ptx::KernelInfo& info) : library_(library), info_(info) {}

  Library& library() const { return library_; }
  const ptx::KernelInfo& info() const { return info_; }
  CUkernel handle();

  const std::shared_ptr<device::KernelCode>& code();
  // Slow at first: it may run ptxas.
  const image::KernelResources& resources();

  FunctionSettings settings(CUdevice device) const;
  void setAttribute(CUdevice device, CUfunction_attribute attribute, int value);
  void setCacheConfig(CUdevice device, CUfunc_cache config);

 private:
  Library& library_;
  const ptx::KernelInfo& info_;
  mutable std::mutex mutex_;
  CUkernel handle_ = nullptr;
  std::shared_ptr<device::KernelCode> code_;
  std::map<CUdevice, FunctionSettings> settings_;
  std::mutex resourcesMutex_;
  std::optional<image::KernelResources> resources_;
};

// An image's code, parsed and linked, and its managed variables, which all contexts share. Thread-safe.
class Library : public std::enable_shared_from_this<Library> {
 public:
  // `handle` is null for the code of a module that was loaded by itself.
  Library(CUlibrary handle, image::Selection selection, std::optional<int> mostRegisters);

  CUlibrary handle() const { return handle_; }
  const image::Selection& selection() const { return selection_; }
  const std::shared_ptr<const ptx::Program>& program() const { return program_; }
  std::optional<int> mostRegisters() const { return mostRegisters_; }

  std::deque<Kernel>& kernels() { return kernels_; }
  // Both throw Error 500.
  Kernel& kernel(const char* name);
  const ptx::VariableInfo& variable(const char* name) const;

  // Made on the first call. Initial values that point to device variables point into `deviceSegment`.
  std::shared_ptr<device::Allocation> managedSegment(CUdevice device, std::uint64_t deviceSegment);

  // Ends its kernels' handles and its variables.
  void unload();

 private:
  CUlib_st* const handle_;
  const image::Selection selection_;
  const std::shared_ptr<const ptx::Program> program_;
  const std::optional<int> mostRegisters_;
  std::deque<Kernel> kernels_;
  std::mutex mutex_;
  std::shared_ptr<device::Allocation> managed_;
};

// Memory for a segment, or null if it is empty.
std::shared_ptr<device::Allocation> allocateSegment(const ptx::Program& program, ptx::Segment segment,
                                                    CUdevice device, std::uint64_t owner);

// Where the segment starts in its allocation; 0 if there is none.
std::uint64_t segmentAddress(const ptx::Program& program, ptx::Segment segment,
                             const std::shared_ptr<device::Allocation>& memory);

void initializeSegment(const ptx::Program& program, ptx::Segment segment, const device::Allocation& memory,
                       ptx::SegmentAddresses addresses);

}  // namespace nogpu::driver
