#pragma once

#include <string>
#include <vector>

#include "toolchain/environment.hpp"

// `chosen` holds the NOGPU_* variables that options gave. Errors are thrown.
namespace nogpu::cli {

// These become another program, and return an exit status only if that fails.
int run(const toolchain::Variables& chosen, std::vector<std::string> words);
int nvcc(std::vector<std::string> arguments);

// The command when it is called by that name. Returns its exit status.
int nvidiaSmi(std::vector<std::string> arguments);

void printEnvironment(const toolchain::Variables& chosen, bool json);
void printGpus(bool json);
void printCache(bool json);
void clearCache(bool json);

}  // namespace nogpu::cli
