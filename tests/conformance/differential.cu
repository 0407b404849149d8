// nvcc: -lcuda
// Random kernels against a host model. DIFFERENTIAL_SEEDS=FIRST:COUNT chooses other kernels, and a failure
// prints its seed and its PTX.

#include "random_kernel.cuh"

namespace {

using namespace random_kernel;

constexpr Word kBlocks = 3;

constexpr const char* kModule = R"(
.version 8.0
.target sm_75
.address_size 64
.entry kernel(.param .u64 input, .param .u64 output, .param .u64 totals, .param .u32 number) {
.reg .b32 %%r<%d>, %%t, %%u, %%v;
.reg .b64 %%a, %%in, %%out, %%counters;
.reg .f32 %%f;
.reg .pred %%p, %%q, %%true;
.shared .align 4 .u32 table[%u];
.local .align 16 .u32 own[4];
mov.u32 %%r8, %%tid.x; mov.u32 %%r9, %%tid.y; mov.u32 %%t, %%ntid.x; mad.lo.u32 %%r10, %%r9, %%t, %%r8;
mov.u32 %%r11, %%laneid; mov.u32 %%r12, %%ctaid.x; mad.lo.u32 %%r13, %%r12, %u, %%r10; ld.param.u32 %%r14, [number];
ld.param.u64 %%in, [input]; ld.param.u64 %%out, [output]; ld.param.u64 %%counters, [totals];
mad.wide.u32 %%out, %%r13, %d, %%out; mad.wide.u32 %%counters, %%r12, %u, %%counters;
setp.eq.u32 %%true, 0, 0; st.local.v4.u32 [own], {0, 0, 0, 0};
mov.u32 %%u, table; mad.lo.u32 %%t, %%r10, 4, %%u; st.shared.u32 [%%t], 0;
%s
ret;
})";

struct Results {
  std::vector<Word> outputs;
  std::vector<Word> counters;
};

Results runModel(const Generator& kernel, dim3 shape, const std::vector<Word>& input, Word number) {
  const Word threads = shape.x * shape.y;
  Results results{std::vector<Word>(kBlocks * threads * kOutputs), {}};
  for (Word index = 0; index < kBlocks; ++index) {
    Block block{input, std::vector<Thread>(threads), std::vector<Word>(threads)};
    Active active;
    for (Word i = 0; i < threads; ++i) {
      const Word global = (index * threads) + i;
      Thread& thread = block.threads[i];
      thread.values.resize(kRegisters);
      thread.values.insert(thread.values.end(), {i % shape.x, i / shape.x, i, i % 32, index, global, number});
      thread.values.resize(kernel.registerCount());
      thread.outputs = &results.outputs[global * kOutputs];
      active.push_back(i);
    }
    kernel.model()(block, active);
    results.counters.insert(results.counters.end(), block.counters, block.counters + kCounters);
  }
  return results;
}

void checkKernel(unsigned seed) {
  static const dim3 kShapes[] = {{32}, {64}, {256}, {16, 16}, {8, 12}, {100}, {10, 7}, {32, 3}, {48, 2}, {5}};
  std::mt19937 random(~seed);
  const dim3 shape = kShapes[random() % std::size(kShapes)];
  const Word threads = shape.x * shape.y;
  Word number = random() % 2 == 0 ? 1 + (random() % 200) : random();
  std::vector<Word> input(kInputWords);
  for (Word& word : input) word = random() >> (random() % 32);

  const Generator kernel(seed, threads);
  const std::string ptx = formatted(kModule, kernel.registerCount(), threads, threads, kOutputs * 4,
                                    kCounters * 4, kernel.text().c_str());
  const DeviceArray<Word> in(input), out(kBlocks * threads * kOutputs), counters(kBlocks * kCounters);
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  Word* pointers[] = {in.get(), out.get(), counters.get()};
  void* arguments[] = {&pointers[0], &pointers[1], &pointers[2], &number};
  const bool ran = cuModuleLoadData(&module, ptx.c_str()) == CUDA_SUCCESS &&
                   cuModuleGetFunction(&function, module, "kernel") == CUDA_SUCCESS &&
                   cuLaunchKernel(function, kBlocks, 1, 1, shape.x, shape.y, 1, 0, nullptr, arguments,
                                  nullptr) == CUDA_SUCCESS &&
                   cuStreamSynchronize(nullptr) == CUDA_SUCCESS;
  const Results expected = runModel(kernel, shape, input, number);
  if (!ran || out.toHost() != expected.outputs || counters.toHost() != expected.counters) {
    std::fprintf(stderr, "%s\nseed %u, block %u x %u, number %u\n", ptx.c_str(), seed, shape.x, shape.y,
                 number);
  }
  CHECK(ran);
  CHECK_EQ(out.toHost(), expected.outputs);
  CHECK_EQ(counters.toHost(), expected.counters);
  CHECK_OK(cuModuleUnload(module));
}

}  // namespace

TEST_CASE(randomKernelsMatchTheHostModel) {
  unsigned first = 0;
  unsigned count = 200;
  if (const char* seeds = std::getenv("DIFFERENTIAL_SEEDS"))
    CHECK_EQ(std::sscanf(seeds, "%u:%u", &first, &count), 2);
  for (unsigned seed = first; seed < first + count; ++seed) checkKernel(seed);
}
