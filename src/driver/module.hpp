#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "driver/library.hpp"
#include "driver/owner.hpp"

namespace nogpu::driver {

// What cuFuncSetBlockShape and cuParamSet* leave for cuLaunchGrid.
struct StagedLaunch {
  Dim3 block;
  unsigned sharedBytes = 0;
  unsigned parameterBytes = 0;
  std::vector<std::byte> parameters;
};

// A kernel in one context. Thread-safe.
class Function {
 public:
  Function(Module& module, Kernel& kernel) : module_(module), kernel_(kernel) {}

  CUfunction handle() const { return handle_; }
  Module& module() const { return module_; }
  Kernel& kernel() const { return kernel_; }

  // Its own, and its kernel's where it has none.
  FunctionSettings settings() const;
  void setAttribute(CUfunction_attribute attribute, int value);
  void setCacheConfig(CUfunc_cache config);

  template <typename Use>
  auto withStagedLaunch(const Use& use) {
    const std::scoped_lock lock(mutex_);
    return use(staged_);
  }

 private:
  CUfunc_st* const handle_ = newHandle<CUfunction>();
  Module& module_;
  Kernel& kernel_;
  mutable std::mutex mutex_;
  FunctionSettings settings_;
  StagedLaunch staged_;
};

// A library's variables and functions in one context. Queued launches keep it alive. Thread-safe.
class Module : public std::enable_shared_from_this<Module> {
 public:
  static std::shared_ptr<Module> load(Context& context, std::shared_ptr<Library> library);
  // Ends its handles at once, and its variables when its launches have ended.
  void unload();

  CUmodule handle() const { return handle_; }
  CUdevice device() const { return device_; }
  Library& library() const { return *library_; }
  ptx::SegmentAddresses segments() const { return segments_; }

  std::shared_ptr<Function> function(Kernel& kernel);
  std::uint64_t addressOf(const ptx::VariableInfo& variable) const;

  const Owner owner;

 private:
  Module(Context& context, std::shared_ptr<Library> library);

  CUmod_st* const handle_ = newHandle<CUmodule>();
  const CUdevice device_;
  const std::shared_ptr<Library> library_;
  std::shared_ptr<device::Allocation> deviceSegment_;
  std::shared_ptr<device::Allocation> managedSegment_;
  ptx::SegmentAddresses segments_;
  std::mutex mutex_;
  std::map<const Kernel*, Function> functions_;
};

// `handle` may also be a CUkernel, which is then loaded into `context`, or into the current one.
std::shared_ptr<Function> resolveFunction(CUfunction handle, Context* context = nullptr);

}  // namespace nogpu::driver
