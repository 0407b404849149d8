#include "record/journal.hpp"

#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <set>

#include "image/image.hpp"
#include "image/inventory.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"

namespace nogpu::record {
namespace {

constexpr std::uint32_t kMagic = 0x4A4F5552;

// The three texts follow.
struct StoredEvent {
  std::uint32_t magic;
  std::array<std::uint32_t, 3> sizes;
  std::uint64_t amount;
  std::int64_t start;
  std::int64_t end;
  std::uint64_t track;
  std::int32_t device;
  std::int32_t process;
  EventKind kind;
  std::uint8_t flags;
};

int openJournal(const char* variable) {
  const char* path = std::getenv(variable);
  return path != nullptr ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
}

void append(const Event& event) {
  const std::array texts{event.name, event.details[0], event.details[1]};
  StoredEvent stored{
      kMagic,       {},       event.amount, event.start, event.end, event.track != 0 ? event.track : gettid(),
      event.device, getpid(), event.kind,   event.flags};
  std::ranges::transform(texts, stored.sizes.begin(), &std::string_view::size);
  std::string bytes(reinterpret_cast<const char*>(&stored), sizeof stored);
  for (const std::string_view text : texts) bytes += text;
  // One write, which other threads and processes cannot split.
  if (write(detail::file, bytes.data(), bytes.size()) != std::ssize(bytes))
    logLineOnce("cannot write to the temporary folder, so the record and the trace will be incomplete");
}

bool isNew(const Event& event) {
  // Never destroyed: exit handlers call CUDA.
  static auto* const noted = new std::set<std::array<std::uint64_t, 4>>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  return noted
      ->insert({static_cast<std::uint64_t>(event.kind), shortHash(event.name), shortHash(event.details[0]),
                shortHash(event.details[1])})
      .second;
}

bool noteProcess() {
  note({.kind = EventKind::Process, .name = program_invocation_name});
  if (dlsym(RTLD_DEFAULT, "Py_IsInitialized") == nullptr) return true;
  std::error_code ignored;
  const auto* program = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  note({.kind = EventKind::Python, .name = std::filesystem::absolute(program, ignored).native()});
  return true;
}

void noteNewLibraries() {
  [[maybe_unused]] static const bool isNoted = noteProcess();
  static std::atomic<unsigned long long> loadsSeen = 0;
  bool isFirst = true;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* first) {
        if (std::exchange(*static_cast<bool*>(first), false)) {
          if (loadsSeen.exchange(library->dlpi_adds) == library->dlpi_adds) return 1;
        }
        if (*library->dlpi_name != '\0') noteOnce({.kind = EventKind::Library, .name = library->dlpi_name});
        return 0;
      },
      &isFirst);
}

bool isQuery(std::string_view call) {
  constexpr std::array<std::string_view, 9> kQueries{
      "cuCtxGet",      "cuCtxSetCurrent", "cuDeviceGet",         "cuDevicePrimaryCtx", "cuDriverGet",
      "cuFuncGetName", "cuGetError",      "cuStreamIsCapturing", "cuPointerGet"};
  return std::ranges::any_of(kQueries, [&](std::string_view start) { return call.starts_with(start); });
}

}  // namespace

int detail::file = openJournal(kJournalVariable);

void openRealJournal() {
  if (!isOn()) detail::file = openJournal(kRealJournalVariable);
}

std::int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void note(const Event& event) noexcept {
  if (!isOn()) return;
  const int programsError = errno;
  try {
    append(event);
  } catch (const std::bad_alloc&) {
    std::fputs("nogpu: out of memory, so the record and the trace will be incomplete\n", stderr);
  }
  errno = programsError;
}

void noteOnce(const Event& event) noexcept {
  if (isOn() && isNew(event)) note(event);
}

void noteCall(const Event& call) noexcept {
  if (!isOn()) return;
  // A runtime asks first, and starts the driver or makes a context if that fails.
  const bool isProbe = call.amount == CUDA_ERROR_NOT_INITIALIZED ||
                       call.amount == CUDA_ERROR_INVALID_CONTEXT ||
                       call.amount == CUDA_ERROR_CONTEXT_IS_DESTROYED;
  if (isQuery(call.name) && (call.amount == CUDA_SUCCESS || isProbe)) return;
  noteNewLibraries();
  const bool isRoutine = call.name == "cuInit" || call.name.starts_with("cuGetProcAddress");
  if (call.amount != CUDA_ERROR_NOT_READY && (call.amount != CUDA_SUCCESS || !isRoutine)) note(call);
}

void noteImage(const void* image, std::optional<std::size_t> size) noexcept {
  if (!isOn()) return;
  try {
    for (const std::string& target : image::targetsOf(image::imageBytes(image, size)))
      noteOnce({.kind = EventKind::Target, .name = target});
  } catch (const std::exception&) {
    return;  // the driver reports a damaged image
  }
}

const char* transferDirection(bool fromHost, bool toHost) {
  if (fromHost) return toHost ? "host_to_host" : "host_to_device";
  return toHost ? "device_to_host" : "device_to_device";
}

bool readJournal(std::string_view bytes, const std::function<void(const Event&)>& visit) {
  for (StoredEvent stored{}; !bytes.empty();) {
    if (bytes.size() < sizeof stored) return false;
    std::memcpy(&stored, bytes.data(), sizeof stored);
    bytes.remove_prefix(sizeof stored);
    if (stored.magic != kMagic) return false;
    std::array<std::string_view, 3> texts;
    for (std::size_t index = 0; index < texts.size(); ++index) {
      if (stored.sizes[index] > bytes.size()) return false;
      texts[index] = bytes.substr(0, stored.sizes[index]);
      bytes.remove_prefix(texts[index].size());
    }
    visit({stored.kind,
           texts[0],
           {texts[1], texts[2]},
           stored.amount,
           stored.start,
           stored.end,
           stored.device,
           stored.track,
           stored.flags,
           stored.process});
  }
  return true;
}

}  // namespace nogpu::record
