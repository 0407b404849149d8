// The calls that move data, and their reduction operators.

#include <bit>
#include <optional>

#include "libs/nccl/group.hpp"

namespace nogpu::libs::api {
namespace {

using nccl::Call;
using nccl::Kind;
using nccl::Reduction;

constexpr int kFirstFp8Sm = 90;

// Programs may pass any integer as an enumeration.
template <typename Enumeration>
int numberOf(const Enumeration& value) {
  return std::bit_cast<int>(value);
}

void setReduction(Call& call, const ncclComm& comm, int operation) {
  if (call.type >= ncclFloat8e4m3 && comm.rank->mesh().size() > 1) {
    const nccl::ContextScope scope(comm);
    require(startDevice() >= kFirstFp8Sm, "FP8 reductions need a GPU of sm_{} or later", kFirstFp8Sm);
  }
  if (operation >= 0 && operation < ncclNumOps) {
    call.reduction = static_cast<Reduction>(operation);
    return;
  }
  const auto found = comm.factors.find(operation);
  require(found != comm.factors.end(), "the communicator has no reduction operator {}", operation);
  require(found->second.type == call.type, "the operator was made for {}, and the data is {}",
          nccl::elementName(found->second.type), nccl::elementName(call.type));
  call.reduction = Reduction::ScaledSum;
  call.factor = found->second;
}

void enqueue(Call call, ncclComm_t handle, CUstream stream, std::optional<int> operation = {}) {
  nccl::inGroup([&](nccl::Group& group) {
    ncclComm& comm = nccl::usable(handle);
    const int size = comm.rank->mesh().size();
    const bool isPointToPoint = call.kind >= Kind::Send;
    requireWithin(isPointToPoint ? "the peer" : "the root", call.root, 0, size - 1);
    require(call.count <= INT64_MAX / nccl::elementBytes(call.type) / size,
            "the count {} is larger than any memory", call.count);
    if (operation) setReduction(call, comm, *operation);
    if (call.count > 0 || isPointToPoint) group.add(comm, stream, call);
  });
}

}  // namespace

void allReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t operation,
               ncclComm_t comm, cudaStream_t stream) {
  enqueue({Kind::AllReduce, input, output, count, numberOf(type)}, comm, stream, numberOf(operation));
}

void reduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t operation,
            int root, ncclComm_t comm, cudaStream_t stream) {
  enqueue({Kind::Reduce, input, output, count, numberOf(type), root}, comm, stream, numberOf(operation));
}

void reduceScatter(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                   ncclComm_t comm, cudaStream_t stream) {
  enqueue({Kind::ReduceScatter, input, output, count, numberOf(type)}, comm, stream, numberOf(operation));
}

void broadcast(const void* input, void* output, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
               cudaStream_t stream) {
  enqueue({Kind::Broadcast, input, output, count, numberOf(type), root}, comm, stream);
}

void bcast(void* buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream) {
  broadcast(buffer, buffer, count, type, root, comm, stream);
}

void allGather(const void* input, void* output, size_t count, ncclDataType_t type, ncclComm_t comm,
               cudaStream_t stream) {
  enqueue({Kind::AllGather, input, output, count, numberOf(type)}, comm, stream);
}

void alltoAll(const void* input, void* output, size_t count, ncclDataType_t type, ncclComm_t comm,
              cudaStream_t stream) {
  enqueue({Kind::AlltoAll, input, output, count, numberOf(type)}, comm, stream);
}

void gather(const void* input, void* output, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
            cudaStream_t stream) {
  enqueue({Kind::Gather, input, output, count, numberOf(type), root}, comm, stream);
}

void scatter(const void* input, void* output, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
             cudaStream_t stream) {
  enqueue({Kind::Scatter, input, output, count, numberOf(type), root}, comm, stream);
}

void send(const void* input, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
          cudaStream_t stream) {
  enqueue({Kind::Send, input, nullptr, count, numberOf(type), peer}, comm, stream);
}

void recv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
  enqueue({Kind::Recv, nullptr, output, count, numberOf(type), peer}, comm, stream);
}

void redOpCreatePreMulSum(ncclRedOp_t* result, void* scalar, ncclDataType_t type,
                          ncclScalarResidence_t residence, ncclComm_t handle) {
  ncclComm& comm = nccl::usable(handle);
  ncclRedOp_t& operation = deref(result);
  require(scalar != nullptr, "the scalar is null");
  requireWithin("the residence", numberOf(residence), ncclScalarDevice, ncclScalarHostImmediate);
  nccl::Factor factor{numberOf(type)};
  const std::size_t bytes = nccl::elementBytes(factor.type);
  if (residence == ncclScalarDevice) {
    factor.onDevice = scalar;
  } else {
    std::memcpy(&factor.bits, scalar, bytes);
  }
  comm.factors.emplace(++comm.lastFactor, factor);
  operation = static_cast<ncclRedOp_t>(comm.lastFactor);
}

void redOpDestroy(ncclRedOp_t operation, ncclComm_t comm) {
  require(nccl::connected(comm).factors.erase(numberOf(operation)) == 1,
          "the operator {} was not created for this communicator", numberOf(operation));
}

}  // namespace nogpu::libs::api
