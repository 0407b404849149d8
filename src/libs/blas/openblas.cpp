#include "libs/blas/openblas.hpp"

#include <sys/mman.h>

#include <cstring>
#include <vector>

#include "support/per_thread.hpp"

namespace {

// The buffers that this thread's calls of OpenBLAS pack their operands into.
struct PackingBuffers {
  // Above OpenBLAS's BUFFER_SIZE on every processor. Only the pages that it touches are committed.
  static constexpr std::size_t kBytes = 257 << 20;
  std::vector<void*> free;
  ~PackingBuffers() {
    for (void* buffer : free) munmap(buffer, kBytes);
  }
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

using nogpu::libs::Index;
float cblas_sdot(Index, const void*, Index, const void*, Index);
double cblas_ddot(Index, const void*, Index, const void*, Index);
using ComplexDot = void(Index, const void*, Index, const void*, Index, void*);
ComplexDot cblas_cdotu_sub, cblas_cdotc_sub, cblas_zdotu_sub, cblas_zdotc_sub;
float cblas_snrm2(Index, const void*, Index), cblas_scnrm2(Index, const void*, Index);
double cblas_dnrm2(Index, const void*, Index), cblas_dznrm2(Index, const void*, Index);
char* __real_getenv(const char* name);

// OpenBLAS without threads hands out its buffers with no lock, so the linker sends those calls here.
void* __wrap_blas_memory_alloc(int /*position*/) {
  std::vector<void*>& free = nogpu::perThread<PackingBuffers>().free;
  if (!free.empty()) {
    void* buffer = free.back();
    free.pop_back();
    return buffer;
  }
  void* buffer = mmap(nullptr, PackingBuffers::kBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (buffer == MAP_FAILED) throw std::bad_alloc();
  madvise(buffer, PackingBuffers::kBytes, MADV_HUGEPAGE);
  return buffer;
}

void __wrap_blas_memory_free(void* buffer) { nogpu::perThread<PackingBuffers>().free.push_back(buffer); }

// OpenBLAS picks its kernels by the processor's model, and gives one newer than itself slow ones. This
// answers its question by features, without changing the program's environment.
const char* __wrap_getenv(const char* name) {
  const char* value = __real_getenv(name);
#ifdef __x86_64__
  if (value == nullptr && std::strcmp(name, "OPENBLAS_CORETYPE") == 0) {
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512vl")) return "SkylakeX";
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return "Haswell";
  }
#endif
  return value;
}
}
// NOLINTEND(readability-identifier-naming)

namespace nogpu::libs::blas {

Number dot(Type type, bool conjugate, Index n, const void* x, Index xStep, const void* y, Index yStep) {
  if (type == CUDA_R_32F) return cblas_sdot(n, x, xStep, y, yStep);
  if (type == CUDA_R_64F) return cblas_ddot(n, x, xStep, y, yStep);
  ComplexDot* single = conjugate ? cblas_cdotc_sub : cblas_cdotu_sub;
  ComplexDot* wide = conjugate ? cblas_zdotc_sub : cblas_zdotu_sub;
  Number bytes;
  (type == CUDA_C_32F ? single : wide)(n, x, xStep, y, yStep, &bytes);
  return load(type, &bytes);
}

double norm(Type type, Index n, const void* x, Index step) {
  if (type == CUDA_R_32F) return cblas_snrm2(n, x, step);
  if (type == CUDA_R_64F) return cblas_dnrm2(n, x, step);
  return type == CUDA_C_32F ? cblas_scnrm2(n, x, step) : cblas_dznrm2(n, x, step);
}

void scaleByBeta(Type type, Number beta, void* data, Index length, Index lines, Index pitch) {
  if (beta == 1.0) return;
  visitWorkType(type, [&]<typename T>(T) {
    for (Index line = 0; line < lines; ++line) {
      T* run = static_cast<T*>(data) + (line * pitch);
      for (Index i = 0; i < length; ++i) run[i] = beta == 0.0 ? T{} : as<T>(beta) * run[i];
    }
  });
}

}  // namespace nogpu::libs::blas
