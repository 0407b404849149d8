#include "codegen/precompiled.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "codegen/compiler_identity.hpp"
#include "codegen/kernel_cache.hpp"
#include "support/error.hpp"
#include "support/fields.hpp"
#include "support/host_cpu.hpp"
#include "support/log.hpp"

namespace nogpu::codegen {
namespace {

// The form is fields, each after its length as 8 bytes: this one, the build, the processor, and then a key
// and an object for each variant.
constexpr std::string_view kFormat = "nogpu-native 1";

constexpr std::array<Variant, 3> kVariants{
    {{}, {.engine = Engine::Vector, .wholeRows = true}, {.engine = Engine::Vector}}};

struct Store {
  std::mutex mutex;
  std::map<std::string, std::string, std::less<>> objects;
};

Store& store() {
  static auto* const instance = new Store;
  return *instance;
}

std::string keyOf(const ptx::Program& program, const ptx::KernelInfo& kernel, const Variant& variant) {
  return fmt::format("{} {} {} {}", program.hash(), kernel.name, static_cast<int>(variant.engine),
                     variant.wholeRows);
}

}  // namespace

std::string precompile(std::span<const ptx::Program* const> programs) {
  std::string stored;
  appendField(stored, kFormat);
  appendField(stored, compilerIdentity());
  appendField(stored, targetCpu());
  for (const ptx::Program* program : programs) {
    for (const ptx::KernelInfo& kernel : program->kernels()) {
      try {
        for (const Variant& variant : kVariants) {
          const std::string object = serialize(compileAndCache(*program, kernel, variant));
          appendField(stored, keyOf(*program, kernel, variant));
          appendField(stored, object);
        }
      } catch (const Error& error) {
        if (error.code() == CUDA_ERROR_JIT_COMPILER_NOT_FOUND) throw;
        log("kernel {} gets no native code: {}", kernel.name, error.what());
      }
    }
  }
  return stored;
}

void adoptPrecompiled(std::string_view stored) {
  const char* obstacle = nullptr;
  if (takeField(stored) != kFormat) {
    obstacle = "is in a form that this nogpu does not know";
  } else if (takeField(stored) != compilerIdentity()) {
    obstacle = "is from another build of nogpu";
  } else if (!hostRuns(std::string(takeField(stored)))) {
    obstacle = "is for another processor";
  }
  if (obstacle != nullptr) {
    logLineOnce(fmt::format("the program's native code {}, so its kernels are compiled again", obstacle));
    return;
  }
  const std::scoped_lock lock(store().mutex);
  while (!stored.empty()) {
    const std::string_view key = takeField(stored);
    store().objects.emplace(key, takeField(stored));
  }
}

std::optional<KernelObject> findPrecompiled(const ptx::Program& program, const ptx::KernelInfo& kernel,
                                            const Variant& variant) {
  // Code for any block size serves where code for one size was asked for.
  Variant general = variant;
  general.block.reset();
  general.dynamicSharedBytes = 0;
  if (std::ranges::find(kVariants, general) == kVariants.end()) return std::nullopt;
  const std::scoped_lock lock(store().mutex);
  const auto found = store().objects.find(keyOf(program, kernel, general));
  return found != store().objects.end() ? deserialize(found->second) : std::nullopt;
}

}  // namespace nogpu::codegen
