#include "device/exec/kernel_code.hpp"

#include <algorithm>

#include "codegen/kernel_cache.hpp"
#include "device/exec/kernel_facts.hpp"
#include "device/exec/own_threads.hpp"
#include "machine/checks.hpp"
#include "machine/settings.hpp"
#include "support/demangle.hpp"
#include "support/log.hpp"

namespace nogpu::device {
namespace {

using codegen::Engine;
using codegen::Variant;

// Vector code takes several times longer to compile. So under auto, only a launch that is sure to pay that
// back waits for it. One that is likely to starts on the exact engine while it compiles, and the rest earn it
// by their time.
constexpr std::uint64_t kThreadsWorthWaiting = 131072;
constexpr std::uint64_t kThreadsWorthVectorCode = 16384;
constexpr std::uint64_t kLoopingThreadsWorthVectorCode = 1024;
constexpr std::int64_t kExactNanosecondsWorthVectorCode = 5'000'000;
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

codegen::Watching watching() {
  using enum codegen::Watching;
  const machine::Checks checks = machine::checks();
  if (checks.has(machine::CheckKind::Init)) return Values;
  if (checks.followsOrder()) return Accesses;
  return checks.any() ? Bounds : None;
}

Variant exactVariant(const Launch& launch) {
  return {.reportsPeerAtomics = launch.context->memory().reachesPeersWithoutAtomics(),
          .registeredHostMemory = launch.context->memory().hasRegisteredHostMemory(),
          .seeded = machine::settings().seed.has_value(),
          .countsInstructions = machine::settings().countsInstructions,
          .watching = watching()};
}

// A seed varies the order of lanes too, which only the exact engine can do.
bool choosesByItself(const Launch& launch) {
  return machine::settings().engine == machine::EngineChoice::Auto && !machine::settings().seed &&
         abi::eventSink == nullptr && launch.block.count() >= kSmallestBlockWorthVectorCode;
}

// Tile code is always vector code. Its exact variant differs only in reaching memory an element at a time.
Variant tileVariant(const Launch& launch) {
  Variant variant = exactVariant(launch);
  if (machine::settings().engine != machine::EngineChoice::Exact && !variant.seeded &&
      abi::eventSink == nullptr)
    variant.engine = Engine::Vector;
  return variant;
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
  std::unique_lock lock(mutex_);
  if (kernel_.tile) return findOrCompile(tileVariant(launch));
  const bool isForced =
      machine::settings().engine == machine::EngineChoice::Vector && abi::eventSink == nullptr;
  if (!isForced && !choosesByItself(launch)) return findOrCompile(exactVariant(launch));
  const Variant variant = vectorVariant(launch);
  const std::uint64_t threads = std::min(launch.grid.count(), kThreadsWorthWaiting) * launch.block.count();
  const bool waits = isForced || threads >= kThreadsWorthWaiting ||
                     usage_->exact.nanoseconds >= kExactNanosecondsWorthVectorCode;
  if (waits) compiled_.wait(lock, [&] { return inBackground_ != variant; });
  const Executable* vector = waits ? &findOrCompile(variant) : find(variant);
  if (vector != nullptr) return vector->code ? *vector : findOrCompile(exactVariant(launch));
  if (threads >= kThreadsWorthVectorCode) compileInBackground(variant);
  const Executable& exact = findOrCompile(exactVariant(launch));
  if (threads >= kLoopingThreadsWorthVectorCode && exact.object.traits.hasLoops) compileInBackground(variant);
  return exact;
}

const Executable* KernelCode::findBetter(const Launch& launch, std::int64_t nanoseconds) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || !choosesByItself(launch)) return nullptr;
  const Variant variant = vectorVariant(launch);
  const auto known = std::ranges::find(executables_, variant, &Executable::variant);
  if (known != executables_.end()) return known->code ? &*known : nullptr;
  if (usage_->exact.nanoseconds + nanoseconds >= kExactNanosecondsWorthVectorCode)
    compileInBackground(variant);
  return nullptr;
}

void KernelCode::compileInBackground(const Variant& variant) {
  if (inBackground_) return;
  inBackground_ = variant;
  startOwnThread("nogpu-compiler", [self = shared_from_this(), variant] {
    std::unique_lock lock(self->mutex_, std::defer_lock);
    try {
      codegen::KernelObject object = self->compile(variant);
      lock.lock();
      self->add(variant, std::move(object));
    } catch (const std::exception& error) {
      if (!lock) lock.lock();
      self->add(variant, {.declined = error.what()});
    }
    self->inBackground_.reset();
    self->compiled_.notify_all();
  });
}

Variant KernelCode::vectorVariant(const Launch& launch) const {
  const Dim3 block = launch.block;
  const auto isSpecialised = [](const Executable& other) { return other.variant.block.has_value(); };
  const auto hasThisBlock = [&](const Executable& other) {
    return other.variant.block == block && other.variant.dynamicSharedBytes == launch.dynamicSharedBytes;
  };
  Variant variant = exactVariant(launch);
  variant.engine = Engine::Vector;
  variant.wholeRows = block.count() == block.x || block.x % abi::kWarpSize == 0;
  if (std::ranges::any_of(executables_, hasThisBlock) ||
      std::ranges::count_if(executables_, isSpecialised) < kMostSpecialisedVariants) {
    variant.block = block;
    variant.dynamicSharedBytes = launch.dynamicSharedBytes;
  }
  return variant;
}

const Executable* KernelCode::find(const Variant& variant) {
  const auto known = std::ranges::find(executables_, variant, &Executable::variant);
  if (known != executables_.end()) return &*known;
  if (std::ranges::find(notInCache_, variant) != notInCache_.end()) return nullptr;
  if (auto object = codegen::findCached(*program_, kernel_, variant))
    return &add(variant, std::move(*object));
  notInCache_.push_back(variant);
  return nullptr;
}

const Executable& KernelCode::findOrCompile(const Variant& variant) {
  const Executable* found = find(variant);
  return found != nullptr ? *found : add(variant, compile(variant));
}

codegen::KernelObject KernelCode::compile(const Variant& variant) {
  const auto start = std::chrono::steady_clock::now();
  codegen::KernelObject object = codegen::compileAndCache(*program_, kernel_, variant);
  usage_->compileNanoseconds += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  return object;
}

const Executable& KernelCode::add(const Variant& variant, codegen::KernelObject object) {
  // Built apart, so that a failure to load leaves no half-made entry.
  std::list<Executable> made(1);
  Executable& executable = made.front();
  executable.variant = variant;
  executable.object = std::move(object);
  if (executable.object.declined.empty()) executable.code.emplace(std::exchange(executable.object.elf, {}));
  if (variant.watching != codegen::Watching::None)
    executable.facts = factsOf(*program_, kernel_, executable.object);
  if (variant.engine == Engine::Vector && !kernel_.tile) {
    const std::scoped_lock lock(usage_->mutex);
    usage_->lanes = executable.code ? executable.object.traits.groupSize : 0;
    usage_->declined = executable.object.declined;
  }
  executables_.splice(executables_.end(), made);
  return executable;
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
      if (machine::settings().countsInstructions)
        engines += fmt::format("{} instructions; ", kernel->on(engine).instructions.load());
    }
    if (engines.empty()) continue;
    if (kernel->vector.launches != 0 && kernel->lanes != 0)
      engines += fmt::format("width {}; ", kernel->lanes);
    log("stats: {}: {}{:.0f} ms compiling{}", kernel->name, engines, milliseconds(kernel->compileNanoseconds),
        kernel->declined.empty() ? "" : "; declined: " + kernel->declined);
  }
}

}  // namespace nogpu::device
