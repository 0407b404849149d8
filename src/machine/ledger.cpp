// Each process keeps one mapped file, and holds a lock on it. The system drops the lock however the process
// ends, so a file that can be locked is stale.
#include "machine/ledger.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <utility>

#include "machine/cgroups.hpp"
#include "machine/settings.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/log.hpp"

namespace nogpu::machine {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".use-v1";

struct Entry {
  struct Use {
    std::uint64_t bytes;
    std::int64_t contexts;
  };
  std::int64_t pid;
  std::array<char, 24> model;
  std::array<Use, kMostGpus> gpus;
  // The first release's entries end here.
  std::int64_t isMpsClient;
  std::array<char, kMostCgroupBytes + 1> cgroup;
};

[[noreturn]] void failAt(const fs::path& path) {
  fail(CUDA_ERROR_OPERATING_SYSTEM, "{}: {}", path.string(), std::strerror(errno));
}

// Removes the stale entries that it meets.
std::vector<Entry> liveEntries(const fs::path& folder) {
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator each(folder, error), end; !error && each != end; each.increment(error)) {
    if (each->path().extension() != kExtension) continue;
    const int file = open(each->path().c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0) continue;
    Entry entry{};
    if (flock(file, LOCK_SH | LOCK_NB) == 0) {
      unlink(each->path().c_str());
    } else if (std::cmp_greater_equal(read(file, &entry, sizeof entry), offsetof(Entry, isMpsClient))) {
      entries.push_back(entry);
    }
    close(file);
  }
  return entries;
}

// The mapping alone keeps the file open and so locked, and a forked child does not inherit it.
Entry* createEntry() {
  const fs::path folder = ledgerFolder();
  liveEntries(folder);
  std::string name = folder / fmt::format("{}-XXXXXX", getpid());
  const int file = mkostemp(name.data(), O_CLOEXEC);
  if (file < 0) failAt(folder);
  // Allocated now, so that a full disk cannot turn a later store into a signal.
  const Entry empty{.pid = getpid()};
  const bool ready = flock(file, LOCK_EX) == 0 && write(file, &empty, sizeof empty) == sizeof empty;
  void* mapping =
      ready ? mmap(nullptr, sizeof(Entry), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  const int error = errno;
  close(file);
  if (mapping == MAP_FAILED) {
    unlink(name.c_str());
    errno = error;
    failAt(name);
  }
  madvise(mapping, sizeof(Entry), MADV_DONTFORK);
  auto* entry = static_cast<Entry*>(mapping);
  settings().gpu->id.copy(entry->model.data(), entry->model.size() - 1);
  ownCgroup().copy(entry->cgroup.data(), kMostCgroupBytes);
  if (rename(name.c_str(), (name + std::string(kExtension)).c_str()) != 0) failAt(name);
  return entry;
}

// Null in a forked child, and if the ledger cannot be written.
Entry* ownEntry() {
  static Entry* entry = []() -> Entry* {
    pthread_atfork(nullptr, nullptr, [] { entry = nullptr; });
    try {
      return createEntry();
    } catch (const Error& error) {
      log("nvidia-smi and NVML will not see this process ({}); choose another folder with NOGPU_LEDGER_DIR",
          error.what());
      return nullptr;
    }
  }();
  return entry;
}

}  // namespace

// Not under TMPDIR or XDG_RUNTIME_DIR, which differ between one user's sessions.
fs::path ledgerFolder() {
  fs::path folder = environmentVariable("NOGPU_LEDGER_DIR", fmt::format("/tmp/nogpu-ledger-{}", geteuid()));
  struct stat status{};
  if ((mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) || lstat(folder.c_str(), &status) != 0)
    failAt(folder);
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid()) {
    fail(CUDA_ERROR_OPERATING_SYSTEM, "{} is not a folder of this user", folder.string());
  }
  return folder;
}

LedgerLock::LedgerLock() : folder_(open(ledgerFolder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  while (flock(folder_, LOCK_EX) != 0 && errno == EINTR) {
  }
}

LedgerLock::~LedgerLock() {
  flock(folder_, LOCK_UN);  // a forked child may have the descriptor too
  close(folder_);
}

void recordMemory(int gpuIndex, std::uint64_t bytes) {
  if (Entry* entry = ownEntry())
    std::atomic_ref(entry->gpus.at(gpuIndex).bytes).store(bytes, std::memory_order_relaxed);
}

void recordContexts(int gpuIndex, int change) {
  if (Entry* entry = ownEntry()) std::atomic_ref(entry->gpus.at(gpuIndex).contexts) += change;
}

void recordMpsClient() {
  if (Entry* entry = ownEntry()) entry->isMpsClient = 1;
}

std::vector<ProcessUse> processesOn(const GpuProfile& gpu, int gpuIndex) {
  std::vector<ProcessUse> processes;
  for (const Entry& entry : liveEntries(ledgerFolder())) {
    const std::string_view model(entry.model.data(), strnlen(entry.model.data(), entry.model.size()));
    const Entry::Use use = entry.gpus.at(gpuIndex);
    if (model != gpu.id || (use.contexts == 0 && use.bytes == 0)) continue;
    const auto pid = static_cast<int>(entry.pid);
    processes.push_back({pid, processName(pid), use.bytes,
                         std::string(entry.cgroup.data(), strnlen(entry.cgroup.data(), kMostCgroupBytes)),
                         entry.isMpsClient != 0});
  }
  std::ranges::sort(processes, {}, &ProcessUse::pid);
  return processes;
}

std::string processName(int pid) {
  const std::string arguments = readFile(fmt::format("/proc/{}/cmdline", pid)).value_or("");
  return arguments.substr(0, arguments.find('\0'));
}

}  // namespace nogpu::machine
