#include "cli/examples.hpp"

#include <fmt/core.h>

#include <array>

namespace nogpu::cli {
namespace {

struct Example {
  std::string_view command;
  std::string_view arguments;
  std::string_view purpose;
};

constexpr auto kExamples = std::to_array<Example>({
    {"nogpu", "run saxpy.cu", "Compile and run one file"},
    {"nogpu", "run make test", "Build and test a whole project, unmodified"},
    {"nogpu", "run --help", "Show a command's options and examples"},
    {"nogpu run", "saxpy.cu -O2 -- 1000000", "Compile with -O2, and run with one argument"},
    {"nogpu run", "--gpu b200 --gpus 2 python app.py", "Run on two B200s"},
    {"nogpu run", "--check ./app", "Look for bad accesses and races"},
    {"nogpu run", "--driver 580 --record old.json ./app", "Record a run on an older driver"},
    {"nogpu nvcc", "app.cu -arch=sm_90 -o app", "Build a program for `nogpu run ./app`"},
    {"nogpu env", "--gpu t4 > t4.sh", "After `. ./t4.sh`, a shell acts as if under `nogpu run`"},
    {"nogpu env", "--json", "Give the variables to a script"},
    {"nogpu gpus", "", "Show each GPU's capability, SMs and memory"},
    {"nogpu gpus", "--json", "Give the same to a script"},
    {"nogpu toolkit", "", "Show which toolkit is used, and what CUDA_HOME is under `nogpu run`"},
    {"nogpu cache", "", "Show where the cache is and what it holds"},
    {"nogpu cache", "clear", "Empty it"},
    {"nogpu cache show", "--json", "Give the cache's folder and sizes to a script"},
    {"nogpu cache clear", "", "Make the next run compile everything again"},
    {"nogpu inspect", "./app", "List its images and kernels"},
    {"nogpu inspect", "--arch sm_90 --ptx ./app", "Print its PTX for one architecture"},
    {"nogpu prune", "--arch sm_90 app -o app-h100", "Keep only the code for an H100"},
    {"nogpu prune", "--precompile --host --arch sm_90 app -o app-for-ci", "Also add native code for nogpu"},
    {"nogpu doctor", "--gpu rubin --driver 620 ./app", "Ask whether a program loads on that machine"},
    {"nogpu doctor", "--gpu b200 --gpus 2 --feature multicast", "Ask whether a machine has a feature"},
    {"nogpu compare", "old.json new.json", "Compare two files from `nogpu run --record`"},
    {"nogpu compare", "--ignore stdout --html report.html old.json new.json",
     "Overlook the output, and write a page"},
    {"nogpu matrix", "--gpu h100,b200 --driver 580,620 saxpy.cu", "Run on four machines"},
    {"nogpu matrix", "--gpu h100 --gpus 2 --link all --junit matrix.xml ./app",
     "Try each link and driver, and report to CI"},
    {"nogpu completion", "bash > nogpu.bash",
     "After `. ./nogpu.bash`, Tab completes commands, options and GPUs"},
});

}  // namespace

std::string examplesOf(std::string_view command) {
  std::string text = "Examples:";
  for (const Example& example : kExamples) {
    if (example.command != command) continue;
    text += fmt::format("\n  # {}\n  {}{}{}", example.purpose, command, example.arguments.empty() ? "" : " ",
                        example.arguments);
  }
  return text;
}

}  // namespace nogpu::cli
