#include "cli/evidence/comparison.hpp"

#include <algorithm>
#include <map>

#include "cli/records/record_file.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace nogpu::cli {
namespace {

using Unit = Measure::Unit;
using Names = std::set<std::string>;

struct MeasureRule {
  const char* id;
  const char* name;
  Unit unit;
  const char* field;
};

// clang-format off
constexpr auto kMeasures = std::to_array<MeasureRule>({
  {"round-trips",    "Host round trips",     Unit::Count,   "/host_waits/round_trips"},
  {"host-waits",     "Host waits",           Unit::Count,   "/host_waits/count"},
  {"launch-calls",   "Launch calls",         Unit::Count,   "/launches/calls"},
  {"kernels",        "Kernels run",          Unit::Count,   "/launches/kernels"},
  {"to-host",        "Copies to the host",   Unit::Count,   "/transfers/device_to_host/count"},
  {"to-device",      "Copies to the device", Unit::Count,   "/transfers/host_to_device/count"},
  {"bytes-to-host",  "Bytes to the host",    Unit::Bytes,   "/transfers/device_to_host/bytes"},
  {"bytes-to-device","Bytes to the device",  Unit::Bytes,   "/transfers/host_to_device/bytes"},
  {"memory",         "Peak memory",          Unit::Bytes,   "/peak_memory_bytes"},
  {"run-time",       "Whole run",            Unit::Seconds, "/seconds"},
  {"busy-time",      "Device busy",          Unit::Seconds, "/device/busy_seconds"},
  {"idle-time",      "Device idle",          Unit::Seconds, "/device/idle_seconds"},
  {"wait-time",      "Host waiting",         Unit::Seconds, "/host_waits/seconds"},
});
// clang-format on

// Maps each element's key to the element.
template <typename Key>
std::map<Key, const Json*> indexed(const Json& list, const char* key) {
  std::map<Key, const Json*> index;
  for (const Json& element : list) index.emplace(element[key].get<Key>(), &element);
  return index;
}

// Calls `visit` for every key of either list, with null where one lacks it.
template <typename Key, typename Visit>
void forEachPair(const Json& before, const Json& after, const char* key, const Visit& visit) {
  auto old = indexed<Key>(before, key);
  auto fresh = indexed<Key>(after, key);
  for (const auto& [name, element] : fresh) old.try_emplace(name);
  for (const auto& [name, element] : old) visit(name, element, fresh[name]);
}

// The first line that differs, from each.
std::pair<std::string, std::string> firstDifference(const Json& before, const Json& after) {
  constexpr std::size_t kShown = 120;
  const std::string old = before["start"];
  const std::string fresh = after["start"];
  if (old == fresh) return {"digest " + textOf(before["digest"]), "digest " + textOf(after["digest"])};
  const std::size_t place = std::ranges::mismatch(old, fresh).in1 - old.begin();
  const std::size_t line =
      std::max(place == 0 ? 0 : old.rfind('\n', place - 1) + 1, place - std::min(place, kShown / 2));
  const auto lineOf = [&](const std::string& text) {
    return line < text.size() ? text.substr(line, std::min(text.find('\n', line) - line, kShown))
                              : "(no more)";
  };
  return {lineOf(old), lineOf(fresh)};
}

std::string imagesOf(const Json* kernel) {
  if (kernel == nullptr) return "not used";
  return listOf((*kernel)["images"], [](const Json& image) {
    return textOf(image["path"]) + (textOf(image["path"]).empty() ? "" : " ") + textOf(image["image"]);
  });
}

bool needsJit(const Json& kernel) {
  return std::ranges::any_of(kernel["images"], [](const Json& image) { return image["path"] == "jit"; });
}

class Comparer {
 public:
  Comparer(const Json& before, const Json& after, const ComparisonRules& rules)
      : before_(before), after_(after), rules_(rules) {}

  Comparison result() && {
    compareEndings();
    if (bothSee("outputs.copies")) compareCopies();
    compareErrors();
    compareKernels(bothSee("kernels.images.path"));
    if (bothSee("features")) compareFeatures();
    if (!bothSee("events") && result_.behaviour != Change::Regressed) result_.behaviour = Change::Unknown;
    comparePerformance();
    return std::move(result_);
  }

 private:
  bool bothSee(const char* field) {
    for (const Json* record : {&before_, &after_}) {
      if (!(*record)["unseen"].contains(field)) continue;
      result_.notCompared.emplace_back(field);
      return false;
    }
    return true;
  }

  void add(Difference difference) {
    if (rules_.ignored.contains(difference.kind)) return;
    result_.behaviour = std::max(result_.behaviour, difference.change);
    result_.differences.push_back(std::move(difference));
  }

  // Where the baseline failed, its outputs are no standard.
  Change ifOutputDiffers() const {
    return before_["exit_status"] != 0 && after_["exit_status"] == 0 ? Change::Changed : Change::Regressed;
  }

  void compareEndings() {
    const Json& status = after_["exit_status"];
    if (before_["exit_status"] != status)
      add({"status", "Exit status", before_["exit_status"].dump(), status.dump(),
           status == 0 ? Change::Improved : Change::Regressed});
    const Json& old = before_["outputs"]["stdout"];
    const Json& fresh = after_["outputs"]["stdout"];
    if (!bothSee("outputs.stdout") || old["digest"] == fresh["digest"]) return;
    const auto [oldLine, freshLine] = firstDifference(old, fresh);
    add({"stdout", "Standard output", oldLine, freshLine, ifOutputDiffers()});
  }

  // A program may bring back more or less than before. What both bring back must agree.
  void compareCopies() {
    const auto describe = [](const Json* copies) {
      return copies != nullptr ? fmt::format("{} ({:.8})", counted((*copies)["distinct"], "value"),
                                             (*copies)["digest"].get<std::string>())
                               : "none";
    };
    const auto holdsAll = [](const Json& all, const Json& some) {
      return some["distinct"] == some["digests"].size() &&
             std::ranges::includes(all["digests"].get<Names>(), some["digests"].get<Names>());
    };
    forEachPair<std::uint64_t>(
        before_["outputs"]["copies"], after_["outputs"]["copies"], "bytes",
        [&](std::uint64_t bytes, const Json* old, const Json* fresh) {
          const bool bothHave = old != nullptr && fresh != nullptr;
          if (bothHave && (*old)["digest"] == (*fresh)["digest"]) return;
          const bool disagrees = bothHave && !holdsAll(*old, *fresh) && !holdsAll(*fresh, *old);
          add({"copies", fmt::format("Copies of {} to the host", bytesText(bytes)), describe(old),
               describe(fresh), disagrees ? ifOutputDiffers() : Change::Changed});
        });
  }

  void compareErrors() {
    forEachPair<std::uint64_t>(
        before_["errors"], after_["errors"], "code",
        [&](std::uint64_t code, const Json* old, const Json* fresh) {
          if (old != nullptr && fresh != nullptr) return;
          add({"errors", fmt::format("Error {}", code), old != nullptr ? describeError(*old) : "none",
               fresh != nullptr ? describeError(*fresh) : "none",
               fresh != nullptr ? Change::Regressed : Change::Improved});
        });
  }

  // Kernels that changed alike share a row.
  void compareKernels(bool knowsPaths) {
    std::map<std::tuple<Change, std::string, std::string>, std::vector<std::string>> groups;
    forEachPair<std::string>(before_["kernels"], after_["kernels"], "name",
                             [&](const std::string& name, const Json* old, const Json* fresh) {
                               const bool bothHave = old != nullptr && fresh != nullptr;
                               if (bothHave && (!knowsPaths || imagesOf(old) == imagesOf(fresh))) return;
                               Change change = Change::Changed;
                               if (bothHave && needsJit(*old) != needsJit(*fresh))
                                 change = needsJit(*fresh) ? Change::Regressed : Change::Improved;
                               groups[{change, imagesOf(old), imagesOf(fresh)}].push_back(name);
                             });
    for (const auto& [key, names] : groups) {
      const auto& [change, old, fresh] = key;
      const std::string name = briefName(names[0]);
      add({"paths", names.size() > 1 ? fmt::format("{} and {} more", name, names.size() - 1) : name, old,
           fresh, change});
    }
  }

  void compareFeatures() {
    const Names old = before_["features"];
    const Names fresh = after_["features"];
    for (const std::string& feature : old) {
      if (!fresh.contains(feature))
        add({"features", "Feature " + feature, "used", "not used", Change::Regressed});
    }
    for (const std::string& feature : fresh) {
      if (!old.contains(feature))
        add({"features", "Feature " + feature, "not used", "used", Change::Changed});
    }
  }

  // Empty if they can be compared.
  std::string whyIncomparable() const {
    if (isFromGpu(before_) != isFromGpu(after_))
      return "One record is from a real GPU and one from nogpu, and CPU times are never set against GPU "
             "times.";
    if (before_["unseen"].contains("events") || after_["unseen"].contains("events"))
      return "A record is incomplete.";
    if (before_["exit_status"] != after_["exit_status"])
      return "The runs ended differently, so they did not do the same work.";
    if (before_["unseen"].contains("transfers") != after_["unseen"].contains("transfers"))
      return "Only one run was made with --real, which counts less.";
    return "";
  }

  void comparePerformance() {
    result_.basis = whyIncomparable();
    if (!result_.basis.empty()) {
      result_.performance = Change::Unknown;
      return;
    }
    const bool isTimed = isFromGpu(before_);
    result_.basis = isTimed ? "The times of one run each on a real GPU decide, and so does memory."
                            : "Counts decide. The times are nogpu's on a CPU, and say nothing about a GPU.";
    for (const MeasureRule& rule : kMeasures) {
      const Json::json_pointer field(rule.field);
      const double old = before_.value(field, 0.0);
      const double fresh = after_.value(field, 0.0);
      const double slack = rule.unit == Unit::Count ? 0 : rules_.tolerance * old;
      Change change = Change::Same;
      if (std::abs(fresh - old) > slack) change = fresh > old ? Change::Regressed : Change::Improved;
      const std::string_view id = rule.id;
      const bool matters =
          isTimed ? id == "run-time" || id == "busy-time" || id == "memory" : rule.unit != Unit::Seconds;
      const bool decides = matters && !rules_.ignored.contains(rule.id);
      const char* clock = isTimed ? " (GPU run)" : " (CPU time)";
      result_.measures.push_back({rule.id, rule.name + std::string(rule.unit == Unit::Seconds ? clock : ""),
                                  rule.unit, old, fresh, change, decides});
      if (decides) result_.performance = std::max(result_.performance, change);
    }
  }

  const Json& before_;
  const Json& after_;
  const ComparisonRules& rules_;
  Comparison result_;
};

}  // namespace

const char* nameOf(Change change) {
  return std::array{"same", "changed", "improved", "regressed", "unknown"}.at(
      static_cast<std::size_t>(change));
}

std::string Measure::text(double value) const {
  constexpr double kMostBytes = 1e19;
  if (unit == Unit::Bytes) return bytesText(static_cast<std::uint64_t>(std::min(value, kMostBytes)));
  if (unit == Unit::Count) return fmt::format("{:.0f}", value);
  return value < 1 ? fmt::format("{:.2f} ms", value * 1000) : fmt::format("{:.2f} s", value);
}

Comparison compareRecords(const Json& before, const Json& after, const ComparisonRules& rules) {
  for (const std::string& name : rules.ignored) {
    if (std::ranges::count(kDifferenceKinds, name) == 0 &&
        std::ranges::count(kMeasures, name, &MeasureRule::id) == 0)
      fail(CUDA_ERROR_INVALID_VALUE, "cannot ignore '{}'; choose from: {}, {}", name,
           listOf(kDifferenceKinds), listOf(kMeasures, &MeasureRule::id));
  }
  return Comparer(before, after, rules).result();
}

}  // namespace nogpu::cli
