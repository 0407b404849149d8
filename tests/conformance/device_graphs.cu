// Graphs that kernels launch, by the programming guide's section on device graph launch.
#include "graph_support.cuh"

namespace {

constexpr unsigned long long kFromDevice = cudaGraphInstantiateFlagDeviceLaunch;

__global__ void launchGraph(cudaGraphExec_t graph, cudaStream_t mode, int* status) {
  const cudaError_t error = cudaGraphLaunch(graph != nullptr ? graph : cudaGetCurrentGraphExec(), mode);
  if (status != nullptr) *status = error;
}

__global__ void repeat(int* count, int limit) {
  if (++*count < limit) cudaGraphLaunch(cudaGetCurrentGraphExec(), cudaStreamGraphTailLaunch);
}

__global__ void giveCurrentGraph(cudaGraphExec_t* out) { out[threadIdx.x] = cudaGetCurrentGraphExec(); }

// Graphs of kernels that follow one another.
struct Bench {
  cudaStream_t stream = newStream();
  DeviceArray<int> digits{1};
  int* status = pinnedInts(1);

  void append(int digit) const { appendDigit<<<1, 1, 0, stream>>>(digits.get(), digit); }
  void launch(cudaGraphExec_t graph, cudaStream_t mode, int* result = nullptr) const {
    launchGraph<<<1, 1, 0, stream>>>(graph, mode, result);
  }
  void upload(cudaGraphExec_t graph) const {
    CHECK_OK(cudaGraphUpload(graph, stream));
    CHECK_OK(cudaStreamSynchronize(stream));
  }

  template <typename Work>
  cudaGraphExec_t deviceGraph(const Work& work) const {
    cudaGraphExec_t graph = instantiate(captured(stream, work), kFromDevice);
    upload(graph);
    return graph;
  }
  cudaGraphExec_t appending(int digit) const {
    return deviceGraph([&] { append(digit); });
  }

  template <typename Work>
  int run(const Work& work) const {
    return replay(instantiate(captured(stream, work)), digits.get());
  }
  int statusOf(cudaGraphExec_t graph, cudaStream_t mode) const {
    run([&] { launch(graph, mode, status); });
    return *status;
  }
};

}  // namespace

TEST_CASE(tailsFollowTheWholeGraphAndTheirOwnTailsComeFirst) {
  const Bench b;
  cudaGraphExec_t third = b.appending(3);
  cudaGraphExec_t fourth = b.appending(4);
  cudaGraphExec_t second = b.deviceGraph([&] {
    b.launch(third, cudaStreamGraphTailLaunch);
    b.append(2);
  });
  const auto work = [&] {
    b.launch(second, cudaStreamGraphTailLaunch);
    b.launch(fourth, cudaStreamGraphTailLaunch);
    b.append(1);
  };
  for (int run = 0; run < 2; ++run) CHECK_EQ(b.run(work), 1234);
}

TEST_CASE(tailsWaitForChildrenButNotForSiblings) {
  const Bench b;
  int* flag = pinnedInts(1);
  cudaGraphExec_t child = b.deviceGraph([&] {
    for (int digit = 1; digit <= 3; ++digit) b.append(digit);
  });
  cudaGraphExec_t sibling = b.deviceGraph([&] {
    waitUntilSet<<<1, 1, 0, b.stream>>>(flag);
    b.append(5);
  });
  cudaGraphExec_t tail = b.deviceGraph([&] {
    b.append(4);
    add<<<1, 1, 0, b.stream>>>(flag, 1);
  });
  const auto work = [&] {
    b.launch(tail, cudaStreamGraphTailLaunch);
    b.launch(child, cudaStreamGraphFireAndForget);
    b.launch(sibling, cudaStreamGraphFireAndForgetAsSibling);
  };
  CHECK_EQ(b.run(work), 12345);
}

TEST_CASE(graphRelaunchesItselfAfterTheHostDestroysIt) {
  constexpr int kRuns = 5000;
  const Bench b;
  cudaGraphExec_t graph = instantiate(
      captured(b.stream, [&] { repeat<<<1, 1, 0, b.stream>>>(b.digits.get(), kRuns); }), kFromDevice);
  CHECK_OK(cudaGraphLaunch(graph, nullptr));
  CHECK_OK(cudaGraphExecDestroy(graph));
  CHECK_EQ(readInt(b.digits.get()), kRuns);
}

TEST_CASE(onlyDeviceGraphsAreCurrent) {
  using Graphs = std::vector<cudaGraphExec_t>;
  const Bench b;
  const DeviceArray<cudaGraphExec_t> out(40);
  const auto work = [&] { giveCurrentGraph<<<1, out.size(), 0, b.stream>>>(out.get()); };
  cudaGraphExec_t graph = b.deviceGraph(work);
  CHECK_EQ(b.statusOf(graph, cudaStreamGraphFireAndForget), int{cudaSuccess});
  CHECK_EQ(out.toHost(), Graphs(out.size(), graph));
  b.run(work);
  CHECK_EQ(out.toHost(), Graphs(out.size()));
}

TEST_CASE(anUpdateNeedsAnUpload) {
  const Bench b;
  cudaGraphExec_t graph = b.appending(1);
  cudaGraphExec_t other = b.appending(3);
  const auto work = [&] { b.launch(graph, cudaStreamGraphFireAndForget); };
  cudaGraphExecUpdateResultInfo info{};
  CHECK_OK(cudaGraphExecUpdate(graph, captured(b.stream, [&] { b.launch(other, cudaStreamGraphTailLaunch); }),
                               &info));
  CHECK_EQ(b.run(work), 1);
  b.upload(graph);
  CHECK_EQ(b.run(work), 3);

  cudaGraphExec_t plain = instantiate(captured(b.stream, [&] { b.append(1); }));
  CHECK_EQ(cudaGraphExecUpdate(plain, captured(b.stream, work), &info), cudaErrorGraphExecUpdateFailure);
}

TEST_CASE(refusedLaunches) {
  const Bench b;
  cudaGraph_t source = captured(b.stream, [&] { b.append(1); });
  CHECK(b.statusOf(instantiate(source), cudaStreamGraphTailLaunch) != cudaSuccess);
  CHECK(b.statusOf(instantiate(source, kFromDevice), cudaStreamGraphTailLaunch) != cudaSuccess);
  CHECK(b.statusOf(b.appending(1), nullptr) != cudaSuccess);

  cudaGraphExec_t running = b.deviceGraph([&] { b.launch(nullptr, cudaStreamGraphFireAndForget, b.status); });
  replay(running, b.digits.get());
  CHECK_EQ(*b.status, int{cudaErrorInvalidValue});
}

TEST_CASE(aRunFiresAtMost120Graphs) {
  const Bench b;
  std::vector<cudaGraphExec_t> graphs(121);
  for (cudaGraphExec_t& graph : graphs)
    graph = b.deviceGraph([&] { add<<<1, 1, 0, b.stream>>>(b.digits.get(), 1); });
  const auto work = [&] {
    for (cudaGraphExec_t graph : graphs) b.launch(graph, cudaStreamGraphFireAndForget, b.status);
  };
  CHECK_EQ(b.run(work), 120);
  CHECK(*b.status != cudaSuccess);
}
