#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace nogpu {

// 128 bits as 32 hexadecimal digits: for cache keys, not for security.
std::string contentHash(std::string_view bytes);

std::uint64_t shortHash(std::string_view bytes);

}  // namespace nogpu
