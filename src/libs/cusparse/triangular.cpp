// SpSV and SpSM.

#include <optional>

#include <cstring>
#include <limits>

#include "libs/cusparse/triangular_plan.hpp"

namespace nogpu::libs::sparse {

// What an analysis was made for. Queued work keeps a copy.
struct Analysis {
  std::shared_ptr<TriangularPlan> plan;  // null before the analysis
  SparseMatrix a;
  Operation operation;
  int algorithm;
  TriangularPlan::Schedule schedule;
  // cuSPARSE keeps its analysis in the buffer. A stamp there shows whether the program has left it alone.
  void* buffer;
  std::uint64_t stamp;

  void* stampPlace(const Memory& memory) const {
    return memory.reach(buffer, 1, kBufferBytes, "the analysis's buffer");
  }
  Index effort() const { return a.nnz + a.rows; }

  void build(const Memory& memory, Team& team) const {
    const bool upper = (a.fill == CUSPARSE_FILL_MODE_UPPER) != transposes(operation);
    plan->analyse(team, compressedRows(memory, team, a, operation, a.type), upper,
                  a.diagonal == CUSPARSE_DIAG_TYPE_UNIT, schedule);
  }

  void requireStamp(const Memory& memory) const {
    require(std::memcmp(stampPlace(memory), &stamp, sizeof(stamp)) == 0,
            "the analysis's buffer has changed since the analysis. Each analysis needs a buffer of its own");
  }
};

}  // namespace nogpu::libs::sparse

struct cusparseSpSVDescr : nogpu::libs::sparse::Analysis {};  // NOLINT(readability-identifier-naming)
struct cusparseSpSMDescr : nogpu::libs::sparse::Analysis {};  // NOLINT(readability-identifier-naming)

namespace nogpu::libs::api {
using namespace sparse;
namespace {

struct System {
  const Session& context;
  Operation opA, opB;
  SparseMatrix a;
  std::optional<DenseMatrix> b, c;  // the analysis does without them
  int algorithm;
  Analysis& analysis;

  void check(Type compute) const {
    requireEqual("the rows of A", a.rows, "its columns", a.columns);
    transposes(opA);
    requireSupport(a.type == compute && workTypeOf(compute) == compute, "it cannot take {} and compute in {}",
                   nameOf(a.type), nameOf(compute));
    requireSupport(std::max(a.rows, a.nnz) <= std::numeric_limits<int>::max(),
                   "A has 2^31 rows or entries, or more");
    if (!b || !c) return;
    requireEqual("the rows of the right-hand side", rowsOf(*b, opB), "those of A", a.rows);
    requireEqual("the rows of the solution", c->rows, "those of A", a.rows);
    requireEqual("the columns of op(B)", columnsOf(*b, opB), "those of C", c->columns);
    requireSupport(b->type == compute && c->type == compute, "all operands must be {}", nameOf(compute));
  }

  void analyse(void* buffer) const {
    static std::atomic<std::uint64_t> lastStamp = 0x6e6f677075000000;
    require(buffer != nullptr, "the buffer is null");
    const auto schedule = algorithm == CUSPARSE_SPSV_ALG1 ? TriangularPlan::Schedule::Levels
                                                          : TriangularPlan::Schedule::Wavefront;
    analysis.plan = nullptr;
    const Analysis made{std::make_shared<TriangularPlan>(), a, opA, algorithm, schedule, buffer, ++lastStamp};
    runAnalysis(context.stream, made.effort(), [made](const Memory& memory, Team& team) {
      made.build(memory, team);
      std::memcpy(made.stampPlace(memory), &made.stamp, sizeof(made.stamp));
    });
    analysis = made;
  }

  void solve(const void* alphaGiven) const {
    require(analysis.plan != nullptr, "the analysis must come before the solve");
    require(b && c, "a dense operand is null");
    const SparseMatrix& analysed = analysis.a;
    require(opA == analysis.operation && algorithm == analysis.algorithm && a.rows == analysed.rows &&
                a.nnz == analysed.nnz && a.type == analysed.type && a.fill == analysed.fill &&
                a.diagonal == analysed.diagonal,
            "the matrix, the operation or the algorithm is not that of the analysis");
    launchTeam(context.stream, analysis.effort() * c->columns,
               [analysis = analysis, opB = opB, b = *b, c = *c,
                alpha = context.scalar(a.type, alphaGiven, "alpha")](const Memory& memory, Team& team) {
                 analysis.requireStamp(memory);
                 const Dense y = reachDense(memory, c, "the solution");
                 Scratch room;
                 Dense x =
                     staged(team, reachDense(memory, b, "the right-hand side", opB), c.type, false, room);
                 if (x.data == y.data && x.rowStep != y.rowStep) {  // in place, with another layout
                   room = Scratch(c.type, c.rows * c.columns);
                   const Dense copy{c.type, room.get(), c.rows, c.columns, 1, c.rows};
                   copyDense(team, std::exchange(x, copy), copy);
                 }
                 const bool sharesColumns = c.columns >= team.size();
                 if (!sharesColumns) {
                   for (Index column = 0; column < c.columns; ++column)
                     analysis.plan->solve(&team, alpha(memory), x, y, column);
                   return;
                 }
                 team.forRanges({c.columns, piecesOf(c.columns, team.size())}, [&](Range columns) {
                   for (Index column = columns.begin; column < columns.end; ++column)
                     analysis.plan->solve(nullptr, alpha(memory), x, y, column);
                 });
               });
  }
};

System vectorSystem(Handle handle, Operation opA, const SparseMatrix* a, const DenseVector* x, DenseVector* y,
                    Type compute, cusparseSpSVAlg_t algorithm, cusparseSpSVDescr_t descriptor) {
  requireWithin("the algorithm", algorithm, CUSPARSE_SPSV_ALG_DEFAULT, CUSPARSE_SPSV_ALG2);
  System system{session(handle),
                opA,
                CUSPARSE_OPERATION_NON_TRANSPOSE,
                live(a, "matA"),
                {},
                {},
                algorithm,
                live(descriptor, "spsvDescr")};
  if (x != nullptr) system.b = asColumn(live(x, "vecX"));
  if (y != nullptr) system.c = asColumn(live(y, "vecY"));
  system.check(compute);
  return system;
}

System matrixSystem(Handle handle, Operation opA, Operation opB, const SparseMatrix* a, const DenseMatrix* b,
                    DenseMatrix* c, Type compute, cusparseSpSMAlg_t algorithm,
                    cusparseSpSMDescr_t descriptor) {
  requireWithin("the algorithm", algorithm, 0, CUSPARSE_SPSM_ALG_DEFAULT);
  const System system{session(handle),
                      opA,
                      opB,
                      live(a, "matA"),
                      live(b, "matB"),
                      live(c, "matC"),
                      algorithm,
                      live(descriptor, "spsmDescr")};
  system.check(compute);
  return system;
}

// New values for every entry are packed as the first were, so the matrix's index arrays must still be there.
void update(const Session& context, const Analysis& analysis, void* values, int part) {
  require(analysis.plan != nullptr, "the analysis must come before the update");
  require(values != nullptr, "newValues is null");
  requireWithin("the part", part, CUSPARSE_SPSV_UPDATE_GENERAL, CUSPARSE_SPSV_UPDATE_DIAGONAL);
  Analysis updated = analysis;
  updated.a.values = values;
  launchTeam(context.stream, analysis.effort(), [updated, part](const Memory& memory, Team& team) {
    updated.requireStamp(memory);
    if (part == CUSPARSE_SPSV_UPDATE_GENERAL) return updated.build(memory, team);
    updated.plan->setDiagonal(memory.array(updated.a.type, updated.a.values, updated.a.rows, "newValues"),
                              updated.operation == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE);
  });
}

}  // namespace

void spSVCreateDescr(cusparseSpSVDescr_t* descriptor) { createObject(descriptor); }
void spSVDestroyDescr(cusparseSpSVDescr_t descriptor) { destroyUnlessNull(descriptor); }
void spSMCreateDescr(cusparseSpSMDescr_t* descriptor) { createObject(descriptor); }
void spSMDestroyDescr(cusparseSpSMDescr_t descriptor) { destroyUnlessNull(descriptor); }

void spSVBufferSize(Handle handle, Operation opA, const void* /*alpha*/, const SparseMatrix* a,
                    const DenseVector* x, DenseVector* y, Type compute, cusparseSpSVAlg_t algorithm,
                    cusparseSpSVDescr_t descriptor, size_t* size) {
  vectorSystem(handle, opA, a, x, y, compute, algorithm, descriptor);
  deref(size) = kBufferBytes;
}

void spSVAnalysis(Handle handle, Operation opA, const void* /*alpha*/, const SparseMatrix* a,
                  const DenseVector* x, DenseVector* y, Type compute, cusparseSpSVAlg_t algorithm,
                  cusparseSpSVDescr_t descriptor, void* buffer) {
  vectorSystem(handle, opA, a, x, y, compute, algorithm, descriptor).analyse(buffer);
}

void spSVSolve(Handle handle, Operation opA, const void* alpha, const SparseMatrix* a, const DenseVector* x,
               DenseVector* y, Type compute, cusparseSpSVAlg_t algorithm, cusparseSpSVDescr_t descriptor) {
  vectorSystem(handle, opA, a, x, y, compute, algorithm, descriptor).solve(alpha);
}

void spSVUpdateMatrix(Handle handle, cusparseSpSVDescr_t descriptor, void* values,
                      cusparseSpSVUpdate_t part) {
  update(session(handle), live(descriptor, "spsvDescr"), values, part);
}

void spSMBufferSize(Handle handle, Operation opA, Operation opB, const void* /*alpha*/, const SparseMatrix* a,
                    const DenseMatrix* b, DenseMatrix* c, Type compute, cusparseSpSMAlg_t algorithm,
                    cusparseSpSMDescr_t descriptor, size_t* size) {
  matrixSystem(handle, opA, opB, a, b, c, compute, algorithm, descriptor);
  deref(size) = kBufferBytes;
}

void spSMAnalysis(Handle handle, Operation opA, Operation opB, const void* /*alpha*/, const SparseMatrix* a,
                  const DenseMatrix* b, DenseMatrix* c, Type compute, cusparseSpSMAlg_t algorithm,
                  cusparseSpSMDescr_t descriptor, void* buffer) {
  matrixSystem(handle, opA, opB, a, b, c, compute, algorithm, descriptor).analyse(buffer);
}

void spSMSolve(Handle handle, Operation opA, Operation opB, const void* alpha, const SparseMatrix* a,
               const DenseMatrix* b, DenseMatrix* c, Type compute, cusparseSpSMAlg_t algorithm,
               cusparseSpSMDescr_t descriptor) {
  matrixSystem(handle, opA, opB, a, b, c, compute, algorithm, descriptor).solve(alpha);
}

void spSMUpdateMatrix(Handle handle, cusparseSpSMDescr_t descriptor, void* values,
                      cusparseSpSMUpdate_t part) {
  update(session(handle), live(descriptor, "spsmDescr"), values, part);
}

}  // namespace nogpu::libs::api
