#pragma once

#include <string>

namespace nogpu::ptx {

// The text of docs/ptx-support.md, from the form tables.
std::string supportPage();

}  // namespace nogpu::ptx
