// nvcc: -lcuda
// Devices, memory, copies, streams, events, launches and errors, through the runtime.
#include <thread>

#include "api_support.cuh"

__device__ int deviceTable[4] = {1, 2, 3, 4};
__constant__ int constantScale = 5;
__managed__ int managedCounter = 40;

__global__ void combineSymbols() { managedCounter += deviceTable[threadIdx.x] * constantScale; }

__global__ void __launch_bounds__(64) bounded(int* value) { *value = 1; }

__global__ void fillDynamicShared(int* last, int count) {
  extern __shared__ int words[];
  words[count - 1] = count;
  __syncthreads();
  *last = words[count - 1];
}

// All the values are live at once, so it needs more than 64 registers.
__global__ void registerHungry(volatile float* data) {
  constexpr int kValues = 100;
  float values[kValues];
#pragma unroll
  for (int i = 0; i < kValues; ++i) values[i] = data[i];
#pragma unroll
  for (int i = 0; i < kValues; ++i) data[i] = values[kValues - 1 - i];
}

TEST_CASE(propertiesAgreeWithAttributes) {
  cudaDeviceProp properties{};
  CHECK_OK(cudaGetDeviceProperties(&properties, 0));
  int value = 0;
  CHECK_OK(cudaDeviceGetAttribute(&value, cudaDevAttrMultiProcessorCount, 0));
  CHECK_EQ(properties.multiProcessorCount, value);
  CHECK_EQ(properties.warpSize, 32);
  CHECK_EQ(properties.maxThreadsDim[2], 64);
  CHECK_EQ(properties.maxGridSize[1], 65535);
  CHECK_EQ(properties.sharedMemPerBlock, std::size_t{49152});
  int count = 0;
  CHECK_OK(cudaGetDeviceCount(&count));
  CHECK_EQ(cudaSetDevice(count), cudaErrorInvalidDevice);
  CHECK_EQ(cudaGetDeviceProperties(&properties, -1), cudaErrorInvalidDevice);
}

TEST_CASE(lastErrorIsPerThreadAndClearedByReading) {
  CHECK_EQ(cudaSetDevice(-1), cudaErrorInvalidDevice);
  CHECK_OK(cudaDeviceSynchronize());
  std::thread([] { CHECK_OK(cudaPeekAtLastError()); }).join();
  CHECK_EQ(cudaPeekAtLastError(), cudaErrorInvalidDevice);
  CHECK_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
  CHECK_OK(cudaGetLastError());
  CHECK_EQ(std::string(cudaGetErrorName(cudaErrorMemoryAllocation)),
           std::string("cudaErrorMemoryAllocation"));
  CHECK_EQ(std::string(cudaGetErrorString(cudaErrorMemoryAllocation)), std::string("out of memory"));
  CHECK_EQ(std::string(cudaGetErrorName(static_cast<cudaError_t>(998))),
           std::string("unrecognized error code"));
}

TEST_CASE(allocationCountsAgainstTheCapacity) {
  constexpr std::size_t kGiB = std::size_t{1} << 30;
  std::size_t before = 0;
  std::size_t after = 0;
  std::size_t total = 0;
  void* pointer = &before;
  CHECK_OK(cudaMalloc(&pointer, 0));
  CHECK(pointer == nullptr);
  CHECK_OK(cudaMemGetInfo(&before, &total));
  CHECK_EQ(cudaMalloc(&pointer, total + 1), cudaErrorMemoryAllocation);
  CHECK_EQ(cudaMalloc(&pointer, SIZE_MAX), cudaErrorMemoryAllocation);
  CHECK_OK(cudaMalloc(&pointer, kGiB));
  CHECK_OK(cudaMemGetInfo(&after, &total));
  CHECK_EQ(before - after, kGiB);
  CHECK_EQ(cudaFree(static_cast<char*>(pointer) + 512), cudaErrorInvalidValue);
  CHECK_OK(cudaFree(pointer));
  CHECK_EQ(cudaFree(pointer), cudaErrorInvalidValue);
  CHECK_OK(cudaFree(nullptr));
}

TEST_CASE(hostCodeCannotTouchDeviceMemory) {
  const int status = statusOfChild([] {
    const DeviceArray<int> array(1);
    *static_cast<volatile int*>(array.get()) = 1;
  });
  CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

TEST_CASE(copiesAreChecked) {
  const DeviceArray<int> array(4);
  std::vector<int> host(1000);
  CHECK_EQ(cudaMemcpy(array.get(), host.data(), 4000, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  CHECK_EQ(cudaMemcpy(host.data(), host.data() + 1, 4, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
  CHECK_EQ(cudaMemcpy(nullptr, array.get(), 4, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
  CHECK_EQ(cudaMemcpy(host.data(), array.get(), 4, static_cast<cudaMemcpyKind>(7)),
           cudaErrorInvalidMemcpyDirection);
  CHECK_EQ(cudaMemcpy2D(array.get(), 4, host.data(), 8, 8, 2, cudaMemcpyHostToDevice),
           cudaErrorInvalidPitchValue);
  CHECK_OK(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyDefault));
}

TEST_CASE(largeCopiesAndMemsetsReachEveryByte) {
  constexpr std::size_t kCount = (3 << 20) + 17;
  std::vector<int> expected = counting(kCount);
  const DeviceArray<int> from(expected);
  const DeviceArray<int> to(kCount);
  CHECK_OK(cudaMemcpy(to.get(), from.get(), to.bytes(), cudaMemcpyDeviceToDevice));
  CHECK_OK(cudaMemset(to.get() + 5, 0x1ff, (kCount / 2) * sizeof(int)));
  std::fill_n(expected.begin() + 5, kCount / 2, -1);
  CHECK_EQ(to.toHost(), expected);
}

TEST_CASE(boxesAreCopiedAndFilled) {
  constexpr std::size_t kX = 7, kY = 5, kZ = 4;
  cudaPitchedPtr box{};
  CHECK_OK(cudaMalloc3D(&box, {kX * sizeof(int), kY, kZ}));
  CHECK_OK(cudaMemset3D(box, 0, {kX * sizeof(int), kY, kZ}));
  CHECK_OK(cudaMemset3D(box, 0xff, {sizeof(int), 2, 2}));
  std::vector<int> source = counting(kX * kY * kZ);
  const cudaPitchedPtr host{source.data(), kX * sizeof(int), kX, kY};
  cudaMemcpy3DParms part{.srcPos = {0, 1, 1},
                         .srcPtr = host,
                         .dstPos = {2 * sizeof(int), 2, 2},
                         .dstPtr = box,
                         .extent = {3 * sizeof(int), 2, 2},
                         .kind = cudaMemcpyHostToDevice};
  CHECK_OK(cudaMemcpy3D(&part));

  std::vector<int> expected(source.size());
  const auto at = [](std::size_t x, std::size_t y, std::size_t z) { return (((z * kY) + y) * kX) + x; };
  for (std::size_t z = 0; z < 2; ++z) {
    for (std::size_t y = 0; y < 2; ++y) {
      expected[at(0, y, z)] = -1;
      for (std::size_t x = 0; x < 3; ++x) expected[at(x + 2, y + 2, z + 2)] = source[at(x, y + 1, z + 1)];
    }
  }
  std::vector<int> result(source.size());
  CHECK_OK(cudaMemcpy2D(result.data(), host.pitch, box.ptr, box.pitch, host.pitch, kY * kZ,
                        cudaMemcpyDeviceToHost));
  CHECK_EQ(result, expected);
}

TEST_CASE(symbolsOfEveryKind) {
  CHECK_EQ(managedCounter, 40);
  const int seven = 7;
  CHECK_OK(cudaMemcpyToSymbol(deviceTable, &seven, sizeof seven));
  combineSymbols<<<1, 1>>>();
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EQ(managedCounter, 75);
  int value = 0;
  CHECK_OK(cudaMemcpyFromSymbol(&value, deviceTable, sizeof value, 2 * sizeof value));
  CHECK_EQ(value, 3);
  CHECK_OK(cudaMemcpyFromSymbol(&value, managedCounter, sizeof value));
  CHECK_EQ(value, 75);
  std::size_t size = 0;
  CHECK_OK(cudaGetSymbolSize(&size, deviceTable));
  CHECK_EQ(size, 4 * sizeof(int));
  CHECK_EQ(cudaMemcpyToSymbol(deviceTable, &seven, sizeof seven, size), cudaErrorInvalidValue);
  CHECK_EQ(cudaMemcpyToSymbol(value, &seven, sizeof seven), cudaErrorInvalidSymbol);
}

TEST_CASE(resetRestoresVariablesAndEndsHandles) {
  const int seven = 7;
  CHECK_OK(cudaMemcpyToSymbol(deviceTable, &seven, sizeof seven));
  cudaEvent_t event = newEvent();
  CHECK_OK(cudaDeviceReset());
  int value = 0;
  CHECK_OK(cudaMemcpyFromSymbol(&value, deviceTable, sizeof value));
  CHECK_EQ(value, 1);
  CHECK(cudaEventRecord(event) != cudaSuccess);
}

TEST_CASE(pointerAttributesTellTheKinds) {
  const DeviceArray<int> onDevice(8);
  int* managed = nullptr;
  CHECK_OK(cudaMallocManaged(&managed, 64));
  int plain = 0;
  const std::pair<void*, cudaMemoryType> kinds[] = {{onDevice.get() + 3, cudaMemoryTypeDevice},
                                                    {pinnedInts(1), cudaMemoryTypeHost},
                                                    {managed, cudaMemoryTypeManaged},
                                                    {&plain, cudaMemoryTypeUnregistered}};
  for (const auto& [pointer, type] : kinds) {
    cudaPointerAttributes attributes{};
    CHECK_OK(cudaPointerGetAttributes(&attributes, pointer));
    CHECK_EQ(attributes.type, type);
    if (type == cudaMemoryTypeUnregistered) continue;
    CHECK_EQ(attributes.devicePointer, pointer);
    CHECK_EQ(attributes.hostPointer, type == cudaMemoryTypeDevice ? nullptr : pointer);
  }
}

TEST_CASE(registeredMemoryIsReachedByKernels) {
  std::vector<int> host(5000, 1);
  CHECK_OK(cudaHostRegister(host.data(), host.size() * sizeof(int), cudaHostRegisterMapped));
  CHECK_EQ(cudaHostRegister(host.data(), 8, 0), cudaErrorHostMemoryAlreadyRegistered);
  int* mapped = nullptr;
  CHECK_OK(cudaHostGetDevicePointer(&mapped, host.data(), 0));
  add<<<2, 32>>>(mapped + 4999, 2);
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_EQ(host.back(), 129);
  CHECK_OK(cudaHostUnregister(host.data()));
  CHECK_EQ(cudaHostUnregister(host.data()), cudaErrorHostMemoryNotRegistered);
}

TEST_CASE(managedAdviceIsReadBackByPage) {
  constexpr std::size_t kBytes = 4 << 20;
  char* managed = nullptr;
  CHECK_OK(cudaMallocManaged(&managed, kBytes));
  const cudaMemLocation gpu{cudaMemLocationTypeDevice, {0}};
  CHECK_OK(cudaMemAdvise(managed, kBytes / 2, cudaMemAdviseSetReadMostly, gpu));
  CHECK_OK(cudaMemPrefetchAsync(managed, kBytes, {cudaMemLocationTypeHost}, 0));
  const auto read = [&](cudaMemRangeAttribute attribute, std::size_t bytes) {
    int value = 99;
    CHECK_OK(cudaMemRangeGetAttribute(&value, sizeof value, attribute, managed, bytes));
    return value;
  };
  CHECK_EQ(read(cudaMemRangeAttributeReadMostly, kBytes / 2), 1);
  CHECK_EQ(read(cudaMemRangeAttributeReadMostly, kBytes), 0);
  CHECK_EQ(read(cudaMemRangeAttributePreferredLocation, kBytes), cudaInvalidDeviceId);
  CHECK_EQ(read(cudaMemRangeAttributeLastPrefetchLocation, kBytes), cudaCpuDeviceId);
  const DeviceArray<int> plain(1);
  CHECK_EQ(cudaMemPrefetchAsync(plain.get(), 4, gpu, 0), cudaErrorInvalidValue);
}

TEST_CASE(launchesAreAsynchronousAndEventsFollowThem) {
  const Gate gate;
  cudaStream_t first = newStream();
  cudaStream_t second = newStream();
  cudaEvent_t start = newEvent();
  cudaEvent_t end = newEvent();
  const DeviceArray<int> digits(1);
  CHECK_OK(cudaEventRecord(start, first));
  gate.block(first);
  appendDigit<<<1, 1, 0, first>>>(digits.get(), 1);
  CHECK_OK(cudaEventRecord(end, first));
  CHECK_OK(cudaStreamWaitEvent(second, end));
  appendDigit<<<1, 1, 0, second>>>(digits.get(), 2);
  float milliseconds = 0;
  CHECK_EQ(cudaStreamQuery(second), cudaErrorNotReady);
  CHECK_EQ(cudaEventElapsedTime(&milliseconds, start, end), cudaErrorNotReady);
  CHECK_OK(cudaGetLastError());
  CHECK_OK(cudaStreamDestroy(first));  // its work goes on
  gate.open();
  CHECK_OK(cudaStreamSynchronize(second));
  CHECK_EQ(readInt(digits.get()), 12);
  CHECK_OK(cudaEventElapsedTime(&milliseconds, start, end));
  CHECK(milliseconds > 0);
  CHECK_EQ(cudaEventElapsedTime(&milliseconds, start, newEvent()), cudaErrorInvalidResourceHandle);
}

TEST_CASE(theLegacyStreamOrdersOnlyBlockingStreams) {
  const Gate gate;
  cudaStream_t blocking = newStream(cudaStreamDefault);
  cudaStream_t independent = newStream();
  const DeviceArray<int> digits(1);
  gate.block(blocking);
  appendDigit<<<1, 1, 0, blocking>>>(digits.get(), 2);
  appendDigit<<<1, 1, 0, cudaStreamLegacy>>>(digits.get(), 3);
  appendDigit<<<1, 1, 0, cudaStreamPerThread>>>(digits.get(), 4);
  appendDigit<<<1, 1, 0, independent>>>(digits.get(), 1);
  CHECK_OK(cudaStreamSynchronize(independent));
  gate.open();
  CHECK_EQ(readInt(digits.get()), 1234);
}

TEST_CASE(prioritiesAreClamped) {
  int least = 0;
  int greatest = 0;
  CHECK_OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  cudaStream_t stream = nullptr;
  CHECK_OK(cudaStreamCreateWithPriority(&stream, 0, greatest - 10));
  CHECK_OK(cudaStreamGetPriority(stream, &least));
  CHECK_EQ(least, greatest);
}

TEST_CASE(hostFunctionsRunInStreamOrder) {
  cudaStream_t stream = newStream();
  int* digits = pinnedInts(1);
  appendDigit<<<1, 1, 0, stream>>>(digits, 1);
  CHECK_OK(cudaLaunchHostFunc(stream, [](void* data) { *static_cast<int*>(data) *= 2; }, digits));
  appendDigit<<<1, 1, 0, stream>>>(digits, 3);
  const auto callback = [](cudaStream_t, cudaError_t status, void* data) {
    *static_cast<int*>(data) += 100 + status;
  };
  CHECK_OK(cudaStreamAddCallback(stream, callback, digits, 0));
  CHECK_OK(cudaStreamSynchronize(stream));
  CHECK_EQ(*digits, 123);
}

TEST_CASE(launchesOverTheLimitsAreRefused) {
  const DeviceArray<float> data(100);
  const DeviceArray<int> value(1);
  const auto badShape = [](cudaError_t error) {
    return error == cudaErrorInvalidConfiguration || error == cudaErrorInvalidValue;
  };
  for (const auto& [grid, block] :
       {std::pair<dim3, dim3>{0, 1}, {1, 1025}, {1, {32, 32, 2}}, {{1, 65536}, 1}}) {
    add<<<grid, block>>>(value.get(), 1);
    CHECK(badShape(cudaGetLastError()));
  }
  bounded<<<1, 65>>>(value.get());
  CHECK(badShape(cudaGetLastError()));
  cudaFuncAttributes attributes{};
  CHECK_OK(cudaFuncGetAttributes(&attributes, registerHungry));
  CHECK(attributes.numRegs > 64 && attributes.maxThreadsPerBlock < 1024);
  registerHungry<<<1, 1024>>>(data.get());
  CHECK_EQ(cudaGetLastError(), cudaErrorLaunchOutOfResources);
  CHECK_EQ(readInt(value.get()), 0);
}

TEST_CASE(largeSharedMemoryNeedsAnOptIn) {
  constexpr int kBytes = 60 * 1024;
  const DeviceArray<int> last(1);
  fillDynamicShared<<<1, 1, kBytes>>>(last.get(), kBytes / 4);
  CHECK_EQ(cudaGetLastError(), cudaErrorInvalidValue);
  CHECK_OK(cudaFuncSetAttribute(fillDynamicShared, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes));
  fillDynamicShared<<<1, 1, kBytes>>>(last.get(), kBytes / 4);
  CHECK_EQ(readInt(last.get()), kBytes / 4);
  CHECK_EQ(cudaFuncSetAttribute(fillDynamicShared, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20),
           cudaErrorInvalidValue);
}

TEST_CASE(aCooperativeGridMustFitItsOccupancy) {
  cudaDeviceProp properties{};
  CHECK_OK(cudaGetDeviceProperties(&properties, 0));
  int blocks = 0;
  CHECK_OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add, 256, 0));
  CHECK_EQ(blocks, properties.maxThreadsPerMultiProcessor / 256);
  const DeviceArray<int> total(1);
  int* pointer = total.get();
  int amount = 1;
  void* arguments[] = {&pointer, &amount};
  const int fits = blocks * properties.multiProcessorCount;
  CHECK_EQ(cudaLaunchCooperativeKernel(add, fits + 1, 256, arguments), cudaErrorCooperativeLaunchTooLarge);
  CHECK_OK(cudaLaunchCooperativeKernel(add, 4, 256, arguments));
  const cudaLaunchConfig_t config{2, 8};
  CHECK_OK(cudaLaunchKernelEx(&config, add, pointer, 100));
  CHECK_EQ(readInt(pointer), 1024 + 1600);
}

TEST_CASE(aFaultIsStickyUntilTheDeviceIsReset) {
  const std::vector<int> host(1, 5);
  int pageableAccess = 0;
  CHECK_OK(cudaDeviceGetAttribute(&pageableAccess, cudaDevAttrPageableMemoryAccess, 0));
  add<<<1, 1>>>(pageableAccess != 0 ? nullptr : const_cast<int*>(host.data()), 1);
  CHECK_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
  CHECK_EQ(host[0], 5);
  cudaGetLastError();
  void* pointer = nullptr;
  CHECK_EQ(cudaMalloc(&pointer, 4), cudaErrorIllegalAddress);
  CHECK_OK(cudaDeviceReset());
  const DeviceArray<int> value(1);
  add<<<1, 1>>>(value.get(), 3);
  CHECK_EQ(readInt(value.get()), 3);
}

TEST_CASE(manyThreadsShareOneDevice) {
  constexpr int kThreads = 6;
  constexpr int kRounds = 200;
  const DeviceArray<int> total(1);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int t = 0; t < kThreads; ++t) {
    threads.emplace_back([&] {
      for (int round = 0; round < kRounds; ++round) {
        cudaStream_t stream = newStream(round % 2);
        int* own = nullptr;
        CHECK_OK(cudaMallocAsync(&own, sizeof(int), stream));
        CHECK_OK(cudaMemcpyAsync(own, &round, sizeof round, cudaMemcpyDefault, stream));
        add<<<1, 4, 0, stream>>>(own, 1);
        add<<<1, 1, 0, round % 3 == 0 ? nullptr : stream>>>(total.get(), 1);
        CHECK_OK(cudaStreamSynchronize(stream));
        CHECK_EQ(readInt(own), round + 4);
        CHECK_OK(cudaFreeAsync(own, stream));
        CHECK_OK(cudaStreamDestroy(stream));
      }
    });
  }
  threads.clear();
  CHECK_EQ(readInt(total.get()), kThreads * kRounds);
}

TEST_CASE(aForkedChildHasNoDriver) {
  const DeviceArray<int> value(1);
  CHECK_EQ(statusOfChild([] {
             CUdeviceptr address = 0;
             CHECK_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_NOT_INITIALIZED);
             CHECK_EQ(cudaDeviceSynchronize(), cudaErrorInitializationError);
           }),
           0);
  add<<<1, 1>>>(value.get(), 3);
  CHECK_EQ(readInt(value.get()), 3);
}

// Its destructor runs after main has returned.
struct LateOwner {
  ~LateOwner() {
    if (memory != nullptr) cudaFree(memory);
  }
  int* memory = nullptr;
} lateOwner;

TEST_CASE(memoryIsFreedAfterMainReturns) {
  CHECK_OK(cudaMalloc(&lateOwner.memory, sizeof(int)));
  add<<<64, 64>>>(lateOwner.memory, 1);
  CHECK_OK(cudaGetLastError());
}
