#pragma once

#include <string>
#include <string_view>

namespace nogpu::cli {

// A journal as a timeline in the JSON form that Perfetto opens.
std::string makeTrace(std::string_view journal, bool isFromGpu);

}  // namespace nogpu::cli
