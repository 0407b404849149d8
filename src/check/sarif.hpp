#pragma once

// The report, in SARIF 2.1.0. All the processes of a run add to one file.

#include <filesystem>

#include "check/finding.hpp"

namespace nogpu::check {

// These two give false if the file cannot be written.
bool startSarif(const std::filesystem::path& file);
bool addToSarif(const std::filesystem::path& file, const Finding& finding);

std::size_t countSarifResults(const std::filesystem::path& file);

}  // namespace nogpu::check
