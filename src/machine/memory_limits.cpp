// The file has a line for each limit: MODEL GPU SOFT HARD IDENTITY CGROUP.
#include "machine/memory_limits.hpp"

#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "machine/cgroups.hpp"
#include "machine/features.hpp"
#include "machine/ledger.hpp"
#include "machine/settings.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace nogpu::machine {
namespace {

constexpr const char* kFileName = "limits-v1";

struct Row {
  bool isOn(int index) const { return model == settings().gpu->id && gpuIndex == index; }

  std::string model;
  int gpuIndex = 0;
  std::uint64_t identity = 0;  // 0 for a cgroup that exists only in NOGPU_CGROUP
  MemoryLimit limit;
};

// A limit ends with its cgroup.
std::vector<Row> readRows() {
  std::vector<Row> rows;
  std::istringstream text(readFile(ledgerFolder() / kFileName).value_or(""));
  for (Row row;
       text >> row.model >> row.gpuIndex >> row.limit.softBytes >> row.limit.hardBytes >> row.identity &&
       std::getline(text >> std::ws, row.limit.cgroup);) {
    if (row.identity == 0 || row.identity == cgroupIdentity(row.limit.cgroup)) rows.push_back(row);
  }
  return rows;
}

bool driverHasLimits() { return driverHas(*settings().driver, Feature::MemoryLimits); }

bool anyLimitIsSet() {
  static const auto* const file = []() -> const std::filesystem::path* {
    try {
      return driverHasLimits() ? new std::filesystem::path(ledgerFolder() / kFileName) : nullptr;
    } catch (const Error&) {
      return nullptr;  // nobody can set one, and the ledger says why
    }
  }();
  return file != nullptr && access(file->c_str(), F_OK) == 0;
}

std::string checkCgroup(std::string_view path) {
  if (!driverHasLimits()) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "memory limits need driver {}, not {}",
         firstDriverWith(ruleOf(Feature::MemoryLimits).firstCuda).branch, settings().driver->branch);
  }
  std::string plain = plainCgroup(path);
  if (namesRealCgroup(path) && cgroupIdentity(plain) == 0) {
    fail(CUDA_ERROR_OPERATING_SYSTEM,
         "there is no cgroup {}; to do without a real one, name it {} here and in NOGPU_CGROUP", path, plain);
  }
  return plain;
}

std::uint64_t checkBytes(const char* kind, std::uint64_t bytes) {
  const std::uint64_t capacity = settings().gpu->memoryBytes;
  if (bytes > capacity && bytes != kNoMemoryLimit)
    fail(CUDA_ERROR_INVALID_VALUE, "the {} limit is above the GPU's {} MiB", kind, capacity >> 20);
  return std::min(bytes, capacity);
}

}  // namespace

void setMemoryLimit(int gpuIndex, std::string_view cgroup, std::uint64_t softBytes, std::uint64_t hardBytes) {
  const MemoryLimit limit{checkCgroup(cgroup), checkBytes("soft", softBytes), checkBytes("hard", hardBytes)};
  if (limit.softBytes > limit.hardBytes)
    fail(CUDA_ERROR_INVALID_VALUE, "the soft limit is above the hard one");
  const LedgerLock lock;
  std::vector<Row> rows = readRows();
  std::erase_if(rows, [&](const Row& row) { return row.isOn(gpuIndex) && row.limit.cgroup == limit.cgroup; });
  if (softBytes != 0 || hardBytes != kNoMemoryLimit) {
    rows.push_back({std::string(settings().gpu->id), gpuIndex,
                    namesRealCgroup(cgroup) ? cgroupIdentity(limit.cgroup) : 0, limit});
  }
  std::string text;
  for (const Row& row : rows) {
    text += fmt::format("{} {} {} {} {} {}\n", row.model, row.gpuIndex, row.limit.softBytes,
                        row.limit.hardBytes, row.identity, row.limit.cgroup);
  }
  const std::filesystem::path file = ledgerFolder() / kFileName;
  if (rows.empty() ? unlink(file.c_str()) != 0 && errno != ENOENT : !writeFileAtomically(file, text))
    fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot write {}", file.string());
}

std::optional<MemoryLimit> getMemoryLimit(int gpuIndex, std::string_view cgroup) {
  const std::vector<MemoryLimit> limits = limitsOver(gpuIndex, checkCgroup(cgroup));
  return limits.empty() ? std::nullopt : std::optional(limits.front());
}

std::vector<MemoryLimit> limitsOver(int gpuIndex, const std::string& cgroup) {
  if (!anyLimitIsSet()) return {};
  std::vector<MemoryLimit> limits;
  for (const Row& row : readRows()) {
    if (row.isOn(gpuIndex) && depthBelow(row.limit.cgroup, cgroup)) limits.push_back(row.limit);
  }
  if (limits.empty()) return {};
  std::ranges::sort(limits, std::greater(), [](const MemoryLimit& limit) { return limit.cgroup.size(); });
  for (const ProcessUse& process : processesOn(*settings().gpu, gpuIndex)) {
    for (MemoryLimit& limit : limits)
      limit.usedBytes += depthBelow(limit.cgroup, process.cgroup) ? process.bytes : 0;
  }
  return limits;
}

}  // namespace nogpu::machine
