// The last steps of a small inference service. For each request it selects the scores above a threshold, sums
// them, and keeps the best few. walk.sh takes it from an old machine to a new one.
//
//   pipeline before   The host reads how many scores were selected, in order to size the sum.
//   pipeline after    The count stays on the device, and all is one graph that ends in a batch of copies.
#include <nvtx3/nvToolsExt.h>

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_select.cuh>
#include <cub/device/device_topk.cuh>
#include <cuda/argument>
#include <cuda/stream>
#include <string_view>

#include "../cccl/common.cuh"

constexpr int kRequests = 4;
constexpr int kScores = 10'007;  // a prime, so that the scores below are all different
constexpr int kKept = 3;
constexpr std::size_t kScratchBytes = 1 << 20;

struct Answer {
  int count;
  int total;
  int best[kKept];
};

struct Buffers {
  int scores[kRequests][kScores];
  int selected[kScores];
  int unsorted[kKept];
  Answer answers[kRequests];
};

struct IsLikely {
  __host__ __device__ bool operator()(int score) const { return score >= kScores / 2; }
};

__global__ void sortBest(const int* unsorted, int* sorted) {
  int rank = 0;
  for (int other = 0; other < kKept; ++other) rank += unsorted[other] > unsorted[threadIdx.x] ? 1 : 0;
  sorted[rank] = unsorted[threadIdx.x];
}

class Pipeline {
 public:
  Pipeline() {
    check(cudaStreamCreate(&stream_));
    check(cudaMallocHost(&host_, sizeof(Buffers)));
    check(cudaMalloc(&device_, sizeof(Buffers)));
    check(cudaMalloc(&scratch_, kScratchBytes));
    for (int request = 0; request < kRequests; ++request) {
      for (int at = 0; at < kScores; ++at) host_->scores[request][at] = (at * 37 % kScores) + (100 * request);
    }
    check(cudaMemcpyAsync(device_->scores, host_->scores, sizeof host_->scores, cudaMemcpyDefault, stream_));
  }

  ~Pipeline() {
    check(cudaFree(scratch_));
    check(cudaFree(device_));
    check(cudaFreeHost(host_));
    check(cudaStreamDestroy(stream_));
  }
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  void runWithRoundTrips() {
    for (int request = 0; request < kRequests; ++request) {
      Answer& to = host_->answers[request];
      const Answer& from = device_->answers[request];
      select(request);
      check(cudaMemcpyAsync(&to.count, &from.count, sizeof to.count, cudaMemcpyDefault, stream_));
      check(cudaStreamSynchronize(stream_));
      sum(request, to.count);
      keepBest(request);
      check(cudaMemcpyAsync(&to.total, &from.total, sizeof to.total, cudaMemcpyDefault, stream_));
      check(cudaMemcpyAsync(to.best, from.best, sizeof to.best, cudaMemcpyDefault, stream_));
    }
  }

  void runAsGraph() {
    std::vector<void*> to;
    std::vector<const void*> from;
    std::vector<std::size_t> sizes;
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
    for (int request = 0; request < kRequests; ++request) {
      Answer& answer = device_->answers[request];
      select(request);
      sum(request, cuda::args::deferred{&answer.count});
      keepBest(request);
      to.insert(to.end(), {&host_->answers[request].total, host_->answers[request].best});
      from.insert(from.end(), {&answer.total, answer.best});
      sizes.insert(sizes.end(), {sizeof answer.total, sizeof answer.best});
    }
    cudaMemcpyAttributes inStreamOrder{};
    inStreamOrder.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    std::size_t first = 0;
    check(cudaMemcpyBatchAsync(to.data(), from.data(), sizes.data(), sizes.size(), &inStreamOrder, &first, 1,
                               stream_));
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    check(cudaStreamEndCapture(stream_, &graph));
    check(cudaGraphInstantiate(&executable, graph));
    check(cudaGraphLaunch(executable, stream_));
    check(cudaGraphExecDestroy(executable));
    check(cudaGraphDestroy(graph));
  }

  void printAnswers() {
    check(cudaStreamSynchronize(stream_));
    for (const Answer& answer : host_->answers)
      std::printf("total %d, best %d %d %d\n", answer.total, answer.best[0], answer.best[1], answer.best[2]);
  }

 private:
  void select(int request) {
    std::size_t bytes = kScratchBytes;
    const int* scores = device_->scores[request];
    int* selected = device_->selected;
    check(cub::DeviceSelect::If(scratch_, bytes, scores, selected, &device_->answers[request].count, kScores,
                                IsLikely{}, stream_));
  }

  template <typename Count>
  void sum(int request, Count count) {
    std::size_t bytes = kScratchBytes;
    const int* selected = device_->selected;
    check(
        cub::DeviceReduce::Sum(scratch_, bytes, selected, &device_->answers[request].total, count, stream_));
  }

  void keepBest(int request) {
    namespace execution = cuda::execution;
    const cuda::std::execution::env anyOrder{
        cuda::stream_ref{stream_},
        execution::require(execution::determinism::not_guaranteed, execution::output_ordering::unsorted)};
    std::size_t bytes = kScratchBytes;
    const int* scores = device_->scores[request];
    int* unsorted = device_->unsorted;
    check(cub::DeviceTopK::MaxKeys(scratch_, bytes, scores, unsorted, kScores, kKept, anyOrder));
    sortBest<<<1, kKept, 0, stream_>>>(unsorted, device_->answers[request].best);
    check(cudaGetLastError());
  }

  cudaStream_t stream_ = nullptr;
  Buffers* host_ = nullptr;
  Buffers* device_ = nullptr;
  void* scratch_ = nullptr;
};

int main(int argc, char** argv) {
  const std::string_view form = argc == 2 ? argv[1] : "";
  if (form != "before" && form != "after") {
    std::fputs("usage: pipeline before|after\n", stderr);
    return EXIT_FAILURE;
  }
  Pipeline pipeline;
  nvtxRangePushA("requests");
  form == "before" ? pipeline.runWithRoundTrips() : pipeline.runAsGraph();
  pipeline.printAnswers();
  nvtxRangePop();
}
