// Cases for test_cache.py and test_stress.py, chosen by the first argument.

#include <cuda.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string>

namespace {

bool diesInCacheWrite = false;

void require(bool condition, const char* what) {
  if (condition) return;
  std::printf("failed: %s\n", what);
  std::exit(1);
}

__global__ void increment(int* value) { ++*value; }

__global__ void awaitFlag(const volatile int* flag) {
  while (*flag == 0) {
  }
}

long statusKiB(const char* field) {
  std::array<char, 8192> text{};
  FILE* file = std::fopen("/proc/self/status", "r");
  require(std::fread(text.data(), 1, text.size() - 1, file) > 0, "reading the status");
  std::fclose(file);
  return std::atol(std::strstr(text.data(), field) + std::strlen(field));
}

int* managedZero() {
  int* value = nullptr;
  require(cudaMallocManaged(&value, sizeof(int)) == cudaSuccess, "allocation");
  *value = 0;
  return value;
}

// Kernel N stores N. A long file name makes its entry take about `kiB` in the cache.
void runKernels(int first, int count, int kiB) {
  int* value = managedZero();
  for (int number = first; number < first + count; ++number) {
    const std::string name = "k" + std::to_string(number);
    const std::string text = ".version 8.0\n.target sm_75\n.address_size 64\n.file 1 \"" +
                             std::string(1 + (kiB * 1024L), 'x') + "\"\n.entry " + name +
                             "(.param .u64 p) { .reg .b64 %a; ld.param.u64 %a, [p];\n.loc 1 1 1\n"
                             "st.global.u32 [%a], " +
                             std::to_string(number) + "; ret; }\n";
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    void* arguments[] = {static_cast<void*>(&value)};
    require(cuModuleLoadData(&module, text.c_str()) == CUDA_SUCCESS, "load");
    require(cuModuleGetFunction(&function, module, name.c_str()) == CUDA_SUCCESS, "function");
    require(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr) == CUDA_SUCCESS,
            "launch");
    require(cudaDeviceSynchronize() == cudaSuccess && *value == number, "result");
  }
}

void printRegisters() {
  cudaFree(nullptr);
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  int registers = 0;
  cuModuleLoadData(&module, ".version 8.0\n.target sm_75\n.address_size 64\n.entry k() { ret; }\n");
  cuModuleGetFunction(&function, module, "k");
  require(cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function) == CUDA_SUCCESS, "attribute");
  std::printf("%d\n", registers);
}

// Prints the error and the CPU seconds. The load may take only 64 MiB more than the process has.
void loadUnderCap(const void* image) {
  cudaFree(nullptr);
  const rlim_t cap = (statusKiB("VmData:") + (64L * 1024)) * 1024;
  const rlimit limit{cap, RLIM_INFINITY};
  require(setrlimit(RLIMIT_DATA, &limit) == 0, "the cap");
  CUmodule module = nullptr;
  const std::clock_t start = std::clock();
  const CUresult result = cuModuleLoadData(&module, image);
  std::printf("%d %f\n", result, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  const rlimit none{RLIM_INFINITY, RLIM_INFINITY};
  setrlimit(RLIMIT_DATA, &none);
}

// The file, whose size is a multiple of the page's, `times` over and then a zero byte.
const void* mapRepeated(const char* path, long times) {
  FILE* file = std::fopen(path, "r");
  std::fseek(file, 0, SEEK_END);
  const long size = std::ftell(file);
  auto* start =
      static_cast<char*>(mmap(nullptr, (size * times) + 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  for (long i = 0; i < times; ++i)
    require(mmap(start + (i * size), size, PROT_READ, MAP_SHARED | MAP_FIXED, fileno(file), 0) != MAP_FAILED,
            "mapping the file");
  std::fclose(file);
  return start;
}

// Prints the resident KiB after a tenth of the launches, and after all. The host never waits in between.
void launchAMillion() {
  constexpr int kLaunches = 1'000'000;
  int* count = managedZero();
  for (int i = 1; i <= kLaunches; ++i) {
    increment<<<1, 1>>>(count);
    if (i == kLaunches / 10 || i == kLaunches) std::printf("%ld\n", statusKiB("VmRSS:"));
  }
  require(cudaDeviceSynchronize() == cudaSuccess && *count == kLaunches, "count");
}

void spin() {
  awaitFlag<<<4, 64>>>(managedZero());
  std::puts("spinning");
  std::fflush(stdout);
  cudaDeviceSynchronize();
}

volatile int* flagOfHandler = nullptr;
pid_t threadOfHandler = 0;

// Only the handler ends the kernel, and the wait must outlast the interruption.
void wakeByAlarm() {
  int* flag = nullptr;
  cudaMallocHost(&flag, sizeof(int));
  *(flagOfHandler = flag) = 0;
  struct sigaction action{};
  action.sa_handler = [](int) {
    threadOfHandler = gettid();
    *flagOfHandler = 1;
  };
  sigaction(SIGALRM, &action, nullptr);
  awaitFlag<<<4, 64>>>(flag);
  const itimerval soon{.it_value = {.tv_usec = 50'000}};
  setitimer(ITIMER_REAL, &soon, nullptr);
  require(cudaDeviceSynchronize() == cudaSuccess, "the wait");
  require(threadOfHandler == getpid(), "the handler's thread");
}

sigjmp_buf recovery;
volatile int faultsSeen = 0;
struct sigaction replaced;

void touchForbiddenPage() {
  static auto* const page =
      static_cast<volatile int*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (sigsetjmp(recovery, 1) == 0) *page = 1;
}

void handleFaults(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  sigaction(SIGSEGV, &action, &replaced);
}

void recover(int /*signal*/) {
  faultsSeen = faultsSeen + 1;
  siglongjmp(recovery, 1);
}

void faultInKernel() {
  increment<<<1, 1>>>(nullptr);
  require(cudaDeviceSynchronize() == cudaErrorIllegalAddress, "the kernel's error");
  cudaDeviceReset();
}

// As a test framework does: each test sets a handler, and then puts back what it found.
void handleFaultsInTurns() {
  for (int test = 1; test <= 40; ++test) {
    handleFaults(recover);
    faultInKernel();
    touchForbiddenPage();
    require(faultsSeen == test, "the host's fault");
    sigaction(SIGSEGV, &replaced, nullptr);
    faultInKernel();
  }
}

// As a crash reporter does: it reports, and passes the signal to the handler that it replaced.
void reportAndDie() {
  faultInKernel();
  handleFaults([](int signal) {
    syscall(SYS_write, STDOUT_FILENO, "reported\n", 9);
    sigaction(signal, &replaced, nullptr);
  });
  faultInKernel();
  touchForbiddenPage();
}

}  // namespace

// The driver's writes come here, so that one can be cut short.
extern "C" ssize_t write(int file, const void* bytes, size_t count) {
  std::array<char, 4096> path{};
  if (diesInCacheWrite &&
      readlink(("/proc/self/fd/" + std::to_string(file)).c_str(), path.data(), path.size() - 1) > 0 &&
      std::strstr(path.data(), "/kernels/") != nullptr) {
    syscall(SYS_write, file, bytes, count / 2);
    raise(SIGKILL);
  }
  return syscall(SYS_write, file, bytes, count);
}

int main(int argc, char** argv) {
  const std::string name = argc > 1 ? argv[1] : "";
  const auto number = [&](int index) { return index < argc ? std::atoi(argv[index]) : 0; };
  diesInCacheWrite = name == "killed";
  if (name == "kernels" || name == "killed") {
    runKernels(number(2), number(3), number(4));
  } else if (name == "registers") {
    printRegisters();
  } else if (name == "load" && argc > 3) {
    loadUnderCap(mapRepeated(argv[2], number(3)));
  } else if (name == "million") {
    launchAMillion();
  } else if (name == "spin") {
    spin();
  } else if (name == "alarm") {
    wakeByAlarm();
  } else if (name == "turns") {
    handleFaultsInTurns();
  } else if (name == "reporter") {
    reportAndDie();
  } else {
    return 2;
  }
}
