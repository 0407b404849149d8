#include "libs/blas/product.hpp"

#include <bit>
#include <cstring>
#include <span>

#include "libs/blas/openblas.hpp"
#include "support/numbers.hpp"

namespace nogpu::libs::blas {
namespace {

void roundInputs(InputRounding rounding, float* values, Index count) {
  if (rounding == InputRounding::Tf32) {
    constexpr std::uint32_t kDropped = (1 << 13) - 1;
    for (float& value : std::span(values, count)) {
      const auto rounded = (std::bit_cast<std::uint32_t>(value) + (kDropped / 2) + 1) & ~kDropped;
      value = std::isnan(value) ? value : std::bit_cast<float>(rounded);
    }
  } else if (rounding != InputRounding::None) {
    const Type narrow = rounding == InputRounding::Half ? CUDA_R_16F : CUDA_R_16BF;
    const Scratch narrowed(narrow, count);
    convert(CUDA_R_32F, values, narrow, narrowed.get(), count);
    convert(narrow, narrowed.get(), CUDA_R_32F, values, count);
  }
}

void convertMatrix(View from, View to, Index length, Index lines) {
  for (Index line = 0; line < lines; ++line) {
    convert(from.type, advance(from.data, from.type, line * from.ld), to.type,
            advance(to.data, to.type, line * to.ld), length);
  }
}

View widen(const Arithmetic& arithmetic, View input, Index rows, Index columns, const Scratch& room) {
  if (input.op != 'N') std::swap(rows, columns);
  const View wide{arithmetic.work, room.get(), rows, input.op};
  convertMatrix(input, wide, rows, columns);
  roundInputs(arithmetic.rounding, room.get<float>(), rows * columns * (isComplex(wide.type) ? 2 : 1));
  return wide;
}

void multiplyInWorkType(Index m, Index n, Index k, Number alpha, View a, View b, Number beta, View c) {
  if (n == 1 && b.op != 'C') {
    scaleByBeta(c.type, beta, c.data, m, 1, c.ld);
    return call(kGemv, c.type, a.op, a.op == 'N' ? m : k, a.op == 'N' ? k : m, alpha, a.data, a.ld, b.data,
                b.rowStep(), Number{1}, c.data, Index{1});
  }
  call(kGemm, c.type, a.op, b.op, m, n, k, alpha, a.data, a.ld, b.data, b.ld, beta, c.data, c.ld);
}

bool tf32IsAllowed() {
  static const char* const setting = std::getenv("NVIDIA_TF32_OVERRIDE");
  return setting == nullptr || std::strcmp(setting, "0") != 0;
}

}  // namespace

const void* Matrices::pointer(const Memory& memory, Index batch) const {
  if (!listed) return advance(data, type, batch * stride);
  return *memory.array(static_cast<const void* const*>(data) + batch, 1, "the array of pointers");
}

View Matrices::reach(const Memory& memory, Index rows, Index columns, Index batch) const {
  if (op != 'N') std::swap(rows, columns);
  return {type, memory.matrix(type, pointer(memory, batch), rows, columns, ld, name), ld, op};
}

void Matrices::requireLd(Index rows, Index columns) const {
  const Index least = std::max<Index>(1, op == 'N' ? rows : columns);
  require(ld >= least, "the leading dimension of {} is {}, and must be at least {}", name, ld, least);
}

Arithmetic arithmeticFor(cublasComputeType_t compute, Type input, Type output, int capability) {
  const bool same = input == output;
  const bool isSingle = same && realOf(input) == CUDA_R_32F;
  const bool isHalf = input == CUDA_R_16F || input == CUDA_R_16BF;
  const bool hasTf32 = capability >= 80;
  InputRounding rounding = InputRounding::None;
  switch (compute) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
      if (same && input == CUDA_R_16F) return {CUDA_R_32F, CUDA_R_16F};
      break;
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC:
      // Doubles hold every such sum exactly.
      if (input == CUDA_R_8I && output == CUDA_R_32I) return {CUDA_R_64F, CUDA_R_32I};
      break;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
    case CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT:
      if (same && realOf(input) == CUDA_R_64F) return {input, input};
      break;
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
      if (compute == CUBLAS_COMPUTE_32F_FAST_16F) rounding = InputRounding::Half;
      if (compute == CUBLAS_COMPUTE_32F_FAST_16BF && hasTf32) rounding = InputRounding::Bfloat;
      if (compute == CUBLAS_COMPUTE_32F_FAST_TF32 && hasTf32 && tf32IsAllowed())
        rounding = InputRounding::Tf32;
      [[fallthrough]];
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
    case CUBLAS_COMPUTE_32F_EMULATED_16BFX9:
      if (isSingle) return {input, input, rounding};
      if (isHalf && (same || output == CUDA_R_32F)) return {CUDA_R_32F, CUDA_R_32F};
      if (realOf(input) == CUDA_R_8I && output == workTypeOf(input)) return {output, output};
      break;
    default:
      refuse(Fault::InvalidValue, "there is no compute type {}", static_cast<int>(compute));
  }
  refuse(Fault::NotSupported, "compute type {} cannot multiply {} into {}", static_cast<int>(compute),
         nameOf(input), nameOf(output));
}

void multiply(const Arithmetic& arithmetic, Index m, Index n, Index k, Number alpha, View a, View b,
              Number beta, View c) {
  if (m == 0 || n == 0) return;
  const Type work = arithmetic.work;
  const Scratch sumRoom(work, c.type == work ? 0 : m * n);
  const View sum = c.type == work ? c : View{work, sumRoom.get(), m};
  if (c.type != work && beta != 0.0) convertMatrix(c, sum, m, n);
  if (alpha == 0.0 || k == 0) {
    scaleByBeta(work, beta, sum.data, m, n, sum.ld);
  } else if (a.type == work && b.type == work && arithmetic.rounding == InputRounding::None) {
    multiplyInWorkType(m, n, k, alpha, a, b, beta, sum);
  } else {
    // Inputs are widened a slab at a time, so that they stay in the cache.
    const Split slabs{k, std::min<Index>(k, 256)};
    const Scratch aRoom(work, m * slabs.length);
    const Scratch bRoom(work, n * slabs.length);
    for (Index slab = 0; slab < slabs.count(); ++slab) {
      const Range depth = slabs[slab];
      multiplyInWorkType(
          m, n, depth.size(), alpha, widen(arithmetic, a.from(0, depth.begin), m, depth.size(), aRoom),
          widen(arithmetic, b.from(depth.begin, 0), depth.size(), n, bRoom), slab == 0 ? beta : 1.0, sum);
    }
  }
  if (c.type != work) convertMatrix(sum, c, m, n);
}

Index chunksFor(double multiplications) {
  // Less does not pay for waking a worker, and more keeps other streams waiting.
  constexpr double kLeast = 1 << 20;
  constexpr double kMost = 0x1p32;
  const Index workers = workerCount();
  if (multiplications < kLeast * workers) return std::max<Index>(1, multiplications / kLeast);
  return workers * static_cast<Index>(std::min(std::ceil(multiplications / kMost / workers), kLeast));
}

Split splitInto(Index total, Index pieces) {
  constexpr Index kGrain = 16;
  return {total, std::max<Index>(kGrain, alignUp(piecesOf(total, pieces), kGrain))};
}

Tiling::Tiling(Index m, Index n, Index k, Index batchCount, bool wholeRows) {
  // Thin products are bound by reading their operands.
  constexpr double kThin = 16;
  const Index wanted = chunksFor(std::max<double>(m, kThin) * std::max<double>(n, kThin) *
                                 std::max<double>(k, kThin) * batchCount);
  batches = {batchCount, std::max<Index>(1, batchCount / (4 * wanted))};
  if (wanted == 1) batches.length = std::max<Index>(1, batchCount);
  Index down = 1;
  Index across = 1;
  // Each tile packs its own operands, so tiles are kept near to square.
  Index tiles = piecesOf(wanted, std::max<Index>(1, batchCount));
  for (Index factor = 2; tiles > 1; ++factor) {
    for (; tiles % factor == 0; tiles /= factor)
      (wholeRows || m / down > n / across ? down : across) *= factor;
  }
  rows = splitInto(m, down);
  columns = splitInto(n, across);
}

char operationLetter(cublasOperation_t operation) {
  requireWithin("the operation", operation, CUBLAS_OP_N, CUBLAS_OP_C);
  return "NTC"[operation];
}

}  // namespace nogpu::libs::blas
