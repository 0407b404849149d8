#include "device/exec/kernel_code.hpp"

#include <cxxabi.h>

#include <algorithm>

#include "codegen/kernel_cache.hpp"
#include "machine/settings.hpp"
#include "support/log.hpp"

namespace nogpu::device {
namespace {

using codegen::Engine;
using codegen::Variant;

// Vector code takes several times longer to compile, so auto uses it only where the launch can pay that back.
constexpr std::uint64_t kThreadsWorthVectorCode = 16384;
constexpr std::uint64_t kLoopingThreadsWorthVectorCode = 1024;
constexpr std::int64_t kExactNanosecondsWorthVectorCode = 20'000'000;
constexpr std::uint64_t kSmallestBlockWorthVectorCode = 3;
// A program that tries many block sizes must not pay a compile for each.
constexpr std::ptrdiff_t kMostSpecialisedVariants = 8;

struct UsageList {
  std::mutex mutex;
  std::vector<std::shared_ptr<KernelUsage>> kernels;
};

UsageList& usageList() {
  static auto* const list = new UsageList;
  return *list;
}

std::string demangle(const std::string& name) {
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> text(
      __cxxabiv1::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  return text != nullptr ? text.get() : name;
}

}  // namespace

KernelCode::KernelCode(std::shared_ptr<const ptx::Program> program, const ptx::KernelInfo& kernel)
    : program_(std::move(program)), kernel_(kernel), usage_(std::make_shared<KernelUsage>()) {
  usage_->name = demangle(kernel.name);
  if (!machine::settings().stats) return;
  const std::scoped_lock lock(usageList().mutex);
  usageList().kernels.push_back(usage_);
}

const Executable& KernelCode::choose(const Launch& launch) {
  const std::scoped_lock lock(mutex_);
  const machine::EngineChoice choice = machine::settings().engine;
  const Variant exact{.registeredHostMemory = launch.context->memory().hasRegisteredHostMemory()};
  const bool tinyBlock = launch.block.count() < kSmallestBlockWorthVectorCode;
  if (choice == machine::EngineChoice::Vector || (choice == machine::EngineChoice::Auto && !tinyBlock)) {
    const Variant variant = vectorVariant(launch);
    const Executable* vector = find(variant, Source::CacheOnly);
    if (vector == nullptr && (choice == machine::EngineChoice::Vector || deservesVectorCode(launch, exact))) {
      vector = find(variant, Source::Compile);
    }
    if (vector != nullptr && vector->code) return *vector;
  }
  return *find(exact, Source::Compile);
}

Variant KernelCode::vectorVariant(const Launch& launch) const {
  const Dim3 block = launch.block;
  const auto isSpecialised = [](const Executable& other) { return other.variant.block.has_value(); };
  const auto hasThisBlock = [&](const Executable& other) {
    return other.variant.block == block && other.variant.dynamicSharedBytes == launch.dynamicSharedBytes;
  };
  Variant variant{.engine = Engine::Vector,
                  .wholeRows = block.count() == block.x || block.x % abi::kWarpSize == 0,
                  .registeredHostMemory = launch.context->memory().hasRegisteredHostMemory()};
  if (std::ranges::any_of(executables_, hasThisBlock) ||
      std::ranges::count_if(executables_, isSpecialised) < kMostSpecialisedVariants) {
    variant.block = block;
    variant.dynamicSharedBytes = launch.dynamicSharedBytes;
  }
  return variant;
}

bool KernelCode::deservesVectorCode(const Launch& launch, const Variant& exact) {
  const std::uint64_t threads = std::min(launch.grid.count(), kThreadsWorthVectorCode) * launch.block.count();
  if (threads >= kThreadsWorthVectorCode || usage_->exact.nanoseconds >= kExactNanosecondsWorthVectorCode)
    return true;
  return threads >= kLoopingThreadsWorthVectorCode && find(exact, Source::Compile)->object.traits.hasLoops;
}

const Executable* KernelCode::find(const Variant& variant, Source source) {
  const auto known = std::ranges::find(executables_, variant, &Executable::variant);
  if (known != executables_.end()) return &*known;

  std::optional<codegen::KernelObject> object;
  if (std::ranges::find(notInCache_, variant) == notInCache_.end()) {
    object = codegen::findCached(*program_, kernel_, variant);
    if (!object) notInCache_.push_back(variant);
  }
  if (!object && source == Source::CacheOnly) return nullptr;
  if (!object) {
    const auto start = std::chrono::steady_clock::now();
    object = codegen::compileAndCache(*program_, kernel_, variant);
    usage_->compileNanoseconds += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  }

  // Built apart, so that a failure to load leaves no half-made entry.
  std::list<Executable> made(1);
  Executable& executable = made.front();
  executable.variant = variant;
  executable.object = std::move(*object);
  if (executable.object.declined.empty()) {
    executable.code.emplace(std::exchange(executable.object.elf, {}));
  } else {
    const std::scoped_lock lock(usage_->mutex);
    usage_->declined = executable.object.declined;
  }
  executables_.splice(executables_.end(), made);
  return &executable;
}

std::shared_ptr<KernelCode> makeKernelCode(std::shared_ptr<const ptx::Program> program,
                                           const ptx::KernelInfo& kernel) {
  return std::make_shared<KernelCode>(std::move(program), kernel);
}

void printKernelStats() {
  const std::scoped_lock listLock(usageList().mutex);
  const auto milliseconds = [](std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e6; };
  for (const auto& kernel : usageList().kernels) {
    const std::scoped_lock lock(kernel->mutex);
    std::string engines;
    for (const Engine engine : {Engine::Vector, Engine::Exact}) {
      const std::uint64_t launches = kernel->on(engine).launches;
      if (launches == 0) continue;
      engines += fmt::format(
          "{}, {} {}, {:.3f} ms on the CPU; ", engine == Engine::Vector ? "vector" : "exact", launches,
          launches == 1 ? "launch" : "launches", milliseconds(kernel->on(engine).nanoseconds));
    }
    if (engines.empty()) continue;
    log("stats: {}: {}{:.0f} ms compiling{}", kernel->name, engines, milliseconds(kernel->compileNanoseconds),
        kernel->declined.empty() ? "" : "; declined: " + kernel->declined);
  }
}

}  // namespace nogpu::device
