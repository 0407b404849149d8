#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "machine/settings.hpp"

namespace nogpu::cli {

// The machine that a command is about: one from the profiles, or this one as its driver describes it.
struct Platform {
  machine::GpuProfile gpu{};
  machine::DriverProfile driver{};
  int gpuCount = 0;
  machine::Link link = machine::Link::Pcie;

  struct Probed {
    std::filesystem::path library;  // empty if there is no driver
    bool isNogpu = false;           // the environment leads to nogpu's own
    CUresult status = CUDA_SUCCESS;
    std::string failure;  // why it shows no GPU
    std::string gpuName;
    std::string release;
    bool hasMulticast = false;
    bool hasPeerAccess = false;
  };
  std::shared_ptr<const Probed> probed;  // null for profiles; the names above refer to it
};

Platform platformOf(const machine::Settings& settings);

// Asks the libcuda.so.1 that a program would load. It describes the first GPU.
Platform probePlatform();

}  // namespace nogpu::cli
