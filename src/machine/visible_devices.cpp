#include "machine/visible_devices.hpp"

#include <algorithm>
#include <numeric>
#include <sstream>

#include "machine/attributes.hpp"
#include "machine/settings.hpp"
#include "support/error.hpp"

namespace nogpu::machine {

std::optional<int> findDevice(const std::string& id, const std::vector<std::string>& uuids) {
  std::vector<int> matches;
  for (int index = 0; index < std::ssize(uuids); ++index) {
    if ((id.starts_with("GPU-") && uuids[index].starts_with(id)) || id == std::to_string(index))
      matches.push_back(index);
  }
  return matches.size() == 1 ? std::optional(matches.front()) : std::nullopt;
}

std::vector<int> chooseDevices(const std::string& list, const std::vector<std::string>& uuids) {
  std::vector<int> chosen;
  std::istringstream items(list);
  for (std::string item; std::getline(items, item, ',');) {
    std::erase(item, ' ');
    const auto index = findDevice(item, uuids);
    if (!index) break;  // CUDA keeps the devices before an invalid item
    if (std::ranges::count(chosen, *index) > 0)
      fail(CUDA_ERROR_INVALID_DEVICE, "CUDA_VISIBLE_DEVICES names GPU {} twice", *index);
    chosen.push_back(*index);
  }
  if (chosen.empty()) throw Error(CUDA_ERROR_NO_DEVICE, "");
  return chosen;
}

std::vector<int> visibleGpus() {
  std::vector<int> all(settings().gpuCount);
  std::iota(all.begin(), all.end(), 0);
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return all;
  std::vector<std::string> uuids(all.size());
  std::ranges::transform(all, uuids.begin(), [](int index) { return uuidOfPart(index, std::nullopt); });
  return chooseDevices(list, uuids);
}

std::string uuidOfPart(int gpuIndex, std::optional<int> domain) {
  return deviceUuid(*settings().gpu, gpuIndex + (kMostGpus * (domain.value_or(-1) + 1)));
}

std::string nameOfPart(std::string_view gpuName, std::optional<int> domain) {
  return domain ? fmt::format("{} MLOPart {}", gpuName, *domain) : std::string(gpuName);
}

}  // namespace nogpu::machine
