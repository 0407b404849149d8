#include "codegen/kernel_cache.hpp"

#include <dlfcn.h>

#include "codegen/compiler_identity.hpp"
#include "codegen/precompiled.hpp"
#include "machine/cache.hpp"
#include "support/error.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"

namespace nogpu::codegen {
namespace {

constexpr std::string_view kSection = "kernels";

std::string cacheKey(const ptx::Program& program, const ptx::KernelInfo& kernel, const Variant& variant) {
  static const auto* const build = new std::string(compilerIdentity() + targetCpu());
  const Dim3 block = variant.block.value_or(Dim3{0, 0, 0});
  const std::string key =
      fmt::format("{} {} {} {} {},{},{} {} {} {} {} {} {} {}", *build, program.hash(), kernel.name,
                  static_cast<int>(variant.engine), block.x, block.y, block.z, variant.dynamicSharedBytes,
                  variant.wholeRows, variant.registeredHostMemory, variant.seeded, variant.countsInstructions,
                  static_cast<int>(variant.watching), variant.reportsPeerAtomics);
  return contentHash(key);
}

CompileFunction* loadCompiler() {
  void* library = dlopen(compilerPath().c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* function = library != nullptr ? dlsym(library, kCompileSymbol) : nullptr;
  if (function == nullptr) fail(CUDA_ERROR_JIT_COMPILER_NOT_FOUND, "cannot load the compiler: {}", dlerror());
  return reinterpret_cast<CompileFunction*>(function);
}

}  // namespace

std::optional<KernelObject> findCached(const ptx::Program& program, const ptx::KernelInfo& kernel,
                                       const Variant& variant) {
  const auto bytes = machine::Cache().find(kSection, cacheKey(program, kernel, variant));
  return bytes ? deserialize(*bytes) : findPrecompiled(program, kernel, variant);
}

KernelObject compileAndCache(const ptx::Program& program, const ptx::KernelInfo& kernel,
                             const Variant& variant) {
  static CompileFunction* const compile = loadCompiler();
  KernelObject object;
  std::string reason;
  if (const int code = compile(program, kernel, variant, object, reason); code != 0) {
    throw Error(static_cast<CUresult>(code), reason);
  }
  try {
    machine::Cache().store(kSection, cacheKey(program, kernel, variant), serialize(object));
  } catch (const Error& error) {
    logLineOnce(
        fmt::format("{}. So every run compiles its kernels again; set NOGPU_CACHE_DIR", error.what()));
  }
  return object;
}

}  // namespace nogpu::codegen
