#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "cli/doctor/findings.hpp"
#include "tile/module.hpp"

namespace nogpu::cli {
namespace {

using tile::Opcode;
using tile::Operation;
using tile::ValueId;

// A loaded tile, perhaps reshaped, that starts a loop's value or is passed to its next round.
const Operation* findCarriedLoad(const tile::Kernel& kernel) {
  std::set<ValueId> loaded;
  const Operation* found = nullptr;
  forEachOperation(kernel.body, [&](const Operation& operation) {
    const Opcode opcode = operation.opcode();
    // A `for` takes its bounds and its step first.
    const std::size_t first = std::min<std::size_t>(operation.operands.size(), opcode == Opcode::For ? 3 : 0);
    const bool takesLoad = std::any_of(operation.operands.begin() + first, operation.operands.end(),
                                       [&](ValueId value) { return loaded.contains(value); });
    const bool passesOn = operation.info->family == tile::Family::Shaping || opcode == Opcode::Assume;
    if (opcode == Opcode::LoadPtr || opcode == Opcode::LoadView || (passesOn && takesLoad))
      loaded.insert(operation.results.at(0));
    if (found == nullptr && takesLoad &&
        (opcode == Opcode::For || opcode == Opcode::Loop || opcode == Opcode::Continue))
      found = &operation;
  });
  return found;
}

bool spansBeyond32Bits(const tile::Type& view) {
  double span = 0;
  for (std::size_t dimension = 0; dimension < view.extents.size(); ++dimension) {
    span += static_cast<double>(std::max<std::int64_t>(view.extents[dimension], 1) - 1) *
            static_cast<double>(std::max<std::int64_t>(view.strides.at(dimension), 1));
  }
  return span > INT32_MAX;
}

// Values at run time are unknown, but a view is given 64-bit extents or indices because they may be large.
const Operation* findLargeIndex(const tile::Kernel& kernel) {
  std::set<ValueId> large;
  const Operation* found = nullptr;
  const auto isWide = [&](ValueId value) { return kernel.types.at(value)->element.is(tile::Scalar::I64); };
  forEachOperation(kernel.body, [&](const Operation& operation) {
    const Opcode opcode = operation.opcode();
    const bool takesLarge =
        std::ranges::any_of(operation.operands, [&](ValueId value) { return large.contains(value); });
    if (opcode == Opcode::Constant && isWide(operation.results.at(0)) &&
        operation.text.size() >= sizeof(std::int64_t)) {
      std::int64_t value = 0;
      std::memcpy(&value, operation.text.data(), sizeof value);
      if (value > INT32_MAX) large.insert(operation.results[0]);
    } else if (takesLarge && !operation.results.empty() && isWide(operation.results[0])) {
      large.insert(operation.results[0]);
    }
    const bool isLargeView =
        opcode == Opcode::MakeTensorView && (spansBeyond32Bits(*kernel.types.at(operation.results.at(0))) ||
                                             std::ranges::any_of(operation.operands, isWide));
    if (found == nullptr && (isLargeView || std::ranges::any_of(operation.indices, isWide) ||
                             (opcode == Opcode::Offset && takesLarge)))
      found = &operation;
  });
  return found;
}

}  // namespace

std::vector<std::string> tileAdvisories(const tile::Module& module) {
  std::vector<std::string> advisories;
  for (const tile::Kernel& kernel : module.kernels) {
    for (const auto& [operation, pattern] :
         {std::pair{findCarriedLoad(kernel), "carries the result of a load round a loop"},
          {findLargeIndex(kernel), "can use indices beyond 2^31 - 1"}}) {
      if (operation == nullptr) continue;
      advisories.push_back(
          fmt::format("Tile kernel '{}' {} ({}). CUDA 13.5 is reported to miscompile some such kernels; the "
                      "exact conditions are "
                      "unconfirmed, so check its results on a GPU",
                      kernel.name, pattern, describePlace(*operation)));
    }
  }
  return advisories;
}

}  // namespace nogpu::cli
