#include "codegen/kernel_cache.hpp"

#include <dlfcn.h>
#include <sys/stat.h>

#include <cstdlib>

#include "codegen/precompiled.hpp"
#include "machine/settings.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"
#include "support/host_cpu.hpp"
#include "support/log.hpp"

namespace nogpu::codegen {
namespace {

std::string buildIdentity() {
  struct stat compiler{};
  stat(compilerPath().c_str(), &compiler);
  const char* cpu = std::getenv(kCpuVariable);
  return fmt::format("{} {}.{} {}", compiler.st_size, compiler.st_mtim.tv_sec, compiler.st_mtim.tv_nsec,
                     cpu != nullptr && *cpu != '\0' ? cpu : hostCpuIdentity());
}

std::filesystem::path cachePath(const ptx::Program& program, const ptx::KernelInfo& kernel,
                                const Variant& variant) {
  static const auto* const build = new std::string(buildIdentity());
  const Dim3 block = variant.block.value_or(Dim3{0, 0, 0});
  const std::string key =
      fmt::format("{} {} {} {} {},{},{} {} {} {} {} {} {} {}", *build, program.hash(), kernel.name,
                  static_cast<int>(variant.engine), block.x, block.y, block.z, variant.dynamicSharedBytes,
                  variant.wholeRows, variant.registeredHostMemory, variant.seeded, variant.countsInstructions,
                  static_cast<int>(variant.watching), variant.reportsPeerAtomics);
  return machine::settings().cacheDirectory / "kernels" / contentHash(key);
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
  const auto bytes = readFile(cachePath(program, kernel, variant));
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
  const std::filesystem::path path = cachePath(program, kernel, variant);
  if (!writeFileAtomically(path, serialize(object))) {
    logLineOnce(
        fmt::format("cannot write to {}, so every run compiles its kernels again; set NOGPU_CACHE_DIR",
                    path.parent_path().string()));
  }
  return object;
}

}  // namespace nogpu::codegen
