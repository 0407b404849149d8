#pragma once

#include <string_view>
#include <vector>

#include "image/image.hpp"

// CUDA's rules for which code runs on a GPU, for each kind of image. They throw as select() does.
namespace nogpu::image {

struct Machine {
  const machine::GpuProfile& gpu;
  const machine::DriverProfile& driver;
};

// For PTX that the GPU's own driver would have to compile.
void requireKnownVersion(std::string_view ptx, const machine::DriverProfile& driver);

Selection chooseFromPtx(std::string_view ptx, Machine machine);
Selection chooseFromCubin(std::string_view cubin, Machine machine);
Selection chooseFromFatbin(std::string_view fatbin, Machine machine);
// After separate compilation the linked fatbin holds only cubins, and the fatbins of its parts hold the PTX.
Selection chooseFromLinked(std::string_view linked, const std::vector<std::string_view>& parts,
                           Machine machine);

// The PTX that a fatbin gives to a link for `target`. For the device runtime, nogpu's own.
std::vector<std::string> chooseForLink(std::string_view fatbin, machine::Target target);
// The same for a cubin.
std::vector<std::string> chooseCubinForLink(std::string_view cubin, machine::Target target);

}  // namespace nogpu::image
