#include "machine/machine_file.hpp"

#include <algorithm>
#include <array>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "support/toml.hpp"

namespace nogpu::machine {
namespace {

constexpr std::array<std::pair<std::string_view, const char*>, 6> kKeys{
    {{"gpu", "NOGPU_GPU"},
     {"gpus", "NOGPU_GPUS"},
     {"link", "NOGPU_LINK"},
     {"driver", "NOGPU_DRIVER"},
     {"os", "NOGPU_OS"},
     {"driver_mode", "NOGPU_DRIVER_MODE"}}};

[[noreturn]] void reject(const toml::source_region& place, std::string_view reason) {
  fail(CUDA_ERROR_INVALID_VALUE, "line {}: {}", place.begin.line, reason);
}

std::string keyName(const toml::key& key) {
  std::string name = normalized(key.str());
  std::ranges::replace(name, '-', '_');
  return name;
}

std::string textOf(const toml::key& key, const toml::node& value) {
  if (const auto* number = value.as_integer()) return std::to_string(number->get());
  if (const auto* text = value.as_string(); text != nullptr && !normalized(text->get()).empty())
    return text->get();
  reject(key.source(), fmt::format("'{}' must be a whole number, or a name in quotes", key.str()));
}

toml::table parseOrReject(std::string_view text) {
  if (text.size() > kMostMachineFileBytes)
    fail(CUDA_ERROR_INVALID_VALUE, "it is larger than {} bytes", kMostMachineFileBytes);
  if (text.find('\0') != std::string_view::npos)
    fail(CUDA_ERROR_INVALID_VALUE, "it is not UTF-8 text, which TOML must be");
  try {
    return parseToml(text);
  } catch (const toml::parse_error& error) {
    reject(error.source(),
           fmt::format("it is not TOML, in which a line reads gpu = \"h100\" ({})", error.description()));
  }
}

}  // namespace

MachineFile parseMachineFile(std::string_view text) {
  const toml::table table = parseOrReject(text);
  // First, because a later version may have other keys.
  for (const auto& [key, value] : table) {
    if (keyName(key) == "version" && normalized(textOf(key, value)) != std::to_string(kMachineFileVersion)) {
      reject(key.source(), fmt::format("it is of version {}, and this nogpu reads version {}",
                                       textOf(key, value), kMachineFileVersion));
    }
  }
  MachineFile file;
  for (const auto& [key, value] : table) {
    const std::string name = keyName(key);
    if (name == "version") continue;
    const auto* known = std::ranges::find(kKeys, name, [](const auto& row) { return row.first; });
    if (known == kKeys.end()) {
      reject(key.source(), fmt::format("unknown key '{}'; the keys are version, {}, all outside any [table]",
                                       key.str(), listOf(kKeys, [](const auto& row) { return row.first; })));
    }
    if (!file.emplace(known->second, textOf(key, value)).second)
      reject(key.source(), fmt::format("'{}' is given twice", name));
  }
  return file;
}

MachineFile readMachineFile(const std::filesystem::path& path) {
  const auto text = readFile(path);
  if (!text) fail(CUDA_ERROR_INVALID_VALUE, "cannot read the machine file '{}'", path.string());
  try {
    return parseMachineFile(*text);
  } catch (const Error& error) {
    fail(error.code(), "machine file '{}': {}", path.string(), error.what());
  }
}

}  // namespace nogpu::machine
