#include "cli/records/recording.hpp"

#include "cli/records/record_file.hpp"
#include "cli/records/summary.hpp"
#include "cli/records/trace.hpp"
#include "support/environment.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/mapped_file.hpp"

namespace nogpu::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kKeptOutputBytes = 4096;

// By field of the record.
constexpr std::array<std::pair<const char*, const char*>, 9> kUnseenOnRealGpu{{
    {"machine.link", "the Driver API does not say what joins the GPUs"},
    {"kernels.images.path", "the driver does not say whether it compiled a kernel from PTX or Tile IR"},
    {"features", "only features that have calls of their own show"},
    {"errors.reason", "the driver gives no reasons, and errors that the runtime finds never reach it"},
    {"launches.kernels", "kernels inside graphs, and those that kernels launch, do not show"},
    {"transfers", "copies inside graphs, between arrays and between peers do not show"},
    {"device", "memsets, and work that the program never waits for, have no times"},
    {"peak_memory_bytes",
     "it is the sum of the program's own requests, less those for virtual memory and arrays"},
    {"outputs.copies", "what a copy brings to the host cannot be read without waiting for it"},
}};

Json machineOf(const Platform& platform) {
  return {{"gpu", platform.gpu.id},
          {"gpu_name", platform.gpu.name},
          {"target", fmt::format("sm_{}", platform.gpu.sm)},
          {"gpus", platform.gpuCount},
          {"link", platform.probed ? "" : profileOf(platform.link).id},
          {"driver", platform.driver.branch},
          {"driver_release", platform.driver.release},
          {"cuda_version", platform.driver.cudaVersion}};
}

}  // namespace

Recording::Recording(RunOptions options, Command command, Platform platform)
    : options_(std::move(options)), command_(std::move(command)), platform_(std::move(platform)) {}

void Recording::watch(Supervision& how) {
  const fs::path libraries = installRoot() / "lib";
  how.variables.emplace_back(platform_.probed ? record::kRealJournalVariable : record::kJournalVariable,
                             fs::absolute(journal_));
  if (platform_.probed) {
    fs::create_symlink(libraries / "libnogpu-recorder.so", folder_.path() / "libcuda.so.1");
    fs::create_symlink(libraries / "libnogpu-recorder.so", folder_.path() / "libcuda.so");
    fs::create_symlink(libraries, folder_.path() / "nogpu");  // its RUNPATH has $ORIGIN/nogpu
    fs::create_symlink(platform_.probed->library, folder_.path() / "libnogpu-real-driver.so");
    const std::string others = environmentVariable("LD_LIBRARY_PATH");
    how.variables.emplace_back("LD_LIBRARY_PATH",
                               fs::absolute(folder_.path()).string() + (others.empty() ? "" : ":" + others));
  }
  if (!options_.trace.empty())
    how.variables.emplace_back("NVTX_INJECTION64_PATH", libraries / "libnogpu-nvtx.so");
  if (options_.record.empty()) return;
  how.onOutput = [this](std::string_view text) {
    output_ << text;
    return std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  };
}

std::string Recording::makeRecord(std::string_view journal, const Ending& ending) {
  Json record{{"format", kRecordFormat},
              {"version", kRecordVersion},
              {"nogpu", NOGPU_VERSION},
              {"command", command_},
              {"clock", isFromGpu() ? "gpu" : "cpu"},
              {"machine", machineOf(platform_)},
              {"exit_status", ending.status},
              {"seconds", ending.seconds}};
  Summary summary;
  const bool isWhole = record::readJournal(journal, [&](const record::Event& event) { summary.add(event); });
  summary.writeTo(record);

  const bool hasAllOutput = static_cast<bool>(output_.flush());
  const MappedFile output(outputPath_);
  record["outputs"]["stdout"] = {{"bytes", output.bytes().size()},
                                 {"digest", contentHash(output.bytes())},
                                 {"start", output.bytes().substr(0, kKeptOutputBytes)}};
  Json& unseen = record["unseen"] = Json::object();
  if (!isWhole) unseen["events"] = "the temporary folder filled up, so later events are missing";
  if (!hasAllOutput) unseen["outputs.stdout"] = "the temporary folder filled up, so later output is missing";
  if (platform_.probed) {
    for (const auto& [field, reason] : kUnseenOnRealGpu) unseen[field] = reason;
    log("a real driver does not show everything; \"unseen\" in {} says what is missing",
        options_.record.string());
  }
  return jsonText(record) + '\n';
}

void Recording::save(const Ending& ending) {
  const MappedFile journal(journal_);
  if (!options_.record.empty()) writeOutput(options_.record, makeRecord(journal.bytes(), ending));
  if (!options_.trace.empty()) writeOutput(options_.trace, makeTrace(journal.bytes(), isFromGpu()));
}

}  // namespace nogpu::cli
