// SpMV and SpMM. Every algorithm runs the same way: in pieces with equal shares of the entries. Where they
// are cut depends on the matrices alone, so results have the same bits on any number of workers.

#include "libs/cusparse/row_kernels.hpp"
#include "libs/cusparse/views.hpp"

namespace nogpu::libs::api {
using namespace sparse;
namespace {

constexpr Index kRowsAtOnce = 256;

struct Cut {
  Index row, entry;
};

class Product {
 public:
  Product(const Sparse& a, const Dense& b, const Dense& c, Number alpha, Number beta)
      : a_(a), b_(b), c_(c), alpha_(alpha), beta_(beta), scattered_(isScattered(a)) {}

  // Whether the columns of neighbouring rows lie far apart, judging by a sample.
  static bool isScattered(const Sparse& a) {
    constexpr Index kSamples = 32;
    constexpr Index kNear = 8;
    Index far = 0;
    for (Index sample = 0; sample < kSamples && a.rows > kSamples; ++sample) {
      const Index row = sample * (a.rows - 1) / kSamples;
      const Range above = a.entriesOf(row);
      const Range below = a.entriesOf(row + 1);
      if (above.size() > 0 && below.size() > 0 &&
          std::abs(a.columnOf(above.begin) - a.columnOf(below.begin)) > kNear)
        ++far;
    }
    return far > kSamples / 4;
  }

  void run(Team& team) const {
    const std::vector<Cut> cuts = findCuts();
    const Index pieces = std::ssize(cuts) - 1;
    // The sums of the parts of long rows that their pieces do not finish.
    std::vector<Scratch> carries(pieces);
    team.forEach(pieces, [&](Index piece) {
      const Cut from = cuts[piece];
      const Cut to = cuts[piece + 1];
      std::array<Index, kRowsAtOnce + 1> offsets;
      for (Index row = from.row; row < to.row; row += kRowsAtOnce) {
        Dense part = c_;
        part.data = c_.at(row, 0);
        part.rows = std::min(kRowsAtOnce, to.row - row);
        a_.outer.visit([&](const auto* given) {
          std::transform(given + row, given + row + part.rows + 1, offsets.begin(),
                         [base = a_.base](Index offset) { return offset - base; });
        });
        offsets[0] = std::max(offsets[0], from.entry);
        multiply(offsets.data(), beta_, part);
      }
      offsets = {std::max(from.entry, a_.outer[to.row] - a_.base), to.entry};
      if (offsets[0] == offsets[1]) return;
      carries[piece] = Scratch(c_.type, c_.columns);
      multiply(offsets.data(), 0, {c_.type, carries[piece].get(), 1, c_.columns, c_.columns, 1});
    });
    visitWorkType(c_.type, [&]<typename T>(T) {
      for (Index piece = 0; piece < pieces; ++piece) {
        for (Index j = 0; j < c_.columns && carries[piece].get() != nullptr; ++j) {
          *static_cast<T*>(c_.at(cuts[piece + 1].row, j)) += carries[piece].get<T>()[j];
        }
      }
    });
  }

 private:
  // A row counts as one more entry. A cut moves back to the start of its row unless that is far.
  std::vector<Cut> findCuts() const {
    const Index share = std::clamp<Index>((1 << 20) / c_.columns, 1 << 10, 1 << 15);
    const auto start = [&](Index row) { return a_.outer[row] - a_.base; };
    std::vector<Cut> cuts{{0, start(0)}};
    for (Index work = start(0) + share; work < start(a_.rows) + a_.rows; work += share) {
      const Index row = firstWhere(a_.rows, [&](Index r) { return start(r + 1) + r + 1 > work; });
      cuts.push_back({row, work - row - start(row) < share / 4 ? start(row) : work - row});
    }
    cuts.push_back({a_.rows, start(a_.rows)});
    return cuts;
  }

  void multiply(const Index* offsets, Number beta, const Dense& part) const {
    if (isComplex(c_.type) || c_.columns == 1 || !b_.hasContiguousRows()) {
      return visitWorkType(c_.type, [&]<typename T>(T) {
        a_.inner.visit([&](const auto* indices) {
          constexpr Index kGroup = 4;
          Index j = 0;
          for (; j + kGroup <= part.columns; j += kGroup)
            this->multiplyColumns<kGroup>(indices, offsets, as<T>(beta), part, j);
          for (; j < part.columns; ++j) this->multiplyColumns<1>(indices, offsets, as<T>(beta), part, j);
        });
      });
    }
    if (part.hasContiguousRows())
      return multiplyWithSimd(offsets, beta, part, c_.rows * c_.columns * sizeOf(c_.type) > kCacheBytes);
    const Scratch room(part.type, part.rows * part.columns);
    multiplyWithSimd(offsets, 0, {part.type, room.get(), part.rows, part.columns, part.columns, 1}, false);
    visitWorkType(part.type, [&]<typename T>(T) {
      const T keep = as<T>(beta);
      for (Index j = 0; j < part.columns; ++j) {
        T* column = static_cast<T*>(part.at(0, j));
        const T* sums = room.get<T>() + j;
        for (Index i = 0; i < part.rows; ++i)
          column[i] = keep == T{} ? sums[i * part.columns] : sums[i * part.columns] + (keep * column[i]);
      }
    });
  }

  void multiplyWithSimd(const Index* offsets, Number beta, const Dense& part, bool bypassesCache) const {
    const Index bad =
        multiplyRows({c_.type == CUDA_R_64F, a_.inner.wide, part.rows, offsets, a_.inner.data, a_.values,
                      a_.nnz, a_.base, a_.columns, part.columns, b_.data, b_.rowStep, part.data, part.rowStep,
                      alpha_.real(), beta.real(), scattered_, bypassesCache});
    if (bad >= 0) a_.columnOf(bad);
  }

  template <Index kWidth, typename I, typename T>
  void multiplyColumns(const I* indices, const Index* offsets, T beta, Dense part, Index first) const {
    const auto* values = static_cast<const T*>(a_.values);
    const auto* b = static_cast<const T*>(b_.at(0, first));
    auto* c = static_cast<T*>(part.at(0, first));
    const T alpha = as<T>(alpha_);
    for (Index row = 0; row < part.rows; ++row) {
      std::array<T, kWidth> sums{};
      for (Index entry = offsets[row]; entry < offsets[row + 1]; ++entry) {
        const T* source = b + (checkedIndex(entry, indices[entry], a_.base, a_.columns) * b_.rowStep);
        for (Index j = 0; j < kWidth; ++j) sums[j] += values[entry] * source[j * b_.columnStep];
      }
      for (Index j = 0; j < kWidth; ++j) {
        T& target = c[(row * part.rowStep) + (j * part.columnStep)];
        target = beta == T{} ? alpha * sums[j] : (alpha * sums[j]) + (beta * target);
      }
    }
  }

  static constexpr Index kCacheBytes = 8 << 20;

  const Sparse& a_;
  Dense b_, c_;
  Number alpha_, beta_;
  bool scattered_;
};

struct Request {
  Operation opA, opB;
  SparseMatrix a;
  DenseMatrix b, c;
  Type compute;

  // Returns the work type.
  Type check() const {
    requireEqual("the rows of op(A)", rowsOf(a, opA), "those of the result", c.rows);
    requireEqual("the columns of op(A)", columnsOf(a, opA), "the rows of the dense input", rowsOf(b, opB));
    requireEqual("the columns of op(B)", columnsOf(b, opB), "those of C", c.columns);
    for (const int count : {a.batchCount, b.batchCount}) {
      require(count == 1 || count == c.batchCount, "an input has {} batches and the result has {}", count,
              c.batchCount);
    }
    return checkedWorkType(a.type, b.type, c.type, compute);
  }

  void queue(const Session& context, const void* alphaGiven, const void* betaGiven) const {
    const Type work = check();
    const Scalar alpha = context.scalar(compute, alphaGiven, "alpha");
    const Scalar beta = context.scalar(compute, betaGiven, "beta");
    if (c.rows == 0 || c.columns == 0) return;
    launchTeam(context.stream, (a.nnz + c.rows) * c.columns, [=, *this](const Memory& memory, Team& team) {
      for (Index batch = 0; batch < c.batchCount; ++batch) {
        const Sparse rows = compressedRows(memory, team, a, opA, work, batch);
        // Turning B round pays if its rows are read often, or in no order.
        constexpr Index kManyReads = 12;
        const bool turns =
            !isComplex(work) && (a.nnz > kManyReads * rows.columns || Product::isScattered(rows));
        Scratch inputRoom;
        Scratch outputRoom;
        const Dense input =
            staged(team, reachDense(memory, b, "the dense input", opB, batch), work, turns, inputRoom);
        const Dense result = reachDense(memory, c, "the result", CUSPARSE_OPERATION_NON_TRANSPOSE, batch);
        const Dense output = staged(team, result, work, false, outputRoom);
        Product(rows, input, output, alpha(memory), beta(memory)).run(team);
        if (output.data != result.data) copyDense(team, output, result);
      }
    });
  }
};

void requireFormatFor(bool allowed, int algorithm) {
  requireSupport(allowed, "algorithm {} is not for this matrix format", algorithm);
}

Request vectorRequest(Operation opA, const SparseMatrix* a, const DenseVector* x, DenseVector* y,
                      Type compute, cusparseSpMVAlg_t algorithm) {
  const Request request{opA,
                        CUSPARSE_OPERATION_NON_TRANSPOSE,
                        live(a, "matA"),
                        asColumn(live(x, "vecX")),
                        asColumn(live(y, "vecY")),
                        compute};
  requireWithin("the algorithm", algorithm, 0, CUSPARSE_SPMV_BSR_ALG1);
  requireFormatFor(algorithm < CUSPARSE_SPMV_SELL_ALG1, algorithm);
  request.check();
  return request;
}

Request matrixRequest(Operation opA, Operation opB, const SparseMatrix* a, const DenseMatrix* b,
                      DenseMatrix* c, Type compute, cusparseSpMMAlg_t algorithm) {
  const Request request{opA, opB, live(a, "matA"), live(b, "matB"), live(c, "matC"), compute};
  switch (algorithm) {
    case CUSPARSE_SPMM_ALG_DEFAULT:
      break;
    case CUSPARSE_SPMM_COO_ALG1:
    case CUSPARSE_SPMM_COO_ALG2:
    case CUSPARSE_SPMM_COO_ALG3:
    case CUSPARSE_SPMM_COO_ALG4:
      requireFormatFor(a->format == CUSPARSE_FORMAT_COO, algorithm);
      break;
    case CUSPARSE_SPMM_CSR_ALG1:
    case CUSPARSE_SPMM_CSR_ALG2:
      requireFormatFor(a->format != CUSPARSE_FORMAT_COO, algorithm);
      break;
    case CUSPARSE_SPMM_CSR_ALG3:
      requireFormatFor(a->format == CUSPARSE_FORMAT_CSR, algorithm);
      requireSupport(!transposes(opA), "CUSPARSE_SPMM_CSR_ALG3 cannot transpose A");
      requireSupport(opB != CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE,
                     "CUSPARSE_SPMM_CSR_ALG3 cannot conjugate B");
      requireSupport(a->type != CUDA_C_16F && a->type != CUDA_C_16BF, "CUSPARSE_SPMM_CSR_ALG3 cannot take {}",
                     nameOf(a->type));
      break;
    default:
      require(algorithm == CUSPARSE_SPMM_BLOCKED_ELL_ALG1 || algorithm == CUSPARSE_SPMM_BSR_ALG1,
              "there is no algorithm {}", static_cast<int>(algorithm));
      requireFormatFor(false, algorithm);
  }
  request.check();
  return request;
}

}  // namespace

// Preprocessing only checks: finding the cuts again costs less than keeping them would.
void spMVPreprocess(Handle handle, Operation opA, const void* /*alpha*/, const SparseMatrix* a,
                    const DenseVector* x, const void* /*beta*/, DenseVector* y, Type compute,
                    cusparseSpMVAlg_t algorithm, void* /*buffer*/) {
  session(handle);
  vectorRequest(opA, a, x, y, compute, algorithm);
}

void spMVBufferSize(Handle handle, Operation opA, const void* alpha, const SparseMatrix* a,
                    const DenseVector* x, const void* beta, DenseVector* y, Type compute,
                    cusparseSpMVAlg_t algorithm, size_t* size) {
  spMVPreprocess(handle, opA, alpha, a, x, beta, y, compute, algorithm, nullptr);
  deref(size) = kBufferBytes;
}

void spMV(Handle handle, Operation opA, const void* alpha, const SparseMatrix* a, const DenseVector* x,
          const void* beta, DenseVector* y, Type compute, cusparseSpMVAlg_t algorithm, void* /*buffer*/) {
  const Session& context = session(handle);
  vectorRequest(opA, a, x, y, compute, algorithm).queue(context, alpha, beta);
}

void spMMPreprocess(Handle handle, Operation opA, Operation opB, const void* /*alpha*/, const SparseMatrix* a,
                    const DenseMatrix* b, const void* /*beta*/, DenseMatrix* c, Type compute,
                    cusparseSpMMAlg_t algorithm, void* /*buffer*/) {
  session(handle);
  matrixRequest(opA, opB, a, b, c, compute, algorithm);
}

void spMMBufferSize(Handle handle, Operation opA, Operation opB, const void* alpha, const SparseMatrix* a,
                    const DenseMatrix* b, const void* beta, DenseMatrix* c, Type compute,
                    cusparseSpMMAlg_t algorithm, size_t* size) {
  spMMPreprocess(handle, opA, opB, alpha, a, b, beta, c, compute, algorithm, nullptr);
  deref(size) = kBufferBytes;
}

void spMM(Handle handle, Operation opA, Operation opB, const void* alpha, const SparseMatrix* a,
          const DenseMatrix* b, const void* beta, DenseMatrix* c, Type compute, cusparseSpMMAlg_t algorithm,
          void* buffer) {
  const Session& context = session(handle);
  const Request request = matrixRequest(opA, opB, a, b, c, compute, algorithm);
  require(buffer != nullptr || algorithm != CUSPARSE_SPMM_CSR_ALG3,
          "CUSPARSE_SPMM_CSR_ALG3 needs its buffer");
  request.queue(context, alpha, beta);
}

}  // namespace nogpu::libs::api
