#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

// While a run is recorded, each of its processes appends events to one file, so that a crash loses none.
// The command makes the record and the trace from that file. Its format is private to one build.
namespace nogpu::record {

// These hold the file's path. The second is for `run --real`, in which nogpu's own libraries note nothing.
inline constexpr const char* kJournalVariable = "NOGPU_JOURNAL";
inline constexpr const char* kRealJournalVariable = "NOGPU_REAL_JOURNAL";

enum class EventKind : std::uint8_t {
  Process,       // name: the program
  Library,       // name: the path of a loaded library
  Python,        // name: the program that started an interpreter
  StreamMode,    // name: "legacy" or "per-thread"
  Feature,       // name
  Target,        // name: what a loaded image was built for
  Image,         // name: a kernel; details: its image and its path
  Call,          // name: the function; amount: its result; details: an error's reason and name; flags
  RuntimeError,  // as for a call; it often repeats the error of the call before it
  Kernel,        // name; details: its shape and its engine
  Work,          // name: what else a stream ran
  Graph,         // name: a launch of a whole graph
  Transfer,      // name: its direction; amount: bytes; details: the digest of what reached the host
  Memory,        // amount: the bytes in use on the device
  Range,         // name: an NVTX range
  Mark,          // name: an NVTX mark
};

// Flags of a call.
inline constexpr std::uint8_t kWaited = 1;    // for the device
inline constexpr std::uint8_t kLaunched = 2;  // a kernel or a graph
// Of a kernel or other work: its track is an executable graph and not a stream.
inline constexpr std::uint8_t kInGraph = 4;

struct Event {
  EventKind kind = EventKind::Process;
  std::string_view name;
  std::array<std::string_view, 2> details;
  std::uint64_t amount = 0;
  std::int64_t start = 0;  // from now()
  std::int64_t end = 0;
  std::int32_t device = 0;
  std::uint64_t track = 0;  // a stream; 0 stands for the calling thread
  std::uint8_t flags = 0;
  std::int32_t process = 0;  // note() sets it
};

namespace detail {
extern int file;
}
inline bool isOn() { return detail::file >= 0; }
// For the libraries that serve `run --real`.
void openRealJournal();

// Nanoseconds on a clock that all processes share.
std::int64_t now();

// These do nothing unless isOn(), and are thread-safe.
void note(const Event& event) noexcept;
// Drops an event whose kind and texts this process has already noted.
void noteOnce(const Event& event) noexcept;
// A call of the Driver API. Queries that programs make all the time are dropped.
void noteCall(const Event& call) noexcept;

// The targets of an image that is being loaded, as image::select() takes it.
void noteImage(const void* image, std::optional<std::size_t> size) noexcept;

// The name of a transfer.
const char* transferDirection(bool fromHost, bool toHost);

// An event that was cut short, as by a full disk, ends the reading; then it returns false.
bool readJournal(std::string_view bytes, const std::function<void(const Event&)>& visit);

}  // namespace nogpu::record
