// nvcc: -lcuda
// Contexts, modules, libraries, entry points and stream memory operations, through the Driver API.
#include <cudaTypedefs.h>

#include "api_support.cuh"

namespace {

constexpr const char* kPtx = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .global .u32 base = 100;
.visible .entry store(.param .u32 amount, .param .u64 out) {
  .reg .b32 a, b;
  .reg .b64 p;
  ld.param.u32 a, [amount];
  ld.param.u64 p, [out];
  ld.global.u32 b, [base];
  add.u32 a, a, b;
  st.u32 [p], a;
  ret;
})";

CUcontext newContext() {
  CUcontext context = nullptr;
  CHECK_OK(cuInit(0));
  CHECK_OK(cuCtxCreate(&context, nullptr, 0, 0));
  return context;
}

CUdeviceptr addressOf(const volatile void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

int runStore(CUfunction function, int amount) {
  const DeviceArray<int> result(1);
  int* out = result.get();
  void* arguments[] = {&amount, &out};
  CHECK_OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  return readInt(out);
}

}  // namespace

TEST_CASE(callsNeedInitAndAContext) {
  int count = 0;
  CHECK_EQ(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
  CHECK_EQ(cuInit(1), CUDA_ERROR_INVALID_VALUE);
  CHECK_OK(cuInit(0));
  CUdeviceptr address = 0;
  CHECK_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT);
}

TEST_CASE(deviceAttributesHaveValues) {
  CHECK_OK(cuInit(0));
  int value = 0;
  // Later numbers have gaps between them.
  for (int id = 1; id <= CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED; ++id) {
    CHECK_OK(cuDeviceGetAttribute(&value, static_cast<CUdevice_attribute>(id), 0));
  }
  CHECK_EQ(cuDeviceGetAttribute(&value, static_cast<CUdevice_attribute>(0), 0), CUDA_ERROR_INVALID_VALUE);
}

TEST_CASE(contextsFormAStackAndOwnTheirMemory) {
  CUcontext outer = newContext();
  CUcontext inner = newContext();
  CUdeviceptr address = 0;
  CHECK_OK(cuMemAlloc(&address, 4));
  CUcontext found = nullptr;
  CHECK_OK(cuPointerGetAttribute(&found, CU_POINTER_ATTRIBUTE_CONTEXT, address));
  CHECK_EQ(found, inner);
  CHECK_OK(cuCtxDestroy(inner));
  CHECK_OK(cuCtxGetCurrent(&found));
  CHECK_EQ(found, outer);
  CHECK_EQ(cuMemFree(address), CUDA_ERROR_INVALID_VALUE);
  CHECK_OK(cuCtxPopCurrent(&found));
  CHECK_EQ(cuCtxPopCurrent(&found), CUDA_ERROR_INVALID_CONTEXT);
}

TEST_CASE(theRuntimeUsesThePrimaryContext) {
  CHECK_OK(cuInit(0));
  unsigned flags = 0;
  int active = 1;
  CHECK_OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
  CHECK_EQ(active, 0);
  CHECK_OK(cudaSetDevice(0));
  CUcontext primary = nullptr;
  CUcontext current = nullptr;
  CHECK_OK(cuDevicePrimaryCtxRetain(&primary, 0));
  CHECK_OK(cuCtxGetCurrent(&current));
  CHECK_EQ(current, primary);
  CHECK_OK(cuDevicePrimaryCtxRelease(0));
  CHECK_OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
  CHECK_EQ(active, 1);
}

TEST_CASE(aModuleRunsWithEveryFormOfParameters) {
  newContext();
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CHECK_OK(cuModuleLoadData(&module, kPtx));
  CHECK_EQ(cuModuleGetFunction(&function, module, "missing"), CUDA_ERROR_NOT_FOUND);
  CHECK_OK(cuModuleGetFunction(&function, module, "store"));
  CHECK_EQ(runStore(function, 1), 101);

  CUdeviceptr base = 0;
  std::size_t size = 0;
  CHECK_OK(cuModuleGetGlobal(&base, &size, module, "base"));
  CHECK_OK(cuMemsetD32(base, 200, size / 4));
  const DeviceArray<int> result(1);
  struct {
    int amount;
    int* out;
  } packed{2, result.get()};
  size = sizeof packed;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  CHECK_OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra));
  CHECK_EQ(readInt(result.get()), 202);
  std::size_t offset = 0;
  CHECK_OK(cuFuncGetParamInfo(function, 1, &offset, &size));
  CHECK_EQ(offset, std::size_t{8});
  CHECK_OK(cuModuleUnload(module));
}

TEST_CASE(aLibraryHasOwnVariablesInEachContext) {
  newContext();
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CHECK_OK(cuLibraryLoadData(&library, kPtx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  CHECK_OK(cuLibraryGetKernel(&kernel, library, "store"));
  CUdeviceptr base = 0;
  CHECK_OK(cuLibraryGetGlobal(&base, nullptr, library, "base"));
  CHECK_OK(cuMemsetD32(base, 300, 1));
  CHECK_EQ(runStore(reinterpret_cast<CUfunction>(kernel), 1), 301);
  newContext();
  CHECK_EQ(runStore(reinterpret_cast<CUfunction>(kernel), 1), 101);
}

TEST_CASE(malformedPtxFillsTheErrorLog) {
  newContext();
  std::string text = kPtx;
  text.replace(text.find("add.u32"), 3, "sum");
  char log[512] = {};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, reinterpret_cast<void*>(sizeof log)};
  CUmodule module = nullptr;
  CHECK_EQ(cuModuleLoadDataEx(&module, text.c_str(), 2, options, values), CUDA_ERROR_INVALID_PTX);
  CHECK(std::strstr(log, "12") != nullptr);
}

TEST_CASE(entryPointsFollowTheVersion) {
  CUdriverProcAddressQueryResult status{};
  const auto find = [&](const char* name, int version, cuuint64_t flags = CU_GET_PROC_ADDRESS_LEGACY_STREAM) {
    void* address = &status;
    CHECK_OK(cuGetProcAddress(name, &address, version, flags, &status));
    return address;
  };
  CHECK(find("cuNothing", 12000) == nullptr && status == CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  CHECK(find("cuMemAllocAsync", 11010) == nullptr && status == CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
  CHECK(find("cuCtxCreate", 12050) != find("cuCtxCreate", 11040));
  CHECK_OK(cuInit(0));
  CUcontext context = nullptr;
  CHECK_OK(reinterpret_cast<PFN_cuCtxCreate_v3020>(find("cuCtxCreate", 11000))(&context, 0, 0));

  const auto idOfStreamZero = [&](cuuint64_t flags) {
    unsigned long long id = 0;
    CHECK_OK(reinterpret_cast<PFN_cuStreamGetId_v12000>(find("cuStreamGetId", 12000, flags))(nullptr, &id));
    return id;
  };
  unsigned long long id = 0;
  CHECK_OK(cuStreamGetId(CU_STREAM_PER_THREAD, &id));
  CHECK_EQ(idOfStreamZero(CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM), id);
  CHECK(idOfStreamZero(CU_GET_PROC_ADDRESS_LEGACY_STREAM) != id);
}

TEST_CASE(memsetsOfWiderElements) {
  newContext();
  const DeviceArray<unsigned short> array(8);
  CHECK_OK(cuMemsetD2D16(addressOf(array.get()), 8, 0x1234, 3, 2));
  CHECK_EQ(array.toHost(), std::vector<unsigned short>{0x1234, 0x1234, 0x1234, 0, 0x1234, 0x1234, 0x1234, 0});
  CHECK_EQ(cuMemsetD32(addressOf(array.get() + 1), 0, 1), CUDA_ERROR_INVALID_VALUE);
}

TEST_CASE(streamsWaitForValues) {
  cudaStream_t stream = newStream();
  volatile int* words = pinnedInts(4);
  words[0] = -2;
  CHECK_OK(cuStreamWaitValue32(stream, addressOf(words), 1, CU_STREAM_WAIT_VALUE_GEQ));
  CHECK_OK(cuStreamWriteValue32(stream, addressOf(words + 1), 7, 0));
  CHECK_OK(cuStreamWaitValue64(stream, addressOf(words + 2), 1ULL << 33, CU_STREAM_WAIT_VALUE_AND));
  CHECK_EQ(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  CHECK(words[1] == 0);  // the comparison is cyclic, so -2 is below 1
  words[0] = 3;
  while (words[1] != 7) {
  }
  CHECK_EQ(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  words[3] = 2;
  CHECK_OK(cuStreamSynchronize(stream));
  CHECK_EQ(cuStreamWriteValue32(stream, addressOf(words) + 2, 0, 0), CUDA_ERROR_INVALID_VALUE);
}

TEST_CASE(aBatchOfCopiesFollowsItsAttributes) {
  constexpr std::size_t kCopies = 300;
  constexpr std::size_t kInts = 1001;
  const Gate gate;
  cudaStream_t stream = newStream();
  const std::vector<int> all = counting(kCopies * kInts);
  const DeviceArray<int> from(all);
  const DeviceArray<int> to(all.size());
  std::vector<void*> targets;
  std::vector<const void*> sources;
  std::vector<int> expected;
  for (std::size_t i = 0; i < kCopies; ++i) {
    targets.push_back(to.get() + (i * kInts));
    sources.push_back(from.get() + ((kCopies - 1 - i) * kInts));
    const auto part = counting(kInts, static_cast<int>((kCopies - 1 - i) * kInts));
    expected.insert(expected.end(), part.begin(), part.end());
  }
  std::vector<int> fleeting = counting(kInts);
  sources.back() = fleeting.data();
  const std::vector<std::size_t> sizes(kCopies, kInts * sizeof(int));
  cudaMemcpyAttributes attributes[] = {{cudaMemcpySrcAccessOrderStream},
                                       {cudaMemcpySrcAccessOrderDuringApiCall}};
  const auto copy = [&](std::vector<std::size_t> firsts, cudaStream_t in) {
    return cudaMemcpyBatchAsync(targets.data(), sources.data(), sizes.data(), kCopies, attributes,
                                firsts.data(), firsts.size(), in);
  };
  CHECK_EQ(copy({1, 2}, stream), cudaErrorInvalidValue);
  CHECK_EQ(copy({0, 0}, stream), cudaErrorInvalidValue);
  CHECK_EQ(copy({0, kCopies}, stream), cudaErrorInvalidValue);
  CHECK_EQ(copy({0, 1}, cudaStreamLegacy), cudaErrorInvalidValue);
  gate.block(stream);
  CHECK_OK(copy({0, kCopies - 1}, stream));
  fleeting.assign(kInts, -1);
  gate.open();
  CHECK_OK(cudaStreamSynchronize(stream));
  CHECK_EQ(to.toHost(), expected);
  attributes[0].srcAccessOrder = cudaMemcpySrcAccessOrderInvalid;
  CHECK_EQ(copy({0, 1}, stream), cudaErrorInvalidValue);
}

TEST_CASE(aBatchOfBoxesHonoursRowLengths) {
  cudaStream_t stream = newStream();
  const DeviceArray<char> from(std::vector<char>{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
  const DeviceArray<char> to(8);
  cudaMemcpy3DBatchOp copy{.src = {cudaMemcpyOperandTypePointer, {{from.get(), 3, 2}}},
                           .dst = {cudaMemcpyOperandTypePointer, {{to.get()}}},
                           .extent = {2, 2, 2},
                           .srcAccessOrder = cudaMemcpySrcAccessOrderStream};
  CHECK_OK(cudaMemcpy3DBatchAsync(1, &copy, 0, stream));
  CHECK_OK(cudaStreamSynchronize(stream));
  CHECK_EQ(to.toHost(), std::vector<char>{1, 2, 4, 5, 7, 8, 10, 11});
  copy.src.op.ptr.rowLength = 1;
  CHECK_EQ(cudaMemcpy3DBatchAsync(1, &copy, 0, stream), cudaErrorInvalidValue);
}
