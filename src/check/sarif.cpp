#include "check/sarif.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "support/files.hpp"

namespace nogpu::check {
namespace {

using Json = nlohmann::json;

// The file itself is replaced at each write, so the lock is on its folder.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& file)
      : descriptor_(open(file.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    if (descriptor_ >= 0) flock(descriptor_, LOCK_EX);
  }
  ~FolderLock() {
    if (descriptor_ >= 0) close(descriptor_);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_;
};

Json emptyLog() {
  Json log;
  log["version"] = "2.1.0";
  log["$schema"] =
      "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
  Json& run = log["runs"][0];
  run["tool"]["driver"]["name"] = "nogpu";
  for (const RuleInfo& rule : kRules) {
    Json& entry = run["tool"]["driver"]["rules"].emplace_back();
    entry["id"] = rule.id;
    entry["shortDescription"]["text"] = rule.summary;
  }
  run["results"] = Json::array();
  return log;
}

// Null unless the file is such a report.
Json readLog(const std::filesystem::path& file) {
  const Json log = Json::parse(readFile(file).value_or(""), nullptr, false);
  const Json::json_pointer results("/runs/0/results");
  return log.contains(results) && log[results].is_array() ? log : Json();
}

bool write(const std::filesystem::path& file, const Json& log) {
  return writeFileAtomically(file, log.dump(1, ' ', false, Json::error_handler_t::replace) + '\n');
}

// SARIF reads brackets as links and braces as placeholders.
std::string plainText(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '[' || letter == ']' || letter == '\\') escaped += '\\';
    if (letter == '{' || letter == '}') escaped += letter;
    escaped += letter;
  }
  return escaped;
}

std::string uriOf(std::string_view path) {
  std::string uri = path.starts_with('/') ? "file://" : "";
  for (const unsigned char letter : path) {
    const bool isPlain = (letter < 0x80 && std::isalnum(letter) != 0) ||
                         std::string_view("/-._~").find(static_cast<char>(letter)) != std::string_view::npos;
    uri += isPlain ? std::string(1, static_cast<char>(letter)) : fmt::format("%{:02X}", letter);
  }
  return uri;
}

Json locationOf(const Side& side) {
  Json location;
  location["message"]["text"] = plainText(side.text);
  if (!side.owner.empty()) location["logicalLocations"][0]["fullyQualifiedName"] = side.owner;
  const std::string_view place = side.place;
  const std::size_t colon = place.rfind(':');
  unsigned line = 0;
  if (colon != std::string_view::npos &&
      std::from_chars(place.data() + colon + 1, place.end(), line).ptr == place.end() && line > 0) {
    location["physicalLocation"]["artifactLocation"]["uri"] = uriOf(place.substr(0, colon));
    location["physicalLocation"]["region"]["startLine"] = line;
  }
  return location;
}

}  // namespace

bool startSarif(const std::filesystem::path& file) { return write(file, emptyLog()); }

bool addToSarif(const std::filesystem::path& file, const Finding& finding) {
  Json result;
  result["ruleId"] = infoOf(finding.rule).id;
  result["ruleIndex"] = static_cast<int>(finding.rule);
  result["level"] = finding.rule == Rule::VolatileExchange ? "warning" : "error";
  result["message"]["text"] = plainText(format(finding));
  for (const Side& side : finding.sides)
    result[result.contains("locations") ? "relatedLocations" : "locations"].push_back(locationOf(side));

  const FolderLock lock(file);
  Json log = readLog(file);
  std::error_code ignored;
  if (log.is_null() && exists(file, ignored) && file_size(file, ignored) != 0) return false;
  if (log.is_null()) log = emptyLog();
  log["runs"][0]["results"].push_back(std::move(result));
  return write(file, log);
}

std::size_t countSarifResults(const std::filesystem::path& file) {
  Json log = readLog(file);
  return log.is_null() ? 0 : log["runs"][0]["results"].size();
}

}  // namespace nogpu::check
