// nvcc: -Xcompiler -fopenmp -lOpenCL
// Usage: checking usual|tenfold [NAME...]
// Times each benchmark kernel, and prints a line of JSON for it. The memory is what its run adds to the
// process.

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "runners.cuh"

namespace {

using namespace bench;

// In megabytes, as the kernel counts it: private pages, and the shared ones that hold device memory.
double touchedMemory() {
  std::ifstream status("/proc/self/status");
  double kilobytes = 0;
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("RssAnon:") || line.starts_with("RssShmem:"))
      kilobytes += std::stod(line.substr(line.find(':') + 1));
  }
  return kilobytes / 1024;
}

}  // namespace

// Each kernel has a process of its own, so that none reuses the memory of another.
int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: checking usual|tenfold [NAME...]");
  const bool tenfold = std::strcmp(argv[1], "tenfold") == 0;
  for (const Case& job : allCases(tenfold)) {
    if (argc > 2 && std::find(argv + 2, argv + argc, job.name) == argv + argc) continue;
    if (const pid_t child = fork(); child != 0) {
      int status = 0;
      waitpid(child, &status, 0);
      require(status, job.name);
      continue;
    }
    {
      const double before = touchedMemory();
      CudaRunner runner(job);
      double best = 1e300;
      for (int run = 0; run < (tenfold ? 2 : 3); ++run) {
        const auto start = std::chrono::steady_clock::now();
        runner.launch();
        runner.wait();
        best = std::min(
            best,
            std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
      }
      std::printf("{\"name\": \"%s\", \"ms\": %.3f, \"mb\": %.1f}\n", job.name.c_str(), best,
                  touchedMemory() - before);
    }
    std::exit(0);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
