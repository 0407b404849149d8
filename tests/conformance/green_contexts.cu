// nvcc: -lcuda
// Green and execution contexts, their resources, and locality domains, on whatever GPU there is.
#include <algorithm>
#include <set>

#include "api_support.cuh"

__device__ int smId() {
  int id = 0;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}

__global__ void noteSm(int* sms) { sms[blockIdx.x] = smId(); }
__global__ void copyOnceSet(int* to, const volatile int* from) {
  while (*from == 0) {
  }
  *to = *from;
}
__global__ void storeWord(int* to, int value) { *to = value; }

namespace {

constexpr int kBlocks = 2048;
constexpr CUresult kBadConfiguration = CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
using SmIds = std::set<int>;

CUdevResource wholeGpu() {
  CHECK_OK(cudaSetDevice(0));
  CUdevResource whole{};
  CHECK_OK(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
  return whole;
}

CUgreenCtx makeGreen(std::vector<CUdevResource> resources) {
  CUdevResourceDesc descriptor = nullptr;
  CHECK_OK(cuDevResourceGenerateDesc(&descriptor, resources.data(), resources.size()));
  CUgreenCtx green = nullptr;
  CHECK_OK(cuGreenCtxCreate(&green, descriptor, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  return green;
}

cudaStream_t streamOf(CUgreenCtx green) {
  CUstream stream = nullptr;
  CHECK_OK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
  return stream;
}

std::vector<CUdevResource> evenGroups(unsigned count, unsigned sms) {
  const CUdevResource whole = wholeGpu();
  std::vector<CUdevResource> groups(count);
  CHECK_OK(cuDevSmResourceSplitByCount(groups.data(), &count, &whole, nullptr, 0, sms));
  CHECK_EQ(groups.size(), count);
  return groups;
}

template <typename Launch>
SmIds smsUsedBy(const Launch& launch) {
  const DeviceArray<int> sms(kBlocks);
  launch(sms.get());
  CHECK_OK(cudaGetLastError());
  CHECK_OK(cudaDeviceSynchronize());
  const std::vector<int> all = sms.toHost();
  return {all.begin(), all.end()};
}

SmIds smsOf(cudaStream_t stream) {
  return smsUsedBy([&](int* sms) { noteSm<<<kBlocks, 1024, 0, stream>>>(sms); });
}

SmIds joined(SmIds a, const SmIds& b) {
  a.insert(b.begin(), b.end());
  return a;
}

}  // namespace

TEST_CASE(anEvenSplitRoundsUpAndLeavesARemainder) {
  const CUdevResource whole = wholeGpu();
  int smCount = 0;
  CHECK_OK(cuDeviceGetAttribute(&smCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
  CHECK_EQ(whole.sm.smCount, static_cast<unsigned>(smCount));
  const unsigned size = whole.sm.minSmPartitionSize + whole.sm.smCoscheduledAlignment;
  unsigned count = 0;
  CHECK_OK(cuDevSmResourceSplitByCount(nullptr, &count, &whole, nullptr, 0, size - 1));
  CHECK(count >= 2 && count <= whole.sm.smCount / size);

  CUdevResource groups[2];
  CUdevResource rest{};
  count = 2;
  CHECK_OK(cuDevSmResourceSplitByCount(groups, &count, &whole, &rest, 0, size - 1));
  CHECK(count == 2 && groups[0].sm.smCount == size && groups[1].sm.smCount == size);
  CHECK_EQ(rest.sm.smCount, whole.sm.smCount - (2 * size));
  CHECK(cuDevSmResourceSplitByCount(nullptr, &count, &whole, nullptr, 0, smCount + 1) != CUDA_SUCCESS);
  CHECK(cuDevSmResourceSplitByCount(nullptr, &count, &groups[0], nullptr, 0, 2) != CUDA_SUCCESS);

  count = 1;
  CHECK_OK(cuDevSmResourceSplitByCount(groups, &count, &whole, nullptr,
                                       CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING, 2));
  CHECK_EQ(groups[0].sm.smCount, 2U);
}

TEST_CASE(kernelsStayOnTheirContextsSms) {
  const auto groups = evenGroups(3, 8);
  const SmIds first = smsOf(streamOf(makeGreen({groups[0]})));
  const SmIds others = smsOf(streamOf(makeGreen({groups[1], groups[2]})));
  CHECK(first.size() == 8 && others.size() == 16 && joined(first, others).size() == 24);
  CHECK_EQ(smsOf(nullptr).size(), wholeGpu().sm.smCount);
}

TEST_CASE(aGreenContextCanBeSplitAgain) {
  CUgreenCtx outer = makeGreen(evenGroups(1, 16));
  CUdevResource own{};
  CHECK_OK(cuGreenCtxGetDevResource(outer, &own, CU_DEV_RESOURCE_TYPE_SM));
  CUdevResource halves[2];
  unsigned count = 2;
  CHECK_OK(cuDevSmResourceSplitByCount(halves, &count, &own, nullptr, 0, 8));
  CHECK(joined(smsOf(streamOf(makeGreen({halves[0]}))), smsOf(streamOf(makeGreen({halves[1]})))) ==
        smsOf(streamOf(outer)));
}

TEST_CASE(aDescriptorTakesTheResultsOfOneSplit) {
  CUdevResource mixed[] = {evenGroups(2, 8)[0], evenGroups(2, 8)[1]};
  CUdevResourceDesc descriptor = nullptr;
  CHECK_EQ(cuDevResourceGenerateDesc(&descriptor, mixed, 2), kBadConfiguration);
  mixed[0].type = CU_DEV_RESOURCE_TYPE_INVALID;
  CHECK_EQ(cuDevResourceGenerateDesc(&descriptor, mixed, 1), CUDA_ERROR_INVALID_RESOURCE_TYPE);
}

TEST_CASE(aCurrentGreenContextActsAsThePrimaryOneOnFewerSms) {
  CUgreenCtx green = makeGreen(evenGroups(1, 8));
  const SmIds own = smsOf(streamOf(green));
  CUcontext primary = nullptr;
  CUcontext converted = nullptr;
  CHECK_OK(cuCtxGetCurrent(&primary));
  CHECK_OK(cuCtxFromGreenCtx(&converted, green));
  CHECK_EQ(cuCtxPushCurrent(reinterpret_cast<CUcontext>(green)), CUDA_ERROR_INVALID_CONTEXT);
  CHECK_OK(cuCtxPushCurrent(converted));
  CHECK(smsOf(nullptr) == own && smsOf(cudaStreamPerThread) == own);
  cudaStream_t stream = newStream();
  const DeviceArray<int> kept(counting(4));
  unsigned long long current = 0;
  unsigned long long named = 1;
  CHECK_OK(cuGreenCtxGetId(nullptr, &current));
  CHECK_OK(cuGreenCtxGetId(green, &named));
  CHECK_EQ(current, named);
  CHECK_OK(cuCtxPopCurrent(nullptr));

  CUcontext context = nullptr;
  CUgreenCtx found = nullptr;
  CHECK_OK(cuStreamGetCtx_v2(stream, &context, &found));
  CHECK(context == primary && found == green && smsOf(stream) == own);
  CHECK_OK(cuStreamGetGreenCtx(nullptr, &found));
  CHECK(found == nullptr);
  CHECK_OK(cuGreenCtxDestroy(green));
  CHECK_EQ(kept.toHost(), counting(4));
}

TEST_CASE(aCapturedKernelKeepsItsSms) {
  const auto groups = evenGroups(2, 8);
  cudaStream_t stream = streamOf(makeGreen({groups[0]}));
  const SmIds own = smsOf(stream);
  CHECK(own == smsUsedBy([&](int* sms) {
          cudaGraph_t graph = nullptr;
          cudaGraphExec_t executable = nullptr;
          CHECK_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
          noteSm<<<kBlocks, 1024, 0, stream>>>(sms);
          CHECK_OK(cudaStreamEndCapture(stream, &graph));
          CHECK_OK(cudaGraphInstantiate(&executable, graph));
          CHECK_OK(cudaGraphLaunch(executable, streamOf(makeGreen({groups[1]}))));
        }));
}

TEST_CASE(aCooperativeGridMustFitItsContext) {
  cudaStream_t stream = streamOf(makeGreen(evenGroups(1, 8)));
  int perSm = 0;
  CHECK_OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&perSm, noteSm, 256, 0));
  const DeviceArray<int> sms(kBlocks);
  int* pointer = sms.get();
  void* arguments[] = {&pointer};
  CHECK_OK(cudaLaunchCooperativeKernel(noteSm, 8 * perSm, 256, arguments, 0, stream));
  CHECK_EQ(cudaLaunchCooperativeKernel(noteSm, 12 * perSm, 256, arguments, 0, stream),
           cudaErrorCooperativeLaunchTooLarge);
}

TEST_CASE(contextWideEventsCoverTheRightStreams) {
  const auto groups = evenGroups(2, 8);
  CUgreenCtx waiting = makeGreen({groups[0]});
  CUgreenCtx other = makeGreen({groups[1]});
  int* words = pinnedInts(4);
  storeWord<<<1, 1>>>(words + 3, 0);  // loading a kernel later could wait for the one that spins
  CHECK_OK(cudaDeviceSynchronize());
  copyOnceSet<<<1, 1, 0, streamOf(waiting)>>>(words + 1, words);
  cudaEvent_t ofWaiting = newEvent();
  cudaEvent_t ofOther = newEvent();
  cudaEvent_t ofPrimary = newEvent();
  CUcontext primary = nullptr;
  CHECK_OK(cuCtxGetCurrent(&primary));
  CHECK_OK(cuGreenCtxRecordEvent(other, ofOther));
  CHECK_OK(cuGreenCtxRecordEvent(waiting, ofWaiting));
  CHECK_OK(cuCtxRecordEvent(primary, ofPrimary));
  CHECK_OK(cudaEventSynchronize(ofOther));
  CHECK(cudaEventQuery(ofWaiting) == cudaErrorNotReady && cudaEventQuery(ofPrimary) == cudaErrorNotReady);

  CHECK_OK(cuGreenCtxWaitEvent(other, ofWaiting));
  cudaStream_t held = streamOf(other);
  storeWord<<<1, 1, 0, held>>>(words + 2, 5);
  cudaStream_t free = newStream();
  storeWord<<<1, 1, 0, free>>>(words + 3, 6);
  CHECK_OK(cudaStreamSynchronize(free));
  CHECK_EQ(cudaStreamQuery(held), cudaErrorNotReady);
  *static_cast<volatile int*>(words) = 4;
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EQ(std::vector(words, words + 4), std::vector({4, 4, 5, 6}));
}

TEST_CASE(aContextWideEventEndsACapture) {
  const auto groups = evenGroups(2, 8);
  CUgreenCtx green = makeGreen({groups[0]});
  CUgreenCtx other = makeGreen({groups[1]});
  cudaStream_t stream = streamOf(green);
  cudaEvent_t event = newEvent();
  CHECK_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  CHECK_OK(cuGreenCtxRecordEvent(other, event));
  CHECK_EQ(cuGreenCtxRecordEvent(green, event), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  cudaGraph_t graph = nullptr;
  CHECK_EQ(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
}

TEST_CASE(aGreenContextRetainsThePrimaryOne) {
  CHECK_OK(cuInit(0));
  CUdevResource whole{};
  CHECK_OK(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
  CUgreenCtx green = makeGreen({whole});
  CUstream stream = nullptr;
  CHECK_EQ(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_DEFAULT, 0), CUDA_ERROR_INVALID_VALUE);
  unsigned flags = 0;
  int active = 0;
  CHECK_OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
  CHECK_EQ(active, 1);
  CHECK_OK(cuGreenCtxDestroy(green));
  CHECK_OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
  CHECK_EQ(active, 0);
}

#if CUDART_VERSION >= 13010

namespace {

using Group = CU_DEV_SM_RESOURCE_GROUP_PARAMS;

struct Split {
  explicit Split(std::vector<Group> groups, bool isDryRun = false)
      : asked(std::move(groups)), results(asked.size()) {
    const CUdevResource whole = wholeGpu();
    status = cuDevSmResourceSplit(isDryRun ? nullptr : results.data(), asked.size(), &whole, &rest, 0,
                                  asked.data());
  }

  std::vector<Group> asked;
  std::vector<CUdevResource> results;
  CUdevResource rest{};
  CUresult status;
};

}  // namespace

TEST_CASE(anExplicitSplitDiscoversAndNeverRounds) {
  const unsigned total = wholeGpu().sm.smCount;
  const Split split({{10, 2}, {0, 2, 0, CU_DEV_SM_RESOURCE_GROUP_BACKFILL}});
  CHECK_OK(split.status);
  CHECK(split.results[0].sm.smCount == 10 && split.results[0].sm.smCoscheduledAlignment == 2);
  CHECK(split.asked[1].smCount == total - 10 && split.results[1].sm.smCount == total - 10);
  CHECK_EQ(split.rest.type, CU_DEV_RESOURCE_TYPE_INVALID);
  CHECK_EQ(Split({{10, 2}}).rest.sm.smCount, total - 10);

  const Split dry({{0, 2}, {0, 2}}, true);
  CHECK_OK(dry.status);
  CHECK(dry.asked[0].smCount == total && dry.asked[1].smCount == 0);
  CHECK_EQ(Split({{0, 2}, {0, 2}}).status, kBadConfiguration);
  CHECK_EQ(Split({{8, 2}}, true).status, kBadConfiguration);
  CHECK_EQ(Split({{total, 2}, {2, 2}}).status, kBadConfiguration);
  for (const Group bad : {Group{9, 2}, Group{total + 2, 2}, Group{68, 34}, Group{8, 2, 0, 1U << 20}})
    CHECK(Split({bad}).status != CUDA_SUCCESS);
}

TEST_CASE(backfillLiftsTheAlignment) {
  if (wholeGpu().sm.smCoscheduledAlignment != 8) return;
  CHECK(Split({{12, 8}}).status != CUDA_SUCCESS);
  CHECK_EQ(Split({{12, 8, 0, CU_DEV_SM_RESOURCE_GROUP_BACKFILL}}).results[0].sm.smCount, 12U);
  CHECK_EQ(Split({{4, 8, 0, CU_DEV_SM_RESOURCE_GROUP_BACKFILL}}).status, kBadConfiguration);
  const Split discovered({{0, 8}});
  CHECK(discovered.asked[0].smCount >= 8 && discovered.asked[0].smCount % 8 == 0);

  Split unlike({{8, 8}, {4, 4}});
  CUdevResourceDesc descriptor = nullptr;
  CHECK_EQ(cuDevResourceGenerateDesc(&descriptor, unlike.results.data(), 2), kBadConfiguration);
  cudaLaunchConfig_t config{.gridDim = 8, .blockDim = 32, .stream = streamOf(makeGreen({unlike.results[1]}))};
  int blocks = 0;
  CHECK_OK(cudaOccupancyMaxPotentialClusterSize(&blocks, noteSm, &config));
  CHECK_EQ(blocks, 4);
}

TEST_CASE(executionContexts) {
  cudaDevResource whole{};
  cudaDevResource parts[2];
  CHECK_OK(cudaDeviceGetDevResource(0, &whole, cudaDevResourceTypeSm));
  cudaDevSmResourceGroupParams group{.smCount = 16};
  CHECK_OK(cudaDevSmResourceSplit(parts, 1, &whole, nullptr, 0, &group));
  CHECK_OK(cudaDeviceGetDevResource(0, &parts[1], cudaDevResourceTypeWorkqueueConfig));
  CHECK_EQ(cudaDevSmResourceSplit(parts, 1, &parts[1], nullptr, 0, &group), cudaErrorInvalidResourceType);
  CHECK_EQ(cudaGetLastError(), cudaErrorInvalidResourceType);
  parts[1].wqConfig = {0, 3, cudaDevWorkqueueConfigScopeGreenCtxBalanced};
  cudaDevResourceDesc_t descriptor = nullptr;
  cudaExecutionContext_t context = nullptr;
  cudaExecutionContext_t primary = nullptr;
  CHECK_OK(cudaDevResourceGenerateDesc(&descriptor, parts, 2));
  CHECK_OK(cudaGreenCtxCreate(&context, descriptor, 0, 0));
  CHECK_OK(cudaDeviceGetExecutionCtx(&primary, 0));

  cudaStream_t stream = nullptr;
  unsigned flags = 0;
  cudaDevResource found{};
  CHECK_OK(cudaExecutionCtxStreamCreate(&stream, context, cudaStreamDefault, 0));
  CHECK_OK(cudaStreamGetFlags(stream, &flags));
  CHECK_OK(cudaStreamGetDevResource(stream, &found, cudaDevResourceTypeSm));
  CHECK(flags == cudaStreamNonBlocking && found.sm.smCount == 16);
  CHECK_OK(cudaExecutionCtxGetDevResource(context, &found, cudaDevResourceTypeWorkqueueConfig));
  CHECK_EQ(found.wqConfig.wqConcurrencyLimit, 3U);
  unsigned long long ids[2];
  int device = -1;
  CHECK_OK(cudaExecutionCtxGetId(context, &ids[0]));
  CHECK_OK(cudaExecutionCtxGetId(primary, &ids[1]));
  CHECK_OK(cudaExecutionCtxGetDevice(&device, context));
  CHECK(ids[0] != ids[1] && device == 0);

  const SmIds own = smsOf(stream);
  CHECK(own.size() == 16 &&
        own == smsUsedBy([&](int* sms) {
          void* arguments[] = {&sms};
          cudaGraphNodeParams node{.type = cudaGraphNodeTypeKernel};
          node.kernel = {{reinterpret_cast<void*>(noteSm)}, {kBlocks, 1, 1}, {1024, 1, 1}, 0, arguments};
          node.kernel.ctx = context;
          cudaGraph_t graph = nullptr;
          cudaGraphNode_t added = nullptr;
          cudaGraphExec_t executable = nullptr;
          CHECK_OK(cudaGraphCreate(&graph, 0));
          CHECK_OK(cudaGraphAddNode(&added, graph, nullptr, nullptr, 0, &node));
          CHECK_OK(cudaGraphInstantiate(&executable, graph));
          CHECK_OK(cudaGraphLaunch(executable, nullptr));
        }));

  int* word = pinnedInts(1);
  storeWord<<<1, 1, 0, stream>>>(word, 7);
  CHECK_OK(cudaExecutionCtxSynchronize(context));
  CHECK_EQ(*word, 7);
  CHECK_EQ(cudaExecutionCtxSynchronize(nullptr), cudaErrorInvalidValue);
  CHECK_EQ(cudaStreamGetDevResource(stream, &found, cudaDevResourceTypeWorkqueue),
           cudaErrorInvalidResourceType);
  CHECK_OK(cudaExecutionCtxDestroy(context));
  CHECK_EQ(cudaStreamSynchronize(stream), cudaErrorStreamDetached);
  CHECK_EQ(cudaMemsetAsync(word, 0, 4, stream), cudaErrorStreamDetached);
  CHECK_OK(cudaStreamDestroy(stream));
}

#endif
#if CUDART_VERSION >= 13050

namespace {

constexpr unsigned kInDomain = CU_DEV_SM_RESOURCE_GROUP_LOCALITY_DOMAIN_ID;
constexpr unsigned kWithExtras = kInDomain | CU_DEV_SM_RESOURCE_GROUP_LOCALITY_DOMAIN_SUPPLEMENTAL_SMS;

unsigned attribute(cudaDeviceAttr name) {
  int value = 0;
  CHECK_OK(cudaDeviceGetAttribute(&value, name, 0));
  return value;
}

std::vector<Group> eachDomain(unsigned flags) {
  std::vector<Group> groups(attribute(cudaDevAttrLocalityDomainCount));
  for (unsigned id = 0; id < groups.size(); ++id) groups[id] = {.flags = flags, .localityDomainId = id};
  return groups;
}

int domainOf(const void* pointer) {
  cudaPointerAttributes attributes{};
  CHECK_OK(cudaPointerGetAttributes(&attributes, pointer));
  return attributes.localityDomainOrdinal;
}

}  // namespace

TEST_CASE(domainsAreEqualUnlessTheirSupplementalSmsAreAskedFor) {
  const unsigned total = wholeGpu().sm.smCount;
  const unsigned stable = attribute(cudaDevAttrLocalityDomainMultiprocessorCount);
  const unsigned domains = attribute(cudaDevAttrLocalityDomainCount);
  const Split equal(eachDomain(kInDomain));
  const Split whole(eachDomain(kWithExtras));
  CHECK(equal.status == CUDA_SUCCESS && whole.status == CUDA_SUCCESS);
  CHECK_EQ(equal.rest.sm.smCount, total - (domains * stable));
  SmIds all;
  for (unsigned id = 0; id < domains; ++id) {
    CHECK(equal.results[id].sm.smCount == stable && equal.results[id].sm.localityDomainId == id);
    const SmIds sms = smsOf(streamOf(makeGreen({whole.results[id]})));
    CHECK_EQ(sms.size(), whole.results[id].sm.smCount);
    CHECK(joined(sms, smsOf(streamOf(makeGreen({equal.results[id]})))) == sms);
    all = joined(all, sms);
  }
  CHECK_EQ(all.size(), total);

  CHECK_EQ(Split({{0, 0, 0, kInDomain, CU_DEV_SM_RESOURCE_GROUP_LOCALITY_DOMAIN_ID_ANY}}).asked[0].smCount,
           domains * stable);
  CHECK_OK(Split({{total, 0, 0, kInDomain | CU_DEV_SM_RESOURCE_GROUP_BACKFILL}}).status);
  CHECK_EQ(Split({{0, 0, 0, kWithExtras}, {2, 0, 0, kInDomain | CU_DEV_SM_RESOURCE_GROUP_BACKFILL}}).status,
           kBadConfiguration);
  for (const Group bad : {Group{stable + 2, 0, 0, kInDomain}, Group{0, 0, 0, kInDomain, domains},
                          Group{0, 0, 0, kWithExtras & ~kInDomain}}) {
    CHECK(Split({bad}).status != CUDA_SUCCESS);
  }
}

TEST_CASE(localizedMemoryNamesItsDomain) {
  const int domains = attribute(cudaDevAttrLocalityDomainCount);
  const int expected = domains > 1 ? domains - 1 : -1;
  cudaMemLocation location{cudaMemLocationTypeDeviceLocalityDomain};
  location.localized = {0, static_cast<unsigned char>(domains - 1)};
  cudaMemPool_t pool = nullptr;
  int found = -2;
  void* pointer = nullptr;
  CHECK_OK(cudaMemGetDefaultMemPool(&pool, &location, cudaMemAllocationTypePinned));
  CHECK_OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrLocalityDomainId, &found));
  CHECK_OK(cudaMallocFromPoolAsync(&pointer, 256, pool, nullptr));
  CHECK(found == expected && domainOf(pointer) == expected && domainOf(DeviceArray<int>(1).get()) == -1);

  CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR};
  std::memcpy(&properties.location, &location, sizeof location);
  std::size_t bytes = 0;
  CUmemGenericAllocationHandle memory = 0;
  CUdeviceptr address = 0;
  CHECK_OK(cuMemGetAllocationGranularity(&bytes, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  CHECK_OK(cuMemCreate(&memory, bytes, &properties, 0));
  CHECK_OK(cuMemAddressReserve(&address, bytes, 0, 0, 0));
  CHECK_OK(cuMemMap(address, bytes, 0, memory, 0));
  CHECK_EQ(domainOf(reinterpret_cast<void*>(address)), expected);

  CHECK_OK(cudaMallocManaged(&pointer, 4096));
  CHECK_EQ(cudaMemPrefetchAsync(pointer, 4096, location, 0), cudaErrorNotSupported);
  CHECK_EQ(cudaMemAdvise(pointer, 4096, cudaMemAdviseSetPreferredLocation, location), cudaErrorNotSupported);
  CHECK_EQ(cudaMemGetDefaultMemPool(&pool, &location, cudaMemAllocationTypeManaged), cudaErrorNotSupported);
  location.localized.localityDomainId = domains;
  CHECK_EQ(cudaMemGetDefaultMemPool(&pool, &location, cudaMemAllocationTypePinned), cudaErrorInvalidValue);
}

TEST_CASE(managedPagesHaveALocation) {
  constexpr std::size_t kPart = 4 << 20;
  char* managed = nullptr;
  CHECK_OK(cudaMallocManaged(&managed, 3 * kPart));
  CHECK_OK(cudaMemPrefetchAsync(managed, kPart, {cudaMemLocationTypeDevice, {0}}, 0));
  CHECK_OK(cudaDeviceSynchronize());
  std::memset(managed + kPart, 1, kPart);
  cudaMemLocation found[3];
  CHECK_OK(cudaMemGetLocationInfo(managed, 3 * kPart, kPart, 0, found));
  CHECK(found[0].type == cudaMemLocationTypeDevice && found[2].type == cudaMemLocationTypeNone);
  CHECK(found[1].type == cudaMemLocationTypeHost || found[1].type == cudaMemLocationTypeHostNuma);
  CHECK_EQ(cudaMemGetLocationInfo(managed, kPart, 2 * kPart, 0, found), cudaErrorInvalidValue);
  CHECK_EQ(cudaMemGetLocationInfo(DeviceArray<int>(1).get(), 4, 4, 0, found), cudaErrorInvalidValue);
}

#endif
