#include "cli/records/trace.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include "cli/output.hpp"
#include "record/journal.hpp"

namespace nogpu::cli {
namespace {

using record::Event;
using record::EventKind;

constexpr int kTraceVersion = 1;

std::string literal(std::string_view text) { return jsonText(text, -1); }

// `numbers` counts the streams in the order in which they first show.
std::string trackName(const Event& event, std::map<std::uint64_t, std::size_t>& numbers) {
  if (event.kind == EventKind::Range || event.kind == EventKind::Mark)
    return fmt::format("Thread {}: NVTX", event.track);
  if (event.kind == EventKind::Call) return fmt::format("Thread {}: calls", event.track);
  if ((event.flags & record::kInGraph) != 0)
    return fmt::format("GPU {}: graph {}", event.device, event.track);
  return fmt::format("GPU {}: stream {}", event.device,
                     numbers.try_emplace(event.track, numbers.size()).first->second);
}

std::string argumentsOf(const Event& event) {
  if (event.kind == EventKind::Call && event.amount != 0)
    return fmt::format(R"("error":{},"reason":{})", literal(event.details[1]), literal(event.details[0]));
  if (event.kind == EventKind::Call)
    return (event.flags & record::kWaited) != 0 ? R"("host waits":true)" : "";
  if (event.details[0].empty()) return "";
  return R"("shape":)" + literal(event.details[0]) +
         (event.details[1].empty() ? "" : R"(,"engine":)" + literal(event.details[1]));
}

class TraceWriter {
 public:
  explicit TraceWriter(std::int64_t origin) : origin_(origin) {}

  void nameProcess(int process, std::string_view name) {
    add(fmt::format(R"("ph":"M","name":"process_name","pid":{},"args":{{"name":{}}})", process,
                    literal(name)));
  }

  void addMemory(const Event& event) {
    add(fmt::format(R"("ph":"C","name":"GPU {} memory","pid":{},"ts":{},"args":{{"bytes":{}}})", event.device,
                    event.process, microseconds(event.start - origin_), event.amount));
  }

  // Slices of one row must nest, so work that overlaps in any other way goes to further rows.
  void addTrack(int process, const std::string& name, std::vector<Event>& events) {
    std::ranges::sort(events, {}, [](const Event& event) { return std::pair(event.start, -event.end); });
    std::vector<Row> rows;
    for (const Event& event : events) {
      auto row = std::ranges::find_if(rows, [&](Row& each) { return each.takes(event); });
      if (row == rows.end()) {
        row = rows.insert(row, {++lastRow_, {event.end}});
        add(fmt::format(R"("ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":{}}})", process,
                        row->id, literal(name)));
      }
      const std::string extent = event.kind == EventKind::Mark
                                     ? R"("ph":"i","s":"t")"
                                     : R"("ph":"X","dur":)" + microseconds(event.end - event.start);
      add(fmt::format(R"({},"name":{},"pid":{},"tid":{},"ts":{},"args":{{{}}})", extent, literal(event.name),
                      process, row->id, microseconds(event.start - origin_), argumentsOf(event)));
    }
  }

  const std::string& events() const { return events_; }

 private:
  struct Row {
    int id;
    std::vector<std::int64_t> ends;  // of the slices that are open

    bool takes(const Event& event) {
      while (!ends.empty() && ends.back() <= event.start) ends.pop_back();
      const bool canNest = event.kind == EventKind::Range || event.kind == EventKind::Mark;
      if (!ends.empty() && (!canNest || event.end > ends.back())) return false;
      ends.push_back(event.end);
      return true;
    }
  };

  static std::string microseconds(std::int64_t nanoseconds) {
    return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
  }
  void add(std::string_view fields) { events_.append(events_.empty() ? "{" : ",\n{").append(fields) += '}'; }

  std::int64_t origin_;
  std::string events_;
  int lastRow_ = 1 << 22;  // above every process's number, which Perfetto would take for its main thread
};

}  // namespace

std::string makeTrace(std::string_view journal, bool isFromGpu) {
  std::map<int, std::string_view> programs;
  std::map<std::pair<int, std::string>, std::vector<Event>> tracks;
  std::vector<Event> memory;
  std::map<std::uint64_t, std::size_t> streamNumbers;
  std::int64_t origin = INT64_MAX;
  record::readJournal(journal, [&](const Event& event) {
    if (event.kind == EventKind::Process) programs[event.process] = event.name;
    if (event.start == 0) return;
    programs.try_emplace(event.process, "program");
    origin = std::min(origin, event.start);
    (event.kind == EventKind::Memory ? memory : tracks[{event.process, trackName(event, streamNumbers)}])
        .push_back(event);
  });

  TraceWriter writer(origin);
  for (const auto& [process, program] : programs) {
    writer.nameProcess(process, fmt::format("{} ({})", std::filesystem::path(program).filename().string(),
                                            isFromGpu ? "real GPU" : "nogpu: CPU times, not a GPU's"));
  }
  for (auto& [track, events] : tracks) writer.addTrack(track.first, track.second, events);
  for (const Event& event : memory) writer.addMemory(event);
  const Json about{
      {"format", "nogpu-trace"}, {"version", kTraceVersion}, {"clock", isFromGpu ? "gpu" : "cpu"}};
  return fmt::format("{{\"otherData\":{},\"traceEvents\":[\n{}\n]}}\n", jsonText(about, -1), writer.events());
}

}  // namespace nogpu::cli
