#pragma once

#include <array>
#include <string>

namespace nogpu::check {

// Where the program called nogpu. Taking it is cheap, and describing it is not.
class CallSite {
 public:
  static CallSite here();

  // Such as "cudaMemcpy". Empty if unknown.
  std::string function() const;
  // "src/a.cu:12", or without debug information "main". Empty if unknown.
  std::string place() const;
  bool operator==(const CallSite&) const = default;

 private:
  void* entry_ = nullptr;  // within the function that the program called
  std::array<void*, 5> callers_{};
};

}  // namespace nogpu::check
