// nvcc: -gencode arch=compute_75,code=compute_75 -gencode arch=compute_90,code=compute_90
// Programmatic dependent launch: in a stream, through an event and in a graph.
// CUDA allows the overlap and does not promise it, so on a GPU these cases rely on what it does in practice.
#include "api_support.cuh"

namespace {

struct Shared {
  int hostSaysGo;
  int secondStarted;
  int produced;
  int seenBeforeWait;
  int seenAfterWait;
  int secondEnded;
};

__global__ void producer(volatile Shared* shared) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
  while (shared->hostSaysGo == 0) {
  }
  shared->produced = 1;
}

__global__ void consumer(volatile Shared* shared, [[maybe_unused]] bool waits) {
  shared->seenBeforeWait = shared->produced;
  __threadfence_system();
  shared->secondStarted = 1;
#if __CUDA_ARCH__ >= 900
  if (waits) cudaGridDependencySynchronize();
#endif
  shared->seenAfterWait = shared->produced;
  __threadfence_system();
  shared->secondEnded = 1;
}

enum class Link { None, Attribute, Event };

void launchPair(cudaStream_t stream, volatile Shared* shared, Link link, bool waits) {
  cudaLaunchAttribute attribute{};
  const cudaLaunchConfig_t plain{1, 1, 0, stream};
  const cudaLaunchConfig_t special{1, 1, 0, stream, &attribute, 1};
  if (link != Link::Event) {
    attribute = {.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                 .val = {.programmaticStreamSerializationAllowed = 1}};
    CHECK_OK(cudaLaunchKernelEx(&plain, producer, shared));
    CHECK_OK(cudaLaunchKernelEx(link == Link::Attribute ? &special : &plain, consumer, shared, waits));
    return;
  }
  cudaStream_t other = newStream();
  cudaEvent_t event = newEvent(cudaEventDisableTiming);
  attribute = {.id = cudaLaunchAttributeProgrammaticEvent, .val = {.programmaticEvent = {event}}};
  CHECK_OK(cudaLaunchKernelEx(&special, producer, shared));
  CHECK_OK(cudaStreamWaitEvent(other, event));
  consumer<<<1, 1, 0, other>>>(shared, waits);
  CHECK_OK(cudaEventRecord(event, other));
  CHECK_OK(cudaStreamWaitEvent(stream, event));
}

void check(Link link, bool waits, bool inGraph) {
  cudaFuncAttributes attributes{};
  CHECK_OK(cudaFuncGetAttributes(&attributes, consumer));  // loads it, which could wait for the producer
  const bool overlaps = link != Link::None && attributes.ptxVersion >= 90;
  auto* shared = reinterpret_cast<volatile Shared*>(pinnedInts(sizeof(Shared) / sizeof(int)));
  cudaStream_t stream = newStream();
  if (inGraph) CHECK_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launchPair(stream, shared, link, waits);
  if (inGraph) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    CHECK_OK(cudaStreamEndCapture(stream, &graph));
    CHECK_OK(cudaGraphInstantiate(&executable, graph));
    CHECK_OK(cudaGraphLaunch(executable, stream));
  }
  while (overlaps && (waits ? shared->secondStarted : shared->secondEnded) == 0) usleep(100);
  usleep(20000);
  CHECK_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
  shared->hostSaysGo = 1;
  CHECK_OK(cudaStreamSynchronize(stream));
  CHECK(shared->seenBeforeWait == (overlaps ? 0 : 1));
  CHECK(shared->seenAfterWait == (overlaps && !waits ? 0 : 1));
}

void checkInStreamAndGraph(Link link, bool waits) {
  check(link, waits, false);
  check(link, waits, true);
}

}  // namespace

TEST_CASE(theDependentStartsEarlyAndItsWaitSeesTheResult) { checkInStreamAndGraph(Link::Attribute, true); }

TEST_CASE(withoutTheAttributeThereIsNoOverlap) { checkInStreamAndGraph(Link::None, true); }

TEST_CASE(aMissingWaitReadsStaleData) { checkInStreamAndGraph(Link::Attribute, false); }

TEST_CASE(aProgrammaticEventOverlapsTwoStreams) { checkInStreamAndGraph(Link::Event, true); }
