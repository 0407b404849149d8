// nvcc: -lcuda
#include <cuda.h>

#include <string>

#include "harness.cuh"

namespace {

const std::string kHeader = ".version 8.0\n.target sm_75\n.address_size 64\n";
const std::string kKernel = kHeader + R"(
.extern .global .u32 answer;
.visible .entry fetch(.param .u64 out) {
  .reg .u64 address;
  .reg .u32 value;
  ld.param.u64 address, [out];
  ld.global.u32 value, [answer];
  st.u32 [address], value;
  ret;
})";
const std::string kVariable = kHeader + ".visible .global .u32 answer = 42;\n";

CUresult addPtx(CUlinkState link, std::string text) {
  return cuLinkAddData(link, CU_JIT_INPUT_PTX, text.data(), text.size() + 1, "text", 0, nullptr, nullptr);
}

CUlinkState createLink() {
  CHECK_OK(cudaFree(nullptr));
  CUlinkState link = nullptr;
  CHECK_OK(cuLinkCreate(0, nullptr, nullptr, &link));
  return link;
}

}  // namespace

TEST_CASE(linkedModuleOutlivesItsLink) {
  CUlinkState link = createLink();
  CHECK_OK(addPtx(link, kKernel));
  CHECK_OK(addPtx(link, kVariable));
  void* cubin = nullptr;
  CHECK_OK(cuLinkComplete(link, &cubin, nullptr));
  CUmodule module = nullptr;
  CHECK_OK(cuModuleLoadData(&module, cubin));
  CHECK_OK(cuLinkDestroy(link));

  CUfunction fetch = nullptr;
  CHECK_OK(cuModuleGetFunction(&fetch, module, "fetch"));
  const DeviceArray<unsigned> out(1);
  unsigned* address = out.get();
  void* arguments[] = {&address};
  CHECK_OK(cuLaunchKernel(fetch, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  CHECK_EQ(out.toHost()[0], 42U);
}

TEST_CASE(errorLogIsFilledAfterAStepThatWroteNothing) {
  CHECK_OK(cudaFree(nullptr));
  char errors[400] = {};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {errors, reinterpret_cast<void*>(sizeof errors)};
  CUlinkState link = nullptr;
  CHECK_OK(cuLinkCreate(2, options, values, &link));
  CHECK_OK(addPtx(link, kKernel));
  void* cubin = nullptr;
  CHECK(cuLinkComplete(link, &cubin, nullptr) != CUDA_SUCCESS);
  CHECK(std::strstr(errors, "answer") != nullptr);
  CHECK(reinterpret_cast<std::size_t>(values[1]) < sizeof errors);
  CHECK_OK(cuLinkDestroy(link));
}

TEST_CASE(inputRefusesOptionsOfTheWholeLink) {
  CUlinkState link = createLink();
  std::string text = kVariable;
  CUjit_option option = CU_JIT_WALL_TIME;
  void* value = nullptr;
  CHECK_EQ(cuLinkAddData(link, CU_JIT_INPUT_PTX, text.data(), text.size() + 1, nullptr, 1, &option, &value),
           CUDA_ERROR_INVALID_VALUE);
  CHECK_OK(cuLinkDestroy(link));
}

TEST_CASE(nullHandleIsRefused) {
  CHECK_OK(cuLinkDestroy(createLink()));
  void* cubin = nullptr;
  CHECK_EQ(addPtx(nullptr, kVariable), CUDA_ERROR_INVALID_HANDLE);
  CHECK_EQ(cuLinkAddFile(nullptr, CU_JIT_INPUT_PTX, "x.ptx", 0, nullptr, nullptr), CUDA_ERROR_INVALID_HANDLE);
  CHECK_EQ(cuLinkComplete(nullptr, &cubin, nullptr), CUDA_ERROR_INVALID_HANDLE);
  CHECK_EQ(cuLinkDestroy(nullptr), CUDA_ERROR_INVALID_HANDLE);
}
