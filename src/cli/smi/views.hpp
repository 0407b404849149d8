#pragma once

#include <span>
#include <vector>

#include "cli/smi/fields.hpp"

// What nvidia-smi prints, laid out as scripts expect it.
namespace nogpu::cli {

struct CsvFormat {
  bool header = true;
  bool units = true;
};

// The processes on these GPUs.
std::vector<Subject> processesOf(std::span<const Subject> gpus);

void printCsv(std::span<const Field* const> fields, std::span<const Subject> subjects, CsvFormat format);
void printList(std::span<const Subject> gpus);
void printTable(std::span<const Subject> gpus);
void printVersions();

}  // namespace nogpu::cli
