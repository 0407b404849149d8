// Incomplete LU and Cholesky factors with no fill, in place.

#include <optional>

#include "libs/cusparse/views.hpp"

namespace nogpu::libs::sparse {

struct FactorInfo {
  // Written by queued work: the first row with a zero pivot, in the matrix's base, or -1.
  std::shared_ptr<int> zeroPivot = std::make_shared<int>(-1);
  Index analysedRows = -1;
  std::optional<std::pair<Scalar, Scalar>> boost;  // the tolerance, and what replaces a pivot within it
};

}  // namespace nogpu::libs::sparse

struct csrilu02Info : nogpu::libs::sparse::FactorInfo {};  // NOLINT(readability-identifier-naming)
struct csric02Info : nogpu::libs::sparse::FactorInfo {};   // NOLINT(readability-identifier-naming)

namespace nogpu::libs::api {
using namespace sparse;
namespace {

// Each row's first entry that is not left of the diagonal.
std::vector<Index> findDiagonals(const Sparse& a) {
  std::vector<Index> diagonals(a.rows);
  for (Index row = 0; row < a.rows; ++row) {
    const auto [begin, end] = a.entriesOf(row);
    diagonals[row] = begin;
    for (Index entry = begin; entry < end; ++entry) {
      require(entry == begin || a.inner[entry - 1] < a.inner[entry], "the columns of row {} are not sorted",
              row + a.base);
      if (a.columnOf(entry) < row) ++diagonals[row];
    }
  }
  return diagonals;
}

template <typename T>
class Factoriser {
 public:
  explicit Factoriser(const Sparse& a)
      : a_(a), values_(static_cast<T*>(a.values)), diagonals_(findDiagonals(a)), entryOfColumn_(a.rows, -1) {}

  bool hasDiagonal(Index row) const {
    return diagonals_[row] < a_.entriesOf(row).end && column(diagonals_[row]) == row;
  }
  T pivot(Index row) const { return hasDiagonal(row) ? values_[diagonals_[row]] : T{}; }

  // These return whether the row's pivot is usable.
  bool eliminateLu(Index row, double tolerance, T boost) {
    const Range entries = open(row);
    for (Index entry = entries.begin; entry < diagonals_[row]; ++entry) {
      const Index above = column(entry);
      const T factor = values_[entry] /= pivot(above);
      for (Index other = diagonals_[above] + (hasDiagonal(above) ? 1 : 0); other < a_.entriesOf(above).end;
           ++other) {
        if (const Index own = entryOfColumn_[column(other)]; own >= entries.begin)
          values_[own] -= factor * values_[other];
      }
    }
    if (hasDiagonal(row) && std::abs(pivot(row)) <= tolerance) values_[diagonals_[row]] = boost;
    return pivot(row) != T{};
  }

  bool eliminateCholesky(Index row) {
    const Range entries = open(row);
    auto square = std::real(pivot(row));
    for (Index entry = entries.begin; entry < diagonals_[row]; ++entry) {
      const Index above = column(entry);
      T sum = values_[entry];
      for (Index other = a_.entriesOf(above).begin; other < diagonals_[above]; ++other) {
        if (const Index own = entryOfColumn_[column(other)]; own >= entries.begin)
          sum -= values_[own] * conjugateIf(true, values_[other]);
      }
      values_[entry] = sum / pivot(above);
      square -= std::norm(values_[entry]);
    }
    if (hasDiagonal(row)) values_[diagonals_[row]] = std::sqrt(square);
    return square > 0;
  }

 private:
  Index column(Index entry) const { return a_.inner[entry] - a_.base; }

  // What earlier rows left in entryOfColumn_ lies before this row's entries, and so is told apart.
  Range open(Index row) {
    const Range entries = a_.entriesOf(row);
    for (Index entry = entries.begin; entry < entries.end; ++entry) entryOfColumn_[column(entry)] = entry;
    return entries;
  }

  const Sparse& a_;
  T* values_;
  std::vector<Index> diagonals_;
  std::vector<Index> entryOfColumn_;
};

template <typename IsUsable>
int firstBadRow(const Sparse& a, const IsUsable& isUsable) {
  int first = -1;
  for (Index row = 0; row < a.rows; ++row) {
    if (!isUsable(row) && first < 0) first = row + a.base;
  }
  return first;
}

void analyse(const Session& context, const SparseMatrix& matrix, FactorInfo& info, const void* buffer) {
  require(buffer != nullptr, "the buffer is null");
  info.analysedRows = -1;
  runAnalysis(context.stream, 0, [matrix, zeroPivot = info.zeroPivot](const Memory& memory, Team& team) {
    const Sparse a = reachSparse(memory, team, matrix, Needs::Pattern);
    const Factoriser<float> pattern(a);
    *zeroPivot = firstBadRow(a, [&](Index row) { return pattern.hasDiagonal(row); });
  });
  info.analysedRows = matrix.rows;
}

void factorise(const Session& context, bool cholesky, const SparseMatrix& matrix, const FactorInfo& info,
               const void* buffer) {
  require(buffer != nullptr, "the buffer is null");
  require(info.analysedRows == matrix.rows, "an analysis of this matrix must come first");
  launchTeam(context.stream, 0, [=](const Memory& memory, Team& team) {
    const Sparse a = reachSparse(memory, team, matrix);
    const double tolerance = info.boost ? info.boost->first(memory).real() : -1;
    const Number boost = info.boost ? info.boost->second(memory) : 0;
    visitWorkType(a.type, [&]<typename T>(T) {
      Factoriser<T> factors(a);
      *info.zeroPivot = firstBadRow(a, [&](Index row) {
        return cholesky ? factors.eliminateCholesky(row) : factors.eliminateLu(row, tolerance, as<T>(boost));
      });
    });
  });
}

void reportZeroPivot(const Session& context, const FactorInfo& info, int* position) {
  require(position != nullptr, "position is null");
  runTeam(context.stream, 0, [&](const Memory& memory, Team&) {
    *(context.scalarsOnDevice ? memory.array(position, 1, "position") : position) = *info.zeroPivot;
  });
  if (*info.zeroPivot >= 0) refuse(CUSPARSE_STATUS_ZERO_PIVOT, "");
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define NOGPU_BUFFER_SIZE(function, Info, Size)                                                     \
  void function(Type /*type*/, Handle handle, Index m, Index nnz, cusparseMatDescr_t descriptor,    \
                void* /*values*/, const int* offsets, const int* indices, Info* info, Size* size) { \
    session(handle);                                                                                \
    legacyCsr(m, m, nnz, baseOfGeneral(descriptor), offsets, indices);                              \
    live(info, "info");                                                                             \
    deref(size) = kBufferBytes;                                                                     \
  }

#define NOGPU_FACTORISATION(name, Name, cholesky)                                                       \
  void create##Name##Info(name##Info** info) { createObject(info); }                                    \
  void destroy##Name##Info(name##Info* info) { destroyUnlessNull(info); }                               \
  NOGPU_BUFFER_SIZE(name##BufferSize, name##Info, int)                                                  \
  NOGPU_BUFFER_SIZE(name##BufferSizeExt, name##Info, size_t)                                            \
  void name##Analysis(Type /*type*/, Handle handle, Index m, Index nnz, cusparseMatDescr_t descriptor,  \
                      const void* /*values*/, const int* offsets, const int* indices, name##Info* info, \
                      cusparseSolvePolicy_t /*policy*/, void* buffer) {                                 \
    analyse(session(handle), legacyCsr(m, m, nnz, baseOfGeneral(descriptor), offsets, indices),         \
            live(info, "info"), buffer);                                                                \
  }                                                                                                     \
  void name(Type type, Handle handle, Index m, Index nnz, cusparseMatDescr_t descriptor, void* values,  \
            const int* offsets, const int* indices, name##Info* info, cusparseSolvePolicy_t /*policy*/, \
            void* buffer) {                                                                             \
    factorise(session(handle), cholesky,                                                                \
              legacyCsr(m, m, nnz, baseOfGeneral(descriptor), offsets, indices, type, values),          \
              live(info, "info"), buffer);                                                              \
  }                                                                                                     \
  void x##name##ZeroPivot(Handle handle, name##Info* info, int* position) {                             \
    reportZeroPivot(session(handle), live(info, "info"), position);                                     \
  }
// NOLINTEND(bugprone-macro-parentheses)
NOGPU_FACTORISATION(csrilu02, Csrilu02, false)
NOGPU_FACTORISATION(csric02, Csric02, true)

void csrilu02NumericBoost(Type type, Handle handle, csrilu02Info_t info, int enables, double* tolerance,
                          void* value) {
  const Session& context = session(handle);
  live(info, "info").boost.reset();
  if (enables != 0)
    info->boost = {context.scalar(CUDA_R_64F, tolerance, "tol"), context.scalar(type, value, "boost_val")};
}

}  // namespace nogpu::libs::api
