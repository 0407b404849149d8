#pragma once

#include <filesystem>

#include "cli/output.hpp"

// The file that --record writes; docs/records.md describes it. Within a version, fields may only be added,
// and a reader passes over those that it does not know.
namespace nogpu::cli {

inline constexpr std::string_view kRecordFormat = "nogpu-record";
inline constexpr int kRecordVersion = 1;

// Every field of version 1 is then there, with its type. Throws Error, which names the field.
Json parseRecord(std::string_view text);
// Its Error names the file too.
Json readRecord(const std::filesystem::path& path);

// Whether its times are a real GPU's.
inline bool isFromGpu(const Json& record) { return record["clock"] == "gpu"; }

// "h100, R580"
std::string describeMachine(const Json& record);
// "error 209 (CUDA_ERROR_NO_BINARY_FOR_GPU) from cuLibraryLoadData: REASON"
std::string describeError(const Json& error);

}  // namespace nogpu::cli
