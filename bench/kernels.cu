// nvcc: -Xcompiler -fopenmp,-O3,-march=native -lOpenCL
// Usage: kernels KERNELS.cl|alone|tenfold [NAME...]
// Times each kernel on nogpu, PoCL, Intel's OpenCL runtime and OpenMP, in turns, and prints a line of JSON
// for it.

#include <chrono>
#include <cstdio>
#include <memory>
#include <thread>

#include "runners.cuh"

namespace {

using namespace bench;

constexpr int kRounds = 10;
constexpr int kRunsPerTurn = 3;
// Lets the last runtime's threads stop spinning.
constexpr std::chrono::milliseconds kPause(15);

struct Contender {
  std::string name;
  std::function<void()> run;
  double best = 1e300;
};

double milliseconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

void race(const std::string& name, std::vector<Contender> contenders, const std::string& more = "") {
  for (int round = 0; round < kRounds; ++round) {
    for (Contender& contender : contenders) {
      std::this_thread::sleep_for(kPause);
      for (int run = 0; run < kRunsPerTurn; ++run)
        contender.best = std::min(contender.best, milliseconds(contender.run));
    }
  }
  std::printf("{\"name\": \"%s\"%s", name.c_str(), more.c_str());
  for (const Contender& contender : contenders)
    std::printf(", \"%s_ms\": %.5f", contender.name.c_str(), contender.best);
  std::printf("}\n");
  std::fflush(stdout);
}

void checkOutput(const Case& job, const std::string& who, Buffer got, Buffer expected) {
  double meanSize = 0;
  for (std::size_t i = 0; job.givesFloats && i < expected.size(); ++i)
    meanSize += std::abs(floats(expected)[i]) / expected.size();
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double tolerance = 1e-4 * (std::abs(floats(expected)[i]) + meanSize);
    const bool right =
        job.givesFloats ? std::abs(floats(got)[i] - floats(expected)[i]) <= tolerance : got[i] == expected[i];
    wrong += right ? 0 : 1;
  }
  if (wrong > job.wrongShareAllowed * expected.size())
    throw std::runtime_error(who + " got " + std::to_string(wrong) + " values of " + job.name + " wrong");
}

class Suite {
 public:
  explicit Suite(const char* openClSource) {
    if (!std::string_view(openClSource).ends_with(".cl")) return;
    peers_.emplace_back("pocl", OpenClDevice("Portable Computing Language", openClSource));
    peers_.emplace_back("intel", OpenClDevice("Intel", openClSource));
  }

  void timeKernel(const Case& job) {
    LoopRunner loop(job);
    loop.launch();
    const auto runners = runnersFor(job);
    std::vector<Contender> contenders = contendersOf(runners, 1);
    std::string firstRuns;
    for (std::size_t i = 0; i < runners.size(); ++i) {
      firstRuns +=
          ", \"" + contenders[i].name + "_first_ms\": " + std::to_string(milliseconds(contenders[i].run));
      checkOutput(job, contenders[i].name, runners[i].second->output(), loop.output());
    }
    if (!peers_.empty()) contenders.push_back({"openmp", [&] { loop.launch(); }});
    race(job.name, contenders, firstRuns);
  }

  // This also starts each runtime's compiler, so that the first kernel does not pay for that.
  void timeLaunches() {
    constexpr int kBatch = 1000;
    const Case job{"empty", address(empty), 1, 1, {Buffer(1)}, 0, false, nullptr};
    const auto runners = runnersFor(job);
    race("1000 launches, batched", contendersOf(runners, kBatch));
    std::vector<Contender> waited = contendersOf(runners, 1);
    for (Contender& contender : waited) {
      contender.run = [once = contender.run] {
        for (int i = 0; i < kBatch; ++i) once();
      };
    }
    race("1000 launches, each waited for", waited);
  }

  // Far larger than any cache.
  static void timeBandwidth() {
    Case job = saxpyCase(1 << 26);
    const std::size_t bytes = job.buffers[0].size() * 4;
    CudaRunner cuda(job);
    const auto check = [&] { checkOutput(job, "nogpu", cuda.output(), job.buffers[1]); };
    const auto saxpy = [&] {
      cuda.launch();
      cuda.wait();
    };
    race("bandwidth, saxpy", {{"nogpu", saxpy}, {"openmp", [&] { job.loop(job.buffers, job.n); }}});
    check();
    const auto copy = [&] {
      require(cudaMemcpy(cuda.pointer(1), cuda.pointer(0), bytes, cudaMemcpyDeviceToDevice), "cudaMemcpy");
      cuda.wait();
    };
    const auto hostCopy = [&] {
      const std::size_t parts = std::thread::hardware_concurrency();
      const std::size_t words = job.buffers[0].size();
#pragma omp parallel for
      for (std::size_t part = 0; part < parts; ++part) {
        const std::size_t start = words * part / parts;
        std::memcpy(&job.buffers[1][start], &job.buffers[0][start],
                    ((words * (part + 1) / parts) - start) * 4);
      }
    };
    race("bandwidth, copy", {{"nogpu", copy}, {"openmp", hostCopy}});
    check();
  }

 private:
  using Runners = std::vector<std::pair<std::string, std::unique_ptr<Runner>>>;

  Runners runnersFor(const Case& job) const {
    Runners runners;
    runners.emplace_back("nogpu", std::make_unique<CudaRunner>(job));
    for (const auto& [name, device] : peers_)
      runners.emplace_back(name, std::make_unique<OpenClRunner>(device, job));
    return runners;
  }

  static std::vector<Contender> contendersOf(const Runners& runners, int launches) {
    std::vector<Contender> contenders;
    for (const auto& [name, runner] : runners) {
      contenders.push_back({name, [launches, own = runner.get()] {
                              for (int i = 0; i < launches; ++i) own->launch();
                              own->wait();
                            }});
    }
    return contenders;
  }

  std::vector<std::pair<std::string, OpenClDevice>> peers_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: kernels KERNELS.cl|alone|tenfold [NAME...]");
  const auto wanted = [&](const std::string& name) {
    return argc == 2 || std::find(argv + 2, argv + argc, name) != argv + argc;
  };
  Suite suite(argv[1]);
  if (wanted("launches")) suite.timeLaunches();
  for (const Case& job : allCases(std::strcmp(argv[1], "tenfold") == 0)) {
    if (wanted(job.name)) suite.timeKernel(job);
  }
  if (wanted("bandwidth")) Suite::timeBandwidth();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
