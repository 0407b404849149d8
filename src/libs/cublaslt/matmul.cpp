// D = epilogue(alpha A B + beta C). A tile's product is computed aside, and finished a column at a time in
// doubles.

#include "libs/cublaslt/matmul.hpp"

#include <optional>

#include <numbers>

namespace nogpu::libs::api {
using namespace lt;
using blas::View;
namespace {

// GELU's tanh form, as x times a logistic function.
constexpr double kGeluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715 * kGeluLinear;

double geluGate(double x) { return 1 / (1 + std::exp(-x * (kGeluLinear + (kGeluCubic * x * x)))); }

double geluSlope(double x) {
  const double gate = geluGate(x);
  return gate + (x * gate * (1 - gate) * (kGeluLinear + (3 * kGeluCubic * x * x)));
}

template <typename T>
constexpr Type kTypeOf = std::is_same_v<T, double> ? CUDA_R_64F : CUDA_C_64F;

template <typename T>
void loadColumn(const View& matrix, Index row, Index column, std::vector<T>& values) {
  convertStrided(matrix.type, matrix.from(row, column).data, matrix.rowStep(), kTypeOf<T>, values.data(), 1,
                 std::ssize(values));
}

template <typename T>
void storeColumn(const View& matrix, Index row, Index column, const std::vector<T>& values) {
  convertStrided(kTypeOf<T>, values.data(), 1, matrix.type, matrix.from(row, column).data, matrix.rowStep(),
                 std::ssize(values));
}

double scaleAt(const Memory& memory, const void* scale) {
  return scale == nullptr ? 1 : *memory.array(static_cast<const float*>(scale), 1, "a scale");
}

View biasOf(const Problem& p, const Memory& memory, Index length, Index batch) {
  return blas::Matrices{"the bias", p.biasType, p.settings.bias, length, 'N', p.settings.biasStride}.reach(
      memory, length, 1, batch);
}

// Finishes the columns of one tile.
class Epilogue {
 public:
  Epilogue(const Problem& p, const Memory& memory, Index batch, Range rows)
      : p_(p),
        rows_(rows),
        bias_(rows.size()),
        other_(rows.size()),
        dScale_(scaleAt(memory, p.settings.dScale)) {
    const Matmul& settings = p.settings;
    if (p.has(CUBLASLT_EPILOGUE_BIAS | kBiasGradient)) biasVector_ = biasOf(p, memory, p.d.rows, batch);
    if (p.has(CUBLASLT_EPILOGUE_BIAS)) loadColumn(biasVector_, rows.begin, 0, bias_);
    if (settings.dAmax != nullptr)
      largest_ = memory.array(static_cast<std::uint32_t*>(settings.dAmax), 1, "the maximum");
    if (!p.has(kAuxiliary)) return;
    // ReLU's mask has a bit for each element.
    const Index per = p.has(CUBLASLT_EPILOGUE_RELU | kReluGradient) ? 8 : 1;
    aux_ = blas::Matrices{"the auxiliary matrix",
                          per == 1 ? p.auxType : CUDA_R_8I,
                          settings.aux,
                          settings.auxLd / per,
                          'N',
                          settings.auxStride / per}
               .reach(memory, piecesOf(p.d.rows, per), p.d.columns, batch);
  }

  void apply(Index column, std::vector<double>& values) {
    const Index count = rows_.size();
    for (Index i = 0; i < count && p_.has(CUBLASLT_EPILOGUE_BIAS); ++i) values[i] += bias_[i];
    if (p_.has(CUBLASLT_EPILOGUE_RELU | kReluGradient)) relu(column, values);
    if (p_.has(CUBLASLT_EPILOGUE_GELU)) {
      if (p_.has(kAuxiliary)) storeColumn(aux_, rows_.begin, column, values);
      for (double& value : values) value *= geluGate(value);
    }
    if (p_.has(kGeluGradient)) {
      loadColumn(aux_, rows_.begin, column, other_);
      for (Index i = 0; i < count; ++i) values[i] *= geluSlope(other_[i]);
    }
    for (Index i = 0; i < count && p_.has(kBiasGradient); ++i) bias_[i] += values[i];
    if (largest_ != nullptr) noteLargest(values);
    for (Index i = 0; i < count && dScale_ != 1; ++i) values[i] *= dScale_;
  }

  void finish() const {
    if (p_.has(kBiasGradient)) storeColumn(biasVector_, rows_.begin, 0, bias_);
  }

 private:
  // Tiles start at multiples of 8 rows, so they share no byte of the mask.
  void relu(Index column, std::vector<double>& values) const {
    auto* mask =
        p_.has(kAuxiliary) ? static_cast<std::uint8_t*>(aux_.from(rows_.begin / 8, column).data) : nullptr;
    for (Index i = 0; i < rows_.size(); ++i) {
      if (p_.has(kReluGradient)) {
        if (mask != nullptr && ((mask[i / 8] >> (i % 8)) & 1) == 0) values[i] = 0;
        continue;
      }
      if (mask != nullptr) mask[i / 8] = (i % 8 == 0 ? 0 : mask[i / 8]) | (values[i] > 0 ? 1 << (i % 8) : 0);
      values[i] = std::max(values[i], 0.0);
    }
  }

  // Floats that are not negative are ordered like their bits.
  void noteLargest(const std::vector<double>& values) const {
    std::uint32_t bits = 0;
    for (const double value : values)
      bits = std::max(bits, std::bit_cast<std::uint32_t>(std::abs(static_cast<float>(value))));
    __atomic_fetch_max(largest_, bits, __ATOMIC_RELAXED);
  }

  const Problem& p_;
  Range rows_;
  std::vector<double> bias_;  // or its gradient
  std::vector<double> other_;
  double dScale_;
  View biasVector_{}, aux_{};
  std::uint32_t* largest_ = nullptr;
};

// Alpha or beta: one value, or one for each row.
struct Factor {
  Scalar single;
  std::optional<blas::Matrices> perRow;

  template <typename T>
  std::vector<T> values(const Memory& memory, Index m, Index batch, Range rows, double scale) const {
    std::vector<T> factors(rows.size(), as<T>(single(memory)));
    if (perRow) loadColumn(perRow->reach(memory, m, 1, batch), rows.begin, 0, factors);
    for (T& factor : factors) factor *= scale;
    return factors;
  }
};

template <typename T>
void computeTile(const Problem& p, const Factor& alpha, const Factor& beta, const Memory& memory, Index batch,
                 Range rows, Range columns) {
  const Matmul& settings = p.settings;
  const auto alphas = alpha.values<T>(memory, p.d.rows, batch, rows,
                                      scaleAt(memory, settings.aScale) * scaleAt(memory, settings.bScale));
  const auto betas = beta.values<T>(memory, p.d.rows, batch, rows, scaleAt(memory, settings.cScale));
  const auto isUsed = [](const std::vector<T>& factors) {
    return std::ranges::count(factors, T{}) != std::ssize(factors);
  };
  const bool readsC = isUsed(betas);
  const Index k = isUsed(alphas) ? p.a.columns : 0;

  const Scratch room(p.arithmetic.work, rows.size() * columns.size());
  const View product{p.arithmetic.work, room.get(), rows.size()};
  blas::multiply(p.arithmetic, rows.size(), columns.size(), k, 1,
                 p.a.matrices.reach(memory, p.d.rows, k, batch).from(rows.begin, 0),
                 p.b.matrices.reach(memory, k, p.d.columns, batch).from(0, columns.begin), 0, product);

  const View c = readsC ? p.c.reach(memory, batch) : View{};
  const View d = p.d.reach(memory, batch);
  Epilogue epilogue(p, memory, batch, rows);
  std::vector<T> values(rows.size());
  std::vector<T> old(rows.size());
  for (Index j = columns.begin; j < columns.end; ++j) {
    loadColumn(product, 0, j - columns.begin, values);
    if (readsC) loadColumn(c, rows.begin, j, old);
    for (Index i = 0; i < rows.size(); ++i) values[i] = (alphas[i] * values[i]) + (betas[i] * old[i]);
    if constexpr (std::is_same_v<T, double>) epilogue.apply(j, values);
    storeColumn(d, rows.begin, j, values);
  }
  epilogue.finish();
}

// The bias gradient of an input: the sums of A's rows or of B's columns.
void sumOverDepth(const Problem& p, const Memory& memory, Index batch) {
  const bool ofA = p.has(CUBLASLT_EPILOGUE_BGRADA);
  View input = (ofA ? p.a : p.b).reach(memory, batch);
  if (!ofA) input.op = input.op == 'N' ? 'T' : 'N';
  std::vector<double> sums(ofA ? p.d.rows : p.d.columns);
  std::vector<double> slice(sums.size());
  for (Index depth = 0; depth < p.a.columns; ++depth) {
    loadColumn(input, 0, depth, slice);
    std::ranges::transform(sums, slice, sums.begin(), std::plus());
  }
  storeColumn(biasOf(p, memory, std::ssize(sums), batch), 0, 0, sums);
}

Factor factorOf(const Matmul& settings, bool isAlpha, const void* pointer) {
  const char* name = isAlpha ? "alpha" : "beta";
  const cublasLtPointerMode_t mode = settings.pointerMode;
  if (!isAlpha && mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO) return {Scalar{}, {}};
  if (mode == CUBLASLT_POINTER_MODE_DEVICE_VECTOR ||
      (isAlpha && mode > CUBLASLT_POINTER_MODE_DEVICE_VECTOR)) {
    return {Scalar{},
            blas::Matrices{name, settings.scale, pointer, 0, 'N', isAlpha ? settings.alphaVectorStride : 0}};
  }
  return {Scalar(mode == CUBLASLT_POINTER_MODE_DEVICE, settings.scale, pointer, name), {}};
}

}  // namespace

void matmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t descriptor, const void* alpha, const void* a,
            cublasLtMatrixLayout_t aLayout, const void* b, cublasLtMatrixLayout_t bLayout, const void* beta,
            const void* c, cublasLtMatrixLayout_t cLayout, void* d, cublasLtMatrixLayout_t dLayout,
            const cublasLtMatmulAlgo_t* algorithm, void* /*workspace*/, size_t /*workspaceSize*/,
            cudaStream_t stream) {
  const Matmul& settings = open<Matmul>(descriptor);
  if (algorithm != nullptr) open<Algorithm>(algorithm, "the algorithm");
  const Problem p = checkedProblem(handle, descriptor, {"A", a, aLayout, settings.transA},
                                   {"B", b, bLayout, settings.transB},
                                   {"C", c, cLayout != nullptr ? cLayout : dLayout}, {"D", d, dLayout});
  constexpr int kInputGradient = CUBLASLT_EPILOGUE_BGRADA | CUBLASLT_EPILOGUE_BGRADB;
  require(settings.bias != nullptr || !p.has(CUBLASLT_EPILOGUE_BIAS | kBiasGradient | kInputGradient),
          "the epilogue needs a bias pointer");
  require(settings.aux != nullptr || !p.has(kAuxiliary), "the epilogue needs an auxiliary pointer");
  require(c != d || (p.c.matrices.ld == p.d.matrices.ld && p.c.matrices.op == p.d.matrices.op),
          "C is D, but their layouts differ");
  const Factor alphas = factorOf(settings, true, alpha);
  const Factor betas = factorOf(settings, false, beta);

  if (settings.dAmax != nullptr)
    check(cuMemsetD32Async(reinterpret_cast<CUdeviceptr>(settings.dAmax), 0, 1, stream));
  const blas::Tiling tiling(p.d.rows, p.d.columns, p.a.columns, p.d.batchCount, p.has(kBiasGradient));
  launch(stream, tiling.count(), [=](const Memory& memory, Index chunk) {
    const auto compute = isComplex(p.arithmetic.work) ? computeTile<Number> : computeTile<double>;
    for (Index batch = tiling.batchesOf(chunk).begin; batch < tiling.batchesOf(chunk).end; ++batch) {
      compute(p, alphas, betas, memory, batch, tiling.rowsOf(chunk), tiling.columnsOf(chunk));
    }
  });
  if (p.has(kInputGradient))
    launch(stream, p.d.batchCount,
           [p](const Memory& memory, Index batch) { sumOverDepth(p, memory, batch); });
}

void matrixTransform(cublasLtHandle_t handle, cublasLtMatrixTransformDesc_t descriptor, const void* alpha,
                     const void* a, cublasLtMatrixLayout_t aLayout, const void* beta, const void* b,
                     cublasLtMatrixLayout_t bLayout, void* c, cublasLtMatrixLayout_t cLayout,
                     cudaStream_t stream) {
  requireHandle(handle);
  const Transform& settings = open<Transform>(descriptor);
  requireSupport(settings.pointerMode <= CUBLASLT_POINTER_MODE_DEVICE, "the scalars cannot be vectors");
  const bool onDevice = settings.pointerMode == CUBLASLT_POINTER_MODE_DEVICE;
  const Operand target("C", c, cLayout);
  std::vector<std::pair<Scalar, Operand>> terms;
  if (aLayout != nullptr)
    terms.emplace_back(Scalar(onDevice, settings.scale, alpha, "alpha"),
                       Operand("A", a, aLayout, settings.transA));
  if (bLayout != nullptr)
    terms.emplace_back(Scalar(onDevice, settings.scale, beta, "beta"),
                       Operand("B", b, bLayout, settings.transB));
  for (const auto& [factor, term] : terms) {
    require(
        term.rows == target.rows && term.columns == target.columns && term.batchCount == target.batchCount,
        "op({}) and C differ in shape", term.matrices.name);
  }
  const blas::Tiling tiling(target.rows, target.columns, 1, target.batchCount);
  launch(stream, tiling.count(), [=](const Memory& memory, Index chunk) {
    const Range rows = tiling.rowsOf(chunk);
    std::vector<Number> sum;
    std::vector<Number> values(rows.size());
    for (Index batch = tiling.batchesOf(chunk).begin; batch < tiling.batchesOf(chunk).end; ++batch) {
      for (Index j = tiling.columnsOf(chunk).begin; j < tiling.columnsOf(chunk).end; ++j) {
        sum.assign(rows.size(), 0);
        for (const auto& [factor, term] : terms) {
          const Number by = factor(memory);
          if (by == 0.0) continue;
          loadColumn(term.reach(memory, batch), rows.begin, j, values);
          for (Index i = 0; i < rows.size(); ++i)
            sum[i] += by * conjugateIf(term.matrices.op == 'C', values[i]);
        }
        storeColumn(target.reach(memory, batch), rows.begin, j, sum);
      }
    }
  });
}

}  // namespace nogpu::libs::api
