#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace nogpu {

// Messages name the user's own line, not the header that was inlined there.
inline bool isLibraryHeader(std::string_view path) {
  const auto mentions = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
  return mentions("/include/") &&
         std::ranges::any_of(std::array{"/usr/", "/cuda", "/nvidia/", "/clang/"}, mentions);
}

// "a.cu:12" for "/src/a.cu:12".
inline std::string_view withoutFolders(std::string_view place) { return place.substr(place.rfind('/') + 1); }

}  // namespace nogpu
