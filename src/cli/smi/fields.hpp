#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "machine/gpu_status.hpp"
#include "machine/ledger.hpp"

namespace nogpu::cli {

// One line of a query: a GPU and, for --query-compute-apps, a process on it.
struct Subject {
  machine::GpuStatus gpu;
  machine::ProcessUse process;
};

// Empty where there is no such figure: a CPU has no GPU's temperature, power or load.
using FieldValue = std::optional<std::string>;

struct Field {
  std::string_view name;     // as the header shows it
  std::string_view aliases;  // separated by commas
  std::string_view unit;
  FieldValue (*value)(const Subject&);
};

std::span<const Field> gpuFields();
std::span<const Field> processFields();

// Null if there is none by that name or alias.
const Field* findField(std::span<const Field> fields, std::string_view name);

}  // namespace nogpu::cli
