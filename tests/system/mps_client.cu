// A CUDA program that a test steers: it answers each line of its input with an error code and any values.
#include <cuda.h>
#include <unistd.h>

#include <cstdio>
#include <functional>
#include <iostream>
#include <map>
#include <set>
#include <string>
#include <vector>

struct Progress {
  unsigned long long rounds;
  unsigned sm;
  int mustStop;
};

__device__ unsigned smId() {
  unsigned id = 0;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}

__global__ void noteSm(unsigned* sms) { sms[blockIdx.x] = smId(); }

// The last block computes until it is told to stop.
__global__ void compute(volatile Progress* progress) {
  if (blockIdx.x + 1 < gridDim.x) return;
  for (unsigned x = 1; progress->mustStop == 0 && x != 0;) {
    for (int step = 0; step < 20000; ++step) x = (x ^ (x >> 7)) * 2654435761U;
    progress->sm = smId();
    progress->rounds = progress->rounds + 1;
  }
}

namespace {

constexpr std::size_t kMiB = 1 << 20;
constexpr int kBlocks = 512;

std::string answer;
std::vector<void*> allocations;
std::vector<volatile Progress*> running;

template <typename Status>
void check(Status status) {
  if (status != 0) throw static_cast<int>(status);  // NOLINT(hicpp-exception-baseclass): main prints it
}

template <typename Value = std::size_t>
Value argument() {
  Value value{};
  std::cin >> value;
  return value;
}

void say(unsigned long long value) { answer += ' ' + std::to_string(value); }

void saySms() {
  static unsigned* sms = nullptr;
  if (sms == nullptr) check(cudaHostAlloc(&sms, kBlocks * sizeof *sms, cudaHostAllocPortable));
  noteSm<<<kBlocks, 1>>>(sms);
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
  for (const unsigned sm : std::set(sms, sms + kBlocks)) say(sm);
}

void startComputing(unsigned blocks, cudaStream_t stream) {
  Progress* progress = nullptr;
  check(cudaMallocHost(&progress, sizeof *progress));
  *progress = {};
  running.push_back(progress);
  compute<<<blocks, 1, 0, stream>>>(progress);
  check(cudaGetLastError());
}

// On two green contexts of these sizes.
void computeOnTwo(unsigned first, unsigned second) {
  cudaDevResource whole{};
  cudaDevResource parts[2];
  cudaDevSmResourceGroupParams groups[] = {{.smCount = first}, {.smCount = second}};
  check(cudaDeviceGetDevResource(0, &whole, cudaDevResourceTypeSm));
  check(cudaDevSmResourceSplit(parts, 2, &whole, nullptr, 0, groups));
  for (cudaDevResource& part : parts) {
    cudaDevResourceDesc_t descriptor = nullptr;
    cudaExecutionContext_t context = nullptr;
    cudaStream_t stream = nullptr;
    check(cudaDevResourceGenerateDesc(&descriptor, &part, 1));
    check(cudaGreenCtxCreate(&context, descriptor, 0, 0));
    check(cudaExecutionCtxStreamCreate(&stream, context, 0, 0));
    startComputing(1, stream);
  }
}

// 0 asks for no execution affinity.
void createContext(unsigned sms) {
  CUexecAffinityParam affinity{CU_EXEC_AFFINITY_TYPE_SM_COUNT, {{sms}}};
  CUctxCreateParams parameters{&affinity, 1};
  CUcontext context = nullptr;
  check(cuCtxCreate(&context, sms != 0 ? &parameters : nullptr, 0, 0));
  check(cuCtxGetExecAffinity(&affinity, CU_EXEC_AFFINITY_TYPE_SM_COUNT));
  say(affinity.param.smCount.val);
}

void describeDevices() {
  int count = 0;
  check(cudaGetDeviceCount(&count));
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp properties{};
    int domains = 0;
    check(cudaGetDeviceProperties(&properties, device));
    check(cudaDeviceGetAttribute(&domains, cudaDevAttrLocalityDomainCount, device));
    std::string uuid;
    for (const unsigned char byte : properties.uuid.bytes)
      uuid += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
    answer += ' ' + std::string(properties.name) + ',' + uuid + ',' + std::to_string(properties.mpsEnabled) +
              ',' + std::to_string(properties.multiProcessorCount) + ',' + std::to_string(domains) + ';';
  }
}

void sayMemory() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  say(free / kMiB);
  say(total / kMiB);
}

void allocate(const std::string& kind, std::size_t bytes) {
  void* memory = nullptr;
  if (kind == "plain") check(cudaMalloc(&memory, bytes));
  if (kind == "managed") check(cudaMallocManaged(&memory, bytes));
  if (kind == "pool") check(cudaMallocAsync(&memory, bytes, nullptr));
  allocations.push_back(memory);
}

// Once its parent has gone, the child says what cuInit gave it. It lives until its input is closed.
void forkAndWait() {
  const pid_t parent = getpid();
  if (fork() != 0) return;
  const std::string line = std::to_string(cuInit(0)) + '\n';
  while (getppid() == parent) usleep(1000);
  if (write(STDOUT_FILENO, line.data(), line.size()) > 0) std::cin.get();
  _exit(0);
}

}  // namespace

int main() {
  const std::map<std::string, std::function<void()>> commands{
      {"init", [] { check(cuInit(0)); }},
      {"devices", describeDevices},
      {"device", [] { check(cudaSetDevice(argument<int>())); }},
      {"context", [] { createContext(argument<unsigned>()); }},
      {"percentage", [] { setenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", argument<std::string>().c_str(), 1); }},
      {"sms", saySms},
      {"compute", [] { startComputing(argument<unsigned>(), nullptr); }},
      {"green",
       [] {
         const auto first = argument<unsigned>();
         computeOnTwo(first, argument<unsigned>());
       }},
      {"rounds",
       [] {
         for (const volatile Progress* progress : running) say(progress->rounds);
       }},
      {"where", [] { say(running.back()->sm); }},
      {"cpu", [] { say(clock()); }},
      {"wait", [] { check(cudaDeviceSynchronize()); }},
      {"stop",
       [] {
         for (volatile Progress* progress : running) progress->mustStop = 1;
         running.clear();
         check(cudaDeviceSynchronize());
       }},
      {"fault",
       [] {
         noteSm<<<1, 1>>>(nullptr);
         check(cudaDeviceSynchronize());
       }},
      {"memory", sayMemory},
      {"allocate",
       [] {
         const auto kind = argument<std::string>();
         allocate(kind, argument() * kMiB);
       }},
      {"free",
       [] {
         check(cudaFree(allocations.back()));
         allocations.pop_back();
       }},
      {"fork", forkAndWait},
  };
  for (std::string name; std::cin >> name; answer.clear()) {
    int status = 0;
    try {
      commands.at(name)();
    } catch (const int code) {
      status = code;
      cudaGetLastError();
    }
    std::printf("%d%s\n", status, answer.c_str());
    std::fflush(stdout);
  }
}
