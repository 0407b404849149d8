// Sixteen host threads launch, copy, capture and free at once. Each keeps a host model of its own array.

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#define CHECK(call) ASSERT_EQ((call), cudaSuccess)

namespace {

constexpr int kThreads = 16;
constexpr int kSteps = 300;
constexpr unsigned kBlock = 64;
constexpr unsigned kBlocks = 8;
constexpr std::size_t kCount = std::size_t{kBlock} * kBlocks;
constexpr std::size_t kBytes = kCount * sizeof(unsigned);

// Reverses each block's values through shared memory, and adds `amount`.
constexpr const char* kPtx = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .entry mirror(.param .u64 values, .param .u32 amount) {
  .shared .align 4 .b8 row[256];
  .reg .b32 %r<8>;
  .reg .b64 %d<2>;
  ld.param.u64 %d0, [values];
  ld.param.u32 %r0, [amount];
  mov.u32 %r1, %tid.x;
  mov.u32 %r2, %ctaid.x;
  mad.lo.u32 %r3, %r2, 64, %r1;
  mad.wide.u32 %d1, %r3, 4, %d0;
  ld.global.u32 %r4, [%d1];
  mov.u32 %r5, row;
  mad.lo.u32 %r6, %r1, 4, %r5;
  st.shared.u32 [%r6], %r4;
  bar.sync 0;
  mad.lo.s32 %r6, %r1, -4, %r5;
  ld.shared.u32 %r7, [%r6+252];
  add.u32 %r7, %r7, %r0;
  st.global.u32 [%d1], %r7;
  ret;
})";

class Client {
 public:
  Client(unsigned seed, cudaKernel_t kernel, cudaStream_t common)
      : random_(seed), kernel_(kernel), common_(common) {}

  void run() {
    static constexpr std::array kMoves{&Client::launch,  &Client::launch,       &Client::replayCapture,
                                       &Client::compare, &Client::moveInPool,   &Client::moveInHeap,
                                       &Client::reload,  &Client::borrowCommon, &Client::replaceStream};
    CHECK(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    CHECK(cudaMalloc(&values_, kBytes));
    std::iota(model_.begin(), model_.end(), random_());
    CHECK(cudaMemcpyAsync(values_, model_.data(), kBytes, cudaMemcpyHostToDevice, stream_));
    for (int step = 0; step < kSteps && !testing::Test::HasFailure(); ++step)
      (this->*kMoves[random_() % kMoves.size()])();
    compare();
    CHECK(cudaFree(values_));
    CHECK(cudaStreamDestroy(stream_));
  }

 private:
  void enqueue(cudaKernel_t kernel, cudaStream_t stream, unsigned amount) {
    std::array<void*, 2> arguments{static_cast<void*>(&values_), &amount};
    CHECK(cudaLaunchKernel(kernel, kBlocks, kBlock, arguments.data(), 0, stream));
  }

  void advanceModel(unsigned amount) {
    for (auto row = model_.begin(); row != model_.end(); row += kBlock) std::reverse(row, row + kBlock);
    for (unsigned& value : model_) value += amount;
  }

  void launchOn(cudaKernel_t kernel, cudaStream_t stream) {
    const unsigned amount = random_();
    enqueue(kernel, stream, amount);
    advanceModel(amount);
  }

  void launch() { launchOn(kernel_, stream_); }

  void replayCapture() {
    const unsigned amount = random_();
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    CHECK(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
    for (int node = 0; node < 3; ++node) enqueue(kernel_, stream_, amount);
    CHECK(cudaStreamEndCapture(stream_, &graph));
    CHECK(cudaGraphInstantiate(&executable, graph, 0));
    CHECK(cudaGraphDestroy(graph));
    for (int replay = 0; replay < 2; ++replay) CHECK(cudaGraphLaunch(executable, stream_));
    CHECK(cudaGraphExecDestroy(executable));
    for (int node = 0; node < 6; ++node) advanceModel(amount);
  }

  void compare() {
    void* pinned = nullptr;
    bool called = false;
    CHECK(cudaMallocHost(&pinned, kBytes));
    CHECK(cudaMemcpyAsync(pinned, values_, kBytes, cudaMemcpyDeviceToHost, stream_));
    CHECK(cudaLaunchHostFunc(stream_, [](void* flag) { *static_cast<bool*>(flag) = true; }, &called));
    CHECK(cudaStreamSynchronize(stream_));
    EXPECT_TRUE(called);
    EXPECT_TRUE(std::equal(model_.begin(), model_.end(), static_cast<const unsigned*>(pinned)));
    CHECK(cudaFreeHost(pinned));
  }

  void moveInPool() {
    void* spare = nullptr;
    CHECK(cudaMallocAsync(&spare, kBytes, stream_));
    CHECK(cudaMemcpyAsync(spare, values_, kBytes, cudaMemcpyDeviceToDevice, stream_));
    CHECK(cudaMemsetAsync(values_, 0, kBytes, stream_));
    CHECK(cudaMemcpyAsync(values_, spare, kBytes, cudaMemcpyDeviceToDevice, stream_));
    CHECK(cudaFreeAsync(spare, stream_));
  }

  void moveInHeap() {
    void* fresh = nullptr;
    CHECK(cudaMalloc(&fresh, kBytes << (random_() % 12)));
    CHECK(cudaMemcpyAsync(fresh, values_, kBytes, cudaMemcpyDeviceToDevice, stream_));
    CHECK(cudaFree(std::exchange(values_, fresh)));
  }

  void reload() {
    cudaLibrary_t library = nullptr;
    cudaKernel_t kernel = nullptr;
    CHECK(cudaLibraryLoadData(&library, kPtx, nullptr, nullptr, 0, nullptr, nullptr, 0));
    CHECK(cudaLibraryGetKernel(&kernel, library, "mirror"));
    launchOn(kernel, stream_);
    CHECK(cudaStreamSynchronize(stream_));
    CHECK(cudaLibraryUnload(library));
  }

  static void order(cudaStream_t first, cudaStream_t second) {
    cudaEvent_t event = nullptr;
    CHECK(cudaEventCreate(&event));
    CHECK(cudaEventRecord(event, first));
    CHECK(cudaStreamWaitEvent(second, event));
    CHECK(cudaEventDestroy(event));
  }

  void borrowCommon() {
    order(stream_, common_);
    launchOn(kernel_, common_);
    order(common_, stream_);
  }

  void replaceStream() {
    cudaStream_t fresh = nullptr;
    CHECK(cudaStreamCreateWithFlags(&fresh, cudaStreamNonBlocking));
    order(stream_, fresh);
    CHECK(cudaStreamDestroy(std::exchange(stream_, fresh)));
  }

  std::minstd_rand random_;
  cudaKernel_t kernel_;
  cudaStream_t common_;
  cudaStream_t stream_ = nullptr;
  void* values_ = nullptr;
  std::vector<unsigned> model_ = std::vector<unsigned>(kCount);
};

TEST(ThreadMix, EachThreadGetsItsOwnResults) {
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  cudaStream_t common = nullptr;
  CHECK(cudaLibraryLoadData(&library, kPtx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  CHECK(cudaLibraryGetKernel(&kernel, library, "mirror"));
  CHECK(cudaStreamCreateWithFlags(&common, cudaStreamNonBlocking));
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (unsigned seed = 1; seed <= kThreads; ++seed)
      threads.emplace_back([=] { Client(seed, kernel, common).run(); });
  }
  CHECK(cudaDeviceSynchronize());
}

}  // namespace
