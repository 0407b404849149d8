#include "support/demangle.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace nogpu {

std::string demangle(const std::string& name) {
  // Separate compilation puts the file's identity before a static kernel's name.
  if (const std::size_t own = name.find("__Z"); name.starts_with("__nv_static_") && own != std::string::npos)
    return demangle(name.substr(own + 1));
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> text(
      __cxxabiv1::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  return text != nullptr ? text.get() : name;
}

}  // namespace nogpu
