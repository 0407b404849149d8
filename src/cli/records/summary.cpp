#include "cli/records/summary.hpp"

#include <algorithm>

#include "machine/features.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace nogpu::cli {
namespace {

using record::Event;
using record::EventKind;

constexpr std::size_t kMostListedDigests = 64;

double seconds(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

}  // namespace

void Summary::add(const Event& event) {
  const std::string name(event.name);
  switch (event.kind) {
    case EventKind::Library:
      software_.libraries.insert(name);
      break;
    case EventKind::Python:
      software_.pythonPrograms.insert(name);
      break;
    case EventKind::StreamMode:
      streamModes_.insert(name);
      break;
    case EventKind::Feature:
      features_.insert(name);
      break;
    case EventKind::Target:
      targets_.insert(name);
      break;
    case EventKind::Image:
      kernels_[name].images.emplace(event.details[0], event.details[1]);
      break;
    case EventKind::Call:
      addCall(event);
      break;
    case EventKind::RuntimeError:
      if (std::exchange(threads_[event.track].lastResult, event.amount) != event.amount) addError(event);
      break;
    case EventKind::Kernel:
    case EventKind::Work:
    case EventKind::Graph:
      addWork(event);
      break;
    case EventKind::Transfer:
      ++transfers_[name].count;
      transfers_[name].bytes += event.amount;
      if (!event.details[0].empty()) digestsBySize_[event.amount].emplace(event.details[0]);
      break;
    case EventKind::Memory:
      peakMemory_ = std::max(peakMemory_, event.amount);
      break;
    default:
      break;
  }
}

void Summary::addCall(const Event& call) {
  Thread& thread = threads_[call.track];
  thread.lastResult = call.amount;
  if ((call.flags & record::kLaunched) != 0) {
    ++launchCalls_;
    if (std::exchange(thread.phase, Phase::Launched) == Phase::Waited) ++roundTrips_;
  }
  if ((call.flags & record::kWaited) != 0) {
    ++waitCount_;
    ++waits_[std::string(call.name)];
    waitNanoseconds_ += call.end - call.start;
    if (thread.phase == Phase::Launched) thread.phase = Phase::Waited;
  }
  if (call.amount != CUDA_SUCCESS) return addError(call);
  if (const machine::FeatureRule* rule = machine::featureOfCall(call.name)) features_.emplace(rule->id);
  if (call.name.starts_with("cuStreamBeginCapture") || call.name.starts_with("cuStreamBeginRecapture"))
    ++capturesBegun_;
  if (call.name.starts_with("cuStreamEndCapture")) ++capturesEnded_;
}

void Summary::addError(const Event& call) {
  if (call.amount >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
      call.amount <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)
    ++captureRefusals_;
  auto known = std::ranges::find_if(
      errors_, [&](const Failure& each) { return each.code == call.amount && each.call == call.name; });
  if (known == errors_.end()) {
    known = errors_.insert(known, {call.amount, std::string(call.details[1]), std::string(call.name),
                                   std::string(call.details[0])});
  }
  ++known->count;
}

void Summary::addWork(const Event& work) {
  if (work.end > 0) busyByDevice_[work.device].emplace_back(work.start, work.end);
  if (work.kind == EventKind::Graph) {
    ++graphRuns_;
    features_.emplace("graphs");
  }
  if (work.kind != EventKind::Kernel) return;
  ++kernelRuns_;
  Kernel& kernel = kernels_[std::string(work.name)];
  ++kernel.launches;
  kernel.nanoseconds += work.end - work.start;
}

Json Summary::kernels() const {
  Json list = Json::array();
  for (const auto& [name, kernel] : kernels_) {
    Json images = Json::array();
    for (const auto& [image, path] : kernel.images) images.push_back({{"image", image}, {"path", path}});
    list.push_back({{"name", name},
                    {"launches", kernel.launches},
                    {"seconds", seconds(kernel.nanoseconds)},
                    {"images", images}});
  }
  return list;
}

Json Summary::device() {
  std::int64_t busy = 0;
  std::int64_t idle = 0;
  std::int64_t longest = 0;
  std::uint64_t gaps = 0;
  for (auto& [device, spans] : busyByDevice_) {
    std::ranges::sort(spans);
    std::int64_t reached = spans.front().first;
    for (const auto& [start, end] : spans) {
      const std::int64_t gap = std::max<std::int64_t>(0, start - reached);
      gaps += gap > 0 ? 1 : 0;
      idle += gap;
      longest = std::max(longest, gap);
      busy += std::max<std::int64_t>(0, end - std::max(start, reached));
      reached = std::max(reached, end);
    }
  }
  return {{"busy_seconds", seconds(busy)},
          {"idle_gaps", gaps},
          {"idle_seconds", seconds(idle)},
          {"longest_idle_seconds", seconds(longest)}};
}

// As sets, because streams may finish in any order.
Json Summary::copies() const {
  Json list = Json::array();
  for (const auto& [bytes, digests] : digestsBySize_) {
    const std::vector listed(digests.begin(),
                             std::next(digests.begin(), std::min(digests.size(), kMostListedDigests)));
    list.push_back({{"bytes", bytes},
                    {"distinct", digests.size()},
                    {"digest", contentHash(listOf(digests))},
                    {"digests", listed}});
  }
  return list;
}

void Summary::writeTo(Json& record) {
  record["libraries"] = software_.libraryVersions();
  record["python_packages"] = software_.pythonPackages();
  record["default_stream"] = streamModes_;
  record["capture"] = {{"begun", capturesBegun_}, {"ended", capturesEnded_}, {"refusals", captureRefusals_}};
  record["targets"] = targets_;
  record["features"] = features_;
  record["kernels"] = kernels();
  record["errors"] = Json::array();
  for (const Failure& error : errors_) {
    record["errors"].push_back({{"code", error.code},
                                {"name", error.name},
                                {"call", error.call},
                                {"reason", error.reason},
                                {"count", error.count}});
  }
  record["launches"] = {{"calls", launchCalls_}, {"kernels", kernelRuns_}, {"graphs", graphRuns_}};
  record["transfers"] = Json::object();
  for (const auto& [direction, traffic] : transfers_)
    record["transfers"][direction] = {{"count", traffic.count}, {"bytes", traffic.bytes}};
  record["host_waits"] = {{"count", waitCount_},
                          {"round_trips", roundTrips_},
                          {"seconds", seconds(waitNanoseconds_)},
                          {"calls", waits_}};
  record["device"] = device();
  record["peak_memory_bytes"] = peakMemory_;
  record["outputs"]["copies"] = copies();
}

}  // namespace nogpu::cli
