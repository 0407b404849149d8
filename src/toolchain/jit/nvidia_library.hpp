#pragma once

#include <filesystem>

namespace nogpu::toolchain {

// One of NVIDIA's own libraries. It is opened by its path, because nogpu's wrapper answers to its soname,
// and it is never closed.
class NvidiaLibrary {
 public:
  // Throws Error if it cannot be loaded.
  explicit NvidiaLibrary(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }

  // Throws Error if this version of the library lacks the function.
  template <typename Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  std::filesystem::path path_;
  void* handle_;
};

}  // namespace nogpu::toolchain

// The library's own version of a function that a header declares.
#define NVIDIA_FUNCTION(library, name) (library).function<decltype(name)>(#name)
