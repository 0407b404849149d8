#pragma once

#include <string>
#include <vector>

#include "image/link_inputs.hpp"
#include "machine/target.hpp"

namespace nogpu::toolchain {

// Has NVIDIA's nvJitLink optimise the LTO-IR of `code` into one PTX file, which links with the PTX of `code`.
// `options` are those of the program's own link. Throws Error with the linker's log.
std::string compileLtoIr(const image::LinkCode& code, machine::Target target,
                         std::vector<std::string> options);

}  // namespace nogpu::toolchain
