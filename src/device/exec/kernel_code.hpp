#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>

#include "abi/event_sink.hpp"
#include "codegen/kernel_object.hpp"
#include "codegen/loaded_code.hpp"
#include "device/exec/launch.hpp"

namespace nogpu::device {

// One compiled variant of a kernel.
struct Executable {
  codegen::Variant variant;
  codegen::KernelObject object;
  std::optional<codegen::LoadedCode> code;        // empty if declined
  std::shared_ptr<const abi::KernelFacts> facts;  // only for the checkers
};

// What --stats reports. It outlives the kernel's module.
struct KernelUsage {
  struct OnEngine {
    std::atomic<std::uint64_t> launches = 0;
    std::atomic<std::int64_t> nanoseconds = 0;
    std::atomic<std::uint64_t> instructions = 0;
  };
  OnEngine& on(codegen::Engine engine) { return engine == codegen::Engine::Vector ? vector : exact; }

  std::string name;  // demangled
  OnEngine exact;
  OnEngine vector;
  std::atomic<std::int64_t> compileNanoseconds = 0;
  std::mutex mutex;
  std::string declined;
  unsigned lanes = 0;  // of its latest vector code
};

class KernelCode : public std::enable_shared_from_this<KernelCode> {
 public:
  KernelCode(std::shared_ptr<const ptx::Program> program, const ptx::KernelInfo& kernel);

  const ptx::KernelInfo& info() const { return kernel_; }
  KernelUsage& usage() const { return *usage_; }

  // Picks the engine for this launch, and compiles if need be.
  const Executable& choose(const Launch& launch);
  // For a launch that has run this long on the exact engine: its vector code, if that is ready. It never
  // waits.
  const Executable* findBetter(const Launch& launch, std::int64_t nanoseconds);

 private:
  codegen::Variant vectorVariant(const Launch& launch) const;
  const Executable* find(const codegen::Variant& variant);
  const Executable& findOrCompile(const codegen::Variant& variant);
  const Executable& add(const codegen::Variant& variant, codegen::KernelObject object);
  codegen::KernelObject compile(const codegen::Variant& variant);
  void compileInBackground(const codegen::Variant& variant);

  std::shared_ptr<const ptx::Program> program_;
  const ptx::KernelInfo& kernel_;
  std::shared_ptr<KernelUsage> usage_;
  std::mutex mutex_;
  std::list<Executable> executables_;
  std::vector<codegen::Variant> notInCache_;
  std::optional<codegen::Variant> inBackground_;
  std::condition_variable compiled_;
};

}  // namespace nogpu::device
