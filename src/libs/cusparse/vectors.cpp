// Operations between a sparse vector and a dense one.

#include "libs/cusparse/views.hpp"

namespace nogpu::libs::api {
using namespace sparse;
namespace {

struct VectorPair {
  VectorPair(Handle handle, const SparseVector* sparse, const DenseVector* dense)
      : context(session(handle)), x(live(sparse, "vecX")), y(live(dense, "vecY")) {
    requireEqual("the size of vecX", x.size, "that of vecY", y.size);
    requireSupport(x.type == y.type, "{} and {} differ", nameOf(x.type), nameOf(y.type));
  }

  void* dense(const Memory& memory) const { return memory.array(y.type, y.values, y.size, "vecY"); }

  // Visits each entry of x, with the element of y at its index.
  void forEntries(const Memory& memory, const std::function<void(void*, void*)>& visit) const {
    const Indices indices = reachIndices(memory, x.indices, x.indexType, 0, x.nnz, "the array of indices");
    const void* values = memory.array(x.type, x.values, x.nnz, "the array of values");
    const void* elements = dense(memory);
    for (Index entry = 0; entry < x.nnz; ++entry) {
      visit(advance(values, x.type, entry),
            advance(elements, y.type, checkedIndex(entry, indices[entry], x.base, x.size)));
    }
  }

  void queue(const std::function<void(const Memory&, void*, void*)>& visit) const {
    launch(context.stream, 1, [*this, visit](const Memory& memory, Index) {
      forEntries(memory, [&](void* entry, void* element) { visit(memory, entry, element); });
    });
  }

  Session context;
  SparseVector x;
  DenseVector y;
};

}  // namespace

void gather(Handle handle, const DenseVector* y, SparseVector* x) {
  const VectorPair pair(handle, x, y);
  pair.queue([type = x->type](const Memory&, void* entry, void* element) {
    convert(type, element, type, entry, 1);
  });
}

void scatter(Handle handle, const SparseVector* x, DenseVector* y) {
  const VectorPair pair(handle, x, y);
  pair.queue([type = x->type](const Memory&, void* entry, void* element) {
    convert(type, entry, type, element, 1);
  });
}

void axpby(Handle handle, const void* alphaGiven, const SparseVector* x, const void* betaGiven,
           DenseVector* y) {
  const VectorPair pair(handle, x, y);
  const Type type = x->type;
  const Scalar alpha = pair.context.scalar(workTypeOf(type), alphaGiven, "alpha");
  const Scalar beta = pair.context.scalar(workTypeOf(type), betaGiven, "beta");
  launch(pair.context.stream, 1, [=](const Memory& memory, Index) {
    const Number keep = beta(memory);
    std::vector<Number> sums(pair.y.size);
    void* dense = pair.dense(memory);
    if (keep != 0.0) convert(type, dense, CUDA_C_64F, sums.data(), pair.y.size);
    for (Number& sum : sums) sum *= keep;
    pair.forEntries(memory, [&, factor = alpha(memory)](void* entry, void* element) {
      sums[(static_cast<char*>(element) - static_cast<char*>(dense)) / sizeOf(type)] +=
          factor * load(type, entry);
    });
    convert(CUDA_C_64F, sums.data(), type, dense, pair.y.size);
  });
}

void rot(Handle handle, const void* cGiven, const void* sGiven, SparseVector* x, DenseVector* y) {
  const VectorPair pair(handle, x, y);
  const Type type = x->type;
  pair.queue([type, c = pair.context.scalar(workTypeOf(type), cGiven, "c"),
              s = pair.context.scalar(workTypeOf(type), sGiven, "s")](const Memory& memory, void* entry,
                                                                      void* element) {
    const Number u = load(type, entry);
    const Number v = load(type, element);
    store(type, entry, (c(memory) * u) + (s(memory) * v));
    store(type, element, (c(memory) * v) - (s(memory) * u));
  });
}

void spVVBufferSize(Handle handle, Operation /*operation*/, const SparseVector* x, const DenseVector* y,
                    const void* /*result*/, Type compute, size_t* size) {
  const VectorPair pair(handle, x, y);
  checkedWorkType(pair.x.type, pair.y.type, compute, compute);
  deref(size) = kBufferBytes;
}

void spVV(Handle handle, Operation operation, const SparseVector* x, const DenseVector* y, void* result,
          Type compute, void* /*buffer*/) {
  const VectorPair pair(handle, x, y);
  checkedWorkType(pair.x.type, pair.y.type, compute, compute);
  const auto work = [=](const Memory& memory, Team&, void* target) {
    Number sum;
    pair.forEntries(memory, [&](void* entry, void* element) {
      sum += conjugateIf(operation == CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE, load(pair.x.type, entry)) *
             load(pair.y.type, element);
    });
    store(compute, target, sum);
  };
  // Unlike cuBLAS's sums, this one can be captured with its result on the host.
  if (result != nullptr && !pair.context.scalarsOnDevice && isCapturing(pair.context.stream)) {
    return launchTeam(pair.context.stream, 0,
                      [=](const Memory& memory, Team& team) { work(memory, team, result); });
  }
  pair.context.reduce(0, result, sizeOf(compute), work);
}

}  // namespace nogpu::libs::api
