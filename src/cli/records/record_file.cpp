#include "cli/records/record_file.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "support/mapped_file.hpp"

namespace nogpu::cli {
namespace {

// A value of each field's type. An array's element stands for all, and so does the key "*".
constexpr std::string_view kShape = R"({
  "nogpu": "", "command": [""], "clock": "",
  "machine": {"gpu": "", "gpu_name": "", "target": "", "gpus": 0, "link": "", "driver": 0, "driver_release": "", "cuda_version": 0},
  "libraries": {"*": ""}, "python_packages": {"*": ""},
  "exit_status": 0, "seconds": 0.5, "default_stream": [""],
  "capture": {"begun": 0, "ended": 0, "refusals": 0},
  "targets": [""], "features": [""],
  "kernels": [{"name": "", "launches": 0, "seconds": 0.5, "images": [{"image": "", "path": ""}]}],
  "errors": [{"code": 0, "name": "", "call": "", "reason": "", "count": 0}],
  "launches": {"calls": 0, "kernels": 0, "graphs": 0},
  "transfers": {"*": {"count": 0, "bytes": 0}},
  "host_waits": {"count": 0, "round_trips": 0, "seconds": 0.5, "calls": {"*": 0}},
  "device": {"busy_seconds": 0.5, "idle_gaps": 0, "idle_seconds": 0.5, "longest_idle_seconds": 0.5},
  "peak_memory_bytes": 0,
  "outputs": {"stdout": {"bytes": 0, "digest": "", "start": ""},
              "copies": [{"bytes": 0, "distinct": 0, "digest": "", "digests": [""]}]},
  "unseen": {"*": ""}
})";

constexpr int kDeepestNesting = 32;
constexpr std::size_t kMostBytes = std::size_t{64} << 20;

template <typename... Args>
[[noreturn]] void reject(fmt::format_string<Args...> reason, Args&&... args) {
  fail(CUDA_ERROR_INVALID_VALUE, reason, std::forward<Args>(args)...);
}

void checkShape(const Json& value, const Json& shape, const std::string& place) {
  if (shape.is_number()) {
    const bool fits =
        shape.is_number_float() ? value.is_number() && value.get<double>() >= 0 : value.is_number_unsigned();
    if (!fits) reject("'{}' is not a {}number of at least 0", place, shape.is_number_float() ? "" : "whole ");
  } else if (value.type() != shape.type()) {
    reject("'{}' is of type {}, not {}", place, value.type_name(), shape.type_name());
  } else if (shape.is_array()) {
    for (std::size_t index = 0; index < value.size(); ++index)
      checkShape(value[index], shape[0], fmt::format("{}[{}]", place, index));
  } else if (shape.is_object()) {
    const bool isMap = shape.contains("*");
    for (const auto& field : (isMap ? value : shape).items()) {
      const std::string inner = place + (place.empty() ? "" : ".") + field.key();
      if (!value.contains(field.key())) reject("'{}' is missing", inner);
      checkShape(value[field.key()], shape[isMap ? "*" : field.key()], inner);
    }
  }
}

Json parse(std::string_view text) {
  if (text.empty()) reject("it is empty");
  if (text.size() > kMostBytes) reject("it is larger than {} MiB", kMostBytes >> 20);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    reject("it is UTF-16, and JSON must be UTF-8");
  // Copying a value recurses. The parser's own callback would make long arrays take quadratic time.
  const auto isTooDeep = [](const auto& self, const Json& value, int depth) -> bool {
    return value.is_structured() &&
           (depth > kDeepestNesting ||
            std::ranges::any_of(value, [&](const Json& inner) { return self(self, inner, depth + 1); }));
  };
  try {
    Json record = Json::parse(text);
    if (isTooDeep(isTooDeep, record, 0)) reject("it nests deeper than {} levels", kDeepestNesting);
    return record;
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    constexpr std::size_t kLongestReason = 200;
    reject("it is not JSON, or was cut short: {}", reason.substr(reason.find("] ") + 2, kLongestReason));
  }
}

void checkRecord(const Json& record) {
  if (!record.contains("format") || record["format"] != kRecordFormat)
    reject("its 'format' is not \"{}\"; make one with `nogpu run --record FILE`", kRecordFormat);
  checkShape(record, Json{{"version", 0}}, "");
  if (record["version"] != kRecordVersion) {
    reject("it is of version {}, and this nogpu reads version {}", record["version"].dump(), kRecordVersion);
  }
  checkShape(record, Json::parse(kShape), "");
  if (!isFromGpu(record) && record["clock"] != "cpu") reject(R"('clock' is neither "cpu" nor "gpu")");
}

}  // namespace

Json parseRecord(std::string_view text) {
  Json record = parse(text);
  checkRecord(record);
  return record;
}

Json readRecord(const std::filesystem::path& path) {
  const MappedFile file(path);
  try {
    return parseRecord(file.bytes());
  } catch (const Error& error) {
    reject("cannot use '{}' as a record: {}", path.string(), error.what());
  }
}

std::string describeMachine(const Json& record) {
  const Json& machine = record["machine"];
  const std::string link = machine["link"];
  return fmt::format("{}{}, R{}{}", machine["gpus"] > 1 ? machine["gpus"].dump() + " x " : "",
                     textOf(machine["gpu"]), machine["driver"].dump(),
                     machine["gpus"] > 1 && !link.empty() ? ", " + link : "");
}

std::string describeError(const Json& error) {
  const std::string call = error["call"];
  const std::string reason = error["reason"];
  return fmt::format("error {} ({}) from {}{}", error["code"].dump(), textOf(error["name"]),
                     call.empty() ? "the runtime" : call, reason.empty() ? "" : ": " + reason);
}

}  // namespace nogpu::cli
