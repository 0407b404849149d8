#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// How users name devices. These take the devices' UUIDs, and give places among them.
namespace nogpu::machine {

// By its number, or by a unique start of its UUID.
std::optional<int> findDevice(const std::string& id, const std::vector<std::string>& uuids);
// Those that a value of CUDA_VISIBLE_DEVICES names. Throws Error 100 for none, and 101 for one named twice.
std::vector<int> chooseDevices(const std::string& list, const std::vector<std::string>& uuids);
// The machine's GPUs that this process's CUDA_VISIBLE_DEVICES leaves. Throws the same.
std::vector<int> visibleGpus();

// MPS can offer a locality domain as a device. With no domain these give the GPU's own.
std::string uuidOfPart(int gpuIndex, std::optional<int> domain);
std::string nameOfPart(std::string_view gpuName, std::optional<int> domain);

}  // namespace nogpu::machine
