#pragma once

#include <string>
#include <utility>
#include <vector>

namespace nogpu::toolchain {

using Variables = std::vector<std::pair<std::string, std::string>>;

// What makes builds find nogpu's toolkit and programs load its libraries. Applying it twice changes nothing.
Variables takeoverVariables();

// DT_RPATH outranks LD_LIBRARY_PATH. If that would give `program` other CUDA libraries, preloads nogpu's.
Variables preloadVariables(const std::string& program);

void setVariables(const Variables& variables);

}  // namespace nogpu::toolchain
