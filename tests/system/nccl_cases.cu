// NCCL within and between processes. test_nccl.py runs the cases.

#include <nccl.h>

#include <array>
#include <cmath>
#include <csignal>
#include <functional>
#include <memory>
#include <thread>
#include <utility>

#include "../conformance/harness.cuh"

#define CHECK_NCCL(...) CHECK_EQ((__VA_ARGS__), ncclSuccess)

namespace {

struct Rank {
  int number;
  int device;
  ncclComm_t comm;
  cudaStream_t stream;
};

int gpuCount() {
  int count = 0;
  CHECK_OK(cudaGetDeviceCount(&count));
  return count;
}

// This process's ranks: one for each GPU, in each of TEST_PROCESSES processes.
class Team {
 public:
  Team() {
    const char* wanted = std::getenv("TEST_PROCESSES");
    const int processes = wanted == nullptr ? 1 : std::atoi(wanted);
    const ncclUniqueId id = forkAndShareId(processes);
    const int gpus = gpuCount();
    size = processes * gpus;
    std::vector<ncclComm_t> comms(gpus);
    if (wanted == nullptr) {
      CHECK_NCCL(ncclCommInitAll(comms.data(), gpus, nullptr));
    } else {
      CHECK_NCCL(ncclGroupStart());
      for (int device = 0; device < gpus; ++device) {
        CHECK_OK(cudaSetDevice(device));
        CHECK_NCCL(ncclCommInitRank(&comms[device], size, id, (process * gpus) + device));
      }
      CHECK_NCCL(ncclGroupEnd());
    }
    for (int device = 0; device < gpus; ++device) {
      Rank& rank = ranks.emplace_back(Rank{(process * gpus) + device, device, comms[device]});
      CHECK_OK(cudaSetDevice(device));
      CHECK_OK(cudaStreamCreateWithFlags(&rank.stream, cudaStreamNonBlocking));
    }
  }

  ~Team() {
    for (const Rank& rank : ranks) CHECK_NCCL(ncclCommDestroy(rank.comm));
    if (process > 0) std::exit(EXIT_SUCCESS);
    for (int status = 0; wait(&status) > 0;) CHECK(status == 0 || status == SIGKILL);
  }

  void each(const std::function<void(Rank&)>& act) {
    for (Rank& rank : ranks) {
      CHECK_OK(cudaSetDevice(rank.device));
      act(rank);
    }
  }

  void inGroup(const std::function<ncclResult_t(Rank&)>& call) {
    CHECK_NCCL(ncclGroupStart());
    for (Rank& rank : ranks) CHECK_NCCL(call(rank));
    CHECK_NCCL(ncclGroupEnd());
  }

  int process = 0;
  int size = 0;
  std::vector<Rank> ranks;

 private:
  ncclUniqueId forkAndShareId(int processes) {
    std::array<int, 2> ends{};
    ncclUniqueId id{};
    CHECK_EQ(pipe(ends.data()), 0);
    for (int next = 1; next < processes && process == 0; ++next) {
      if (fork() == 0) process = next;
    }
    alarm(harness::kSecondsPerCase);
    if (process == 0 || std::getenv("NCCL_COMM_ID") != nullptr) CHECK_NCCL(ncclGetUniqueId(&id));
    if (std::getenv("NCCL_COMM_ID") != nullptr) return id;
    for (int next = 1; next < processes && process == 0; ++next) CHECK(write(ends[1], &id, sizeof id) > 0);
    if (process > 0) CHECK(read(ends[0], &id, sizeof id) > 0);
    return id;
  }
};

// An array on each of this process's GPUs. Element i of rank r starts as value(r, i).
template <typename T = int>
class Arrays {
 public:
  using Value = std::function<double(int rank, int index)>;

  Arrays(Team& team, int count, const Value& value) : team_(team), count_(count) {
    team.each(
        [&](Rank& rank) { arrays_.push_back(std::make_unique<DeviceArray<T>>(valuesOf(rank, value))); });
  }
  T* operator[](const Rank& rank) const { return arrays_[rank.device]->get(); }

  void expect(const Value& value) const {
    team_.each([&](Rank& rank) {
      CHECK_OK(cudaStreamSynchronize(rank.stream));
      const auto widened = [](const std::vector<T>& values) {
        return std::vector<double>(values.begin(), values.end());
      };
      CHECK_EQ(widened(arrays_[rank.device]->toHost()), widened(valuesOf(rank, value)));
    });
  }

 private:
  std::vector<T> valuesOf(const Rank& rank, const Value& value) const {
    std::vector<T> values(count_);
    for (int index = 0; index < count_; ++index) values[index] = static_cast<T>(value(rank.number, index));
    return values;
  }

  Team& team_;
  int count_;
  std::vector<std::unique_ptr<DeviceArray<T>>> arrays_;
};

double distinct(int rank, int index) { return (index * 100) + rank; }
double untouched(int /*rank*/, int /*index*/) { return -1; }

double sumOver(int ranks, const std::function<double(int)>& value) {
  double sum = 0;
  for (int rank = 0; rank < ranks; ++rank) sum += value(rank);
  return sum;
}

void checkCollectives(Team& team, int count) {
  const int root = team.size - 1;
  const auto total = [&](int, int index) {
    return sumOver(team.size, [&](int rank) { return distinct(rank, index); });
  };
  const auto gathered = [&](int, int index) { return distinct(index / count, index % count); };
  const auto atRoot = [&](const Arrays<>::Value& value) {
    return [=](int rank, int index) { return rank == root ? value(rank, index) : -1; };
  };
  const Arrays input(team, count * team.size, distinct);
  const auto check = [&](const char* name, int length, const Arrays<>::Value& expected, const auto& call) {
    harness::context() = harness::formatted("%s of %d", name, count);
    const Arrays output(team, length, untouched);
    team.inGroup([&](Rank& rank) { return call(input[rank], output[rank], rank.comm, rank.stream); });
    output.expect(expected);
  };
#define COLLECTIVE(function, length, expected, ...)                                                  \
  check(#function, length, expected, [&](int* from, int* to, ncclComm_t comm, cudaStream_t stream) { \
    return function(from, to, count, __VA_ARGS__, comm, stream);                                     \
  })
  const auto share = [&](int rank, int index) { return total(rank, (rank * count) + index); };
  const auto fromRoot = [&](int, int index) { return distinct(root, index); };
  const auto scattered = [&](int rank, int index) { return distinct(root, (rank * count) + index); };
  const auto swapped = [&](int rank, int i) { return distinct(i / count, (rank * count) + (i % count)); };
  COLLECTIVE(ncclAllReduce, count, total, ncclInt, ncclSum);
  COLLECTIVE(ncclReduce, count, atRoot(total), ncclInt, ncclSum, root);
  COLLECTIVE(ncclReduceScatter, count, share, ncclInt, ncclSum);
  COLLECTIVE(ncclBroadcast, count, fromRoot, ncclInt, root);
  COLLECTIVE(ncclAllGather, count * team.size, gathered, ncclInt);
  COLLECTIVE(ncclGather, count * team.size, atRoot(gathered), ncclInt, root);
  COLLECTIVE(ncclScatter, count, scattered, ncclInt, root);
  COLLECTIVE(ncclAlltoAll, count * team.size, swapped, ncclInt);
  input.expect(distinct);

  harness::context() = "in place";
  team.inGroup([&](Rank& rank) {
    int* own = input[rank] + (rank.number * count);
    return ncclReduceScatter(input[rank], own, count, ncclInt, ncclSum, rank.comm, rank.stream);
  });
  team.inGroup([&](Rank& rank) {
    return ncclAllGather(input[rank] + (rank.number * count), input[rank], count, ncclInt, rank.comm,
                         rank.stream);
  });
  input.expect(total);
}

// For four ranks, with values whose results every type holds exactly.
template <typename T>
void checkOperators(Team& team, ncclDataType_t type) {
  constexpr int kCount = 2500;
  const double sign = static_cast<double>(static_cast<T>(-1)) < 0 ? -1 : 1;
  const auto value = [&](int rank, int index) { return std::array{1., 2., 4., sign}[(rank + index) % 4]; };
  const bool isInteger = std::is_integral_v<T>;
  const double sum = 7 + sign;
  const std::array expected{sum, 8 * sign, 4.0, sign, isInteger ? std::trunc(sum / 4) : sum / 4};
  for (int operation = 0; operation < ncclNumOps; ++operation) {
    harness::context() = harness::formatted("type %d, operator %d", type, operation);
    const Arrays<T> values(team, kCount, value);
    team.inGroup([&](Rank& rank) {
      return ncclAllReduce(values[rank], values[rank], kCount, type, static_cast<ncclRedOp_t>(operation),
                           rank.comm, rank.stream);
    });
    values.expect([&](int, int) { return expected[operation]; });
  }
}

__global__ void addOne(int* values) { ++values[threadIdx.x]; }

__global__ void waitForHost(const volatile int* flag) {
  while (*flag == 0) __nanosleep(1000);
}

ncclResult_t sumInPlace(int* values, int count, const Rank& rank) {
  return ncclAllReduce(values, values, count, ncclInt, ncclSum, rank.comm, rank.stream);
}

ncclResult_t awaitError(ncclComm_t comm, ncclResult_t meanwhile = ncclSuccess) {
  ncclResult_t state = meanwhile;
  for (; state == meanwhile; usleep(1000)) CHECK_NCCL(ncclCommGetAsyncError(comm, &state));
  return state;
}

void abortRank(Rank& rank) { CHECK_NCCL(ncclCommAbort(std::exchange(rank.comm, nullptr))); }

}  // namespace

TEST_CASE(collectives) {
  Team team;
  for (const int count : {0, 1, 37, team.size <= 4 ? 140'001 : 100}) checkCollectives(team, count);
}

TEST_CASE(operators) {
  Team team;
  checkOperators<std::int8_t>(team, ncclInt8);
  checkOperators<std::uint8_t>(team, ncclUint8);
  checkOperators<std::int32_t>(team, ncclInt32);
  checkOperators<std::uint32_t>(team, ncclUint32);
  checkOperators<std::int64_t>(team, ncclInt64);
  checkOperators<std::uint64_t>(team, ncclUint64);
  checkOperators<__half>(team, ncclFloat16);
  checkOperators<float>(team, ncclFloat32);
  checkOperators<double>(team, ncclFloat64);
  checkOperators<__nv_bfloat16>(team, ncclBfloat16);
  checkOperators<__nv_fp8_e4m3>(team, ncclFloat8e4m3);
  checkOperators<__nv_fp8_e5m2>(team, ncclFloat8e5m2);

  const Arrays<float> values(team, 5, distinct);
  const Arrays<float> factors(team, 1, [](int rank, int) { return rank + 2; });
  team.inGroup([&](Rank& rank) {
    const bool onHost = rank.number % 2 == 0;
    auto factor = static_cast<float>(rank.number + 2);
    ncclRedOp_t scaled{};
    CHECK_NCCL(ncclRedOpCreatePreMulSum(&scaled, onHost ? &factor : factors[rank], ncclFloat,
                                        onHost ? ncclScalarHostImmediate : ncclScalarDevice, rank.comm));
    CHECK_NCCL(ncclAllReduce(values[rank], values[rank], 5, ncclFloat, scaled, rank.comm, rank.stream));
    return ncclRedOpDestroy(scaled, rank.comm);
  });
  values.expect([&](int, int index) {
    return sumOver(team.size, [&](int rank) { return (rank + 2) * distinct(rank, index); });
  });
}

TEST_CASE(sendAndReceive) {
  constexpr int kCount = 200'000;
  Team team;
  const Arrays input(team, 2 * kCount, distinct);
  for (const int step : {0, 1}) {
    const Arrays output(team, 2 * kCount, untouched);
    const auto before = [&](int rank) { return (rank + team.size - step) % team.size; };
    team.inGroup([&](Rank& rank) {
      for (const int offset : {0, kCount}) {
        const int next = (rank.number + step) % team.size;
        CHECK_NCCL(
            ncclRecv(output[rank] + offset, kCount, ncclInt, before(rank.number), rank.comm, rank.stream));
        CHECK_NCCL(ncclSend(input[rank] + offset, kCount, ncclInt, next, rank.comm, rank.stream));
      }
      return ncclSuccess;
    });
    output.expect([&](int rank, int index) { return distinct(before(rank), index); });
  }
}

// The last rank's stream is held up, and the calls return all the same.
TEST_CASE(streamOrder) {
  Team team;
  int* flag = nullptr;
  CHECK_OK(cudaHostAlloc(&flag, sizeof(int), cudaHostAllocPortable));
  *flag = 0;
  const Arrays values(team, 8, [](int, int) { return 0; });
  const Arrays copies(team, 8, untouched);
  std::vector<cudaStream_t> others(team.ranks.size());
  team.each([&](Rank& rank) {
    CHECK_OK(cudaStreamCreateWithFlags(&others[rank.device], cudaStreamNonBlocking));
    if (rank.number == team.size - 1) waitForHost<<<1, 1, 0, rank.stream>>>(flag);
    addOne<<<1, 8, 0, rank.stream>>>(values[rank]);
  });
  team.inGroup([&](Rank& rank) {
    CHECK_NCCL(ncclBroadcast(copies[rank], copies[rank], 8, ncclInt, 0, rank.comm, others[rank.device]));
    return sumInPlace(values[rank], 8, rank);
  });
  usleep(50'000);
  team.each([&](Rank& rank) {
    addOne<<<1, 8, 0, rank.stream>>>(values[rank]);
    CHECK_EQ(cudaStreamQuery(others[rank.device]), cudaErrorNotReady);
  });
  *flag = 1;
  values.expect([&](int, int) { return team.size + 1; });
}

TEST_CASE(graphs) {
  Team team;
  const Arrays values(team, 8, [](int, int) { return 0; });
  std::vector<cudaGraphExec_t> graphs(team.ranks.size());
  team.each([&](Rank& rank) {
    CHECK_OK(cudaStreamBeginCapture(rank.stream, cudaStreamCaptureModeGlobal));
    addOne<<<1, 8, 0, rank.stream>>>(values[rank]);
  });
  for (int round = 0; round < 2; ++round)
    team.inGroup([&](Rank& rank) { return sumInPlace(values[rank], 8, rank); });
  team.each([&](Rank& rank) {
    cudaGraph_t graph = nullptr;
    CHECK_OK(cudaStreamEndCapture(rank.stream, &graph));
    CHECK_OK(cudaGraphInstantiate(&graphs[rank.device], graph));
    CHECK_OK(cudaGraphDestroy(graph));
  });
  values.expect([](int, int) { return 0; });
  int expected = 0;
  for (int replay = 0; replay < 3; ++replay) {
    // On another stream than the call that follows, which only the communicator orders.
    team.each([&](Rank& rank) { CHECK_OK(cudaGraphLaunch(graphs[rank.device], nullptr)); });
    team.inGroup([&](Rank& rank) { return sumInPlace(values[rank], 8, rank); });
    expected = (expected + 1) * team.size * team.size * team.size;
    values.expect([&](int, int) { return expected; });
  }
}

// Of four ranks, 0 and 2 form a communicator in reverse order, 1 is alone, and 3 has none.
TEST_CASE(split) {
  Team team;
  std::vector<ncclComm_t> parts(team.ranks.size());
  team.inGroup([&](Rank& rank) {
    const int colour = rank.number == 3 ? NCCL_SPLIT_NOCOLOR : rank.number % 2;
    return ncclCommSplit(rank.comm, colour, -rank.number, &parts[rank.device], nullptr);
  });
  const Arrays values(team, 3, distinct);
  team.inGroup([&](Rank& rank) {
    CHECK_EQ(parts[rank.device] == nullptr, rank.number == 3);
    return rank.number == 3 ? ncclSuccess
                            : ncclBcast(values[rank], 3, ncclInt, 0, parts[rank.device], rank.stream);
  });
  values.expect([](int rank, int index) { return distinct(rank == 0 ? 2 : rank, index); });
  for (ncclComm_t part : parts) CHECK_NCCL(ncclCommDestroy(part));
}

// Process 1 is killed while all reduce again and again. The others only wait for their streams.
TEST_CASE(deathWhileWaiting) {
  constexpr int kCount = 1 << 21;
  Team team;
  const Arrays values(team, kCount, untouched);
  const Rank& rank = team.ranks.front();
  for (int round = 0;; ++round) {
    CHECK_NCCL(sumInPlace(values[rank], kCount, rank));
    if (team.process == 1 && round == 2) {
      usleep(getpid() % 8 * 1000);
      raise(SIGKILL);
    }
    if (cudaStreamSynchronize(rank.stream) != cudaSuccess) break;
  }
  CHECK_EQ(awaitError(rank.comm), ncclRemoteError);
  CHECK_EQ(sumInPlace(values[rank], kCount, rank), ncclRemoteError);
}

// Each rank waits only for the next, and the last dies. All see the error, abort, and go on with their GPU.
TEST_CASE(deathAndRecovery) {
  Team team;
  const Arrays values(team, 8, distinct);
  Rank& rank = team.ranks.front();
  if (rank.number == team.size - 1) raise(SIGKILL);
  for (int call = 0; call < 2; ++call) {
    const ncclResult_t result = ncclRecv(values[rank], 8, ncclInt, rank.number + 1, rank.comm, rank.stream);
    CHECK(result == ncclSuccess || (call > 0 && result == ncclRemoteError));
  }
  CHECK_EQ(awaitError(rank.comm), ncclRemoteError);
  abortRank(rank);
  addOne<<<1, 8, 0, rank.stream>>>(values[rank]);
  values.expect([](int number, int index) { return distinct(number, index) + 1; });
}

TEST_CASE(abortEndsAWait) {
  Team team;
  const Arrays values(team, 8, distinct);
  Rank& first = team.ranks.front();
  CHECK_NCCL(ncclSend(values[first], 8, ncclInt, 1, first.comm, first.stream));
  usleep(50'000);
  CHECK_EQ(cudaStreamQuery(first.stream), cudaErrorNotReady);
  abortRank(first);
  values.expect(distinct);
}

TEST_CASE(mismatch) {
  Team team;
  const Arrays values(team, 8, distinct);
  team.inGroup([&](Rank& rank) { return sumInPlace(values[rank], rank.number == 0 ? 4 : 8, rank); });
  team.each([](Rank& rank) { CHECK_EQ(awaitError(rank.comm), ncclInvalidUsage); });
  team.each(abortRank);
  values.expect(distinct);
}

TEST_CASE(hostBuffer) {
  Team team;
  std::array<int, 8> onHost{};
  const Rank& rank = team.ranks.front();
  CHECK_NCCL(sumInPlace(onHost.data(), 8, rank));
  CHECK_EQ(cudaStreamSynchronize(rank.stream), cudaErrorIllegalAddress);
}

TEST_CASE(startWithoutBlocking) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclUniqueId id{};
  std::array<ncclComm_t, 2> comms{};
  CHECK_NCCL(ncclGetUniqueId(&id));
  CHECK_EQ(ncclCommInitRankConfig(comms.data(), 2, id, 0, &config), ncclInProgress);
  std::thread([&] {
    CHECK_OK(cudaSetDevice(1));
    CHECK_NCCL(ncclCommInitRank(&comms[1], 2, id, 1));
  }).join();
  CHECK_NCCL(awaitError(comms[0], ncclInProgress));
  for (ncclComm_t comm : comms) {
    CHECK_NCCL(ncclCommFinalize(comm));
    CHECK_NCCL(ncclCommDestroy(comm));
  }
  CHECK_NCCL(ncclGetUniqueId(&id));
  CHECK_EQ(ncclCommInitRankConfig(comms.data(), 2, id, 0, &config), ncclInProgress);
  CHECK_NCCL(ncclCommAbort(comms[0]));
}

TEST_CASE(badCalls) {
  Team team;
  const Arrays values(team, 8, distinct);
  const Rank& rank = team.ranks.front();
  int* data = values[rank];
  CHECK_EQ(ncclBcast(data, 8, ncclInt, 2, rank.comm, rank.stream), ncclInvalidArgument);
  CHECK(std::strstr(ncclGetLastError(rank.comm), "the root is 2") != nullptr);
  CHECK_EQ(ncclBcast(data, 8, ncclNumTypes, 0, rank.comm, rank.stream), ncclInvalidArgument);
  CHECK_EQ(ncclBcast(data, SIZE_MAX, ncclInt, 0, rank.comm, rank.stream), ncclInvalidArgument);
  CHECK_EQ(ncclBcast(data, 8, ncclInt, 0, nullptr, rank.stream), ncclInvalidArgument);
  CHECK_EQ(ncclBcast(data, 8, ncclInt, 0, rank.comm, team.ranks[1].stream), ncclUnhandledCudaError);
  CHECK_EQ(ncclAllReduce(data, data, 8, ncclInt, ncclNumOps, rank.comm, rank.stream), ncclInvalidArgument);
  CHECK_EQ(ncclSend(data, 8, ncclInt, 0, rank.comm, rank.stream), ncclInvalidUsage);
  CHECK_EQ(ncclGroupEnd(), ncclInvalidUsage);
  CHECK_EQ(ncclCommSuspend(rank.comm, NCCL_SUSPEND_MEM), ncclInvalidUsage);
  CHECK_NCCL(ncclGroupStart());
  CHECK_NCCL(sumInPlace(data, 8, rank));
  CHECK_EQ(ncclRecv(data, 8, ncclInt, -1, rank.comm, rank.stream), ncclInvalidArgument);
  CHECK_EQ(ncclGroupEnd(), ncclInvalidArgument);
  values.expect(distinct);

  std::array<ncclComm_t, 2> comms{};
  CHECK_EQ(ncclCommInitAll(comms.data(), 2, std::array{1, 1}.data()), ncclInvalidUsage);
  CHECK_EQ(ncclCommInitRank(comms.data(), 1, {}, 0), ncclInvalidArgument);
  // Both on one GPU; the same rank twice; two sizes.
  for (const auto [secondRank, secondSize] : {std::pair{1, 2}, {0, 2}, {1, 3}}) {
    ncclUniqueId id{};
    CHECK_NCCL(ncclGetUniqueId(&id));
    CHECK_NCCL(ncclGroupStart());
    CHECK_NCCL(ncclCommInitRank(comms.data(), 2, id, 0));
    CHECK_NCCL(ncclCommInitRank(&comms[1], secondSize, id, secondRank));
    CHECK_EQ(ncclGroupEnd(), ncclInvalidUsage);
    CHECK(comms[0] == nullptr && comms[1] == nullptr);
  }
}
