#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "machine/target.hpp"

namespace nogpu::image {

enum class InputKind : std::uint8_t { Ptx, Cubin, Fatbin, HostObject, HostArchive, LtoIr };

// By the contents. Empty if they are none of these.
std::optional<InputKind> inputKind(std::string_view bytes);

// What one input of a device link contributes.
struct LinkCode {
  std::vector<std::string> ptx;
  // LTO-IR, bare or inside a fatbin, which only nvJitLink can turn into PTX.
  std::vector<std::string> ltoIr;
};

// With `prefersLtoIr`, a fatbin that holds LTO-IR contributes that.
// Throws Error: 200 damaged, 209 built for another target or only as SASS.
LinkCode readLinkInput(std::string_view bytes, machine::Target target, bool prefersLtoIr);

}  // namespace nogpu::image
