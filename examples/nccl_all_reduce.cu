// An all-reduce between MPI processes, on one machine or several.
//
//   nogpu nvcc -ccbin mpicxx examples/nccl_all_reduce.cu -lnccl -o app
//   mpirun -n 4 nogpu run ./app

#include <mpi.h>
#include <nccl.h>

#include <cstdio>
#include <vector>

#define MUST(...) mustSucceed(static_cast<int>(__VA_ARGS__), #__VA_ARGS__)

constexpr int kCount = 1 << 20;
constexpr int kBlock = 256;

void mustSucceed(int status, const char* call) {
  if (status == 0) return;
  std::fprintf(stderr, "%s gave error %d\n", call, status);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

__global__ void contribute(int* values, int rank) {
  const int index = static_cast<int>((blockIdx.x * blockDim.x) + threadIdx.x);
  values[index] = index + rank;
}

int rankOnThisMachine() {
  MPI_Comm machine = MPI_COMM_NULL;
  int rank = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_rank(machine, &rank);
  MPI_Comm_free(&machine);
  return rank;
}

int main(int argc, char** argv) {
  int rank = 0;
  int size = 0;
  int gpus = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MUST(cudaGetDeviceCount(&gpus));
  const int device = rankOnThisMachine() % gpus;
  MUST(cudaSetDevice(device));

  ncclUniqueId id{};
  ncclComm_t comm = nullptr;
  if (rank == 0) MUST(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  MUST(ncclCommInitRank(&comm, size, id, rank));

  int* values = nullptr;
  std::vector<int> sums(kCount);
  MUST(cudaMalloc(&values, kCount * sizeof(int)));
  contribute<<<kCount / kBlock, kBlock>>>(values, rank);
  MUST(ncclAllReduce(values, values, kCount, ncclInt, ncclSum, comm, nullptr));
  MUST(cudaMemcpy(sums.data(), values, kCount * sizeof(int), cudaMemcpyDeviceToHost));

  int wrong = 0;
  for (int index = 0; index < kCount; ++index) {
    wrong += sums[index] == (size * index) + (size * (size - 1) / 2) ? 0 : 1;
  }
  std::printf("rank %d of %d, on GPU %d: %d wrong\n", rank, size, device, wrong);
  MUST(ncclCommDestroy(comm));
  MUST(cudaFree(values));
  MPI_Finalize();
  return wrong == 0 ? 0 : 1;
}
