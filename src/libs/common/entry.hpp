#pragma once

// How the libraries refuse. Their functions throw, and the entries that scripts/generate_library.py writes
// turn that into a status and a line on standard error.

#include <cuda.h>
#include <fmt/core.h>
#include <library_types.h>

#include <cstdint>
#include <string>

namespace nogpu::libs {

using Index = std::int64_t;

// The statuses that every library has, each under its own name and number.
enum class Fault : std::uint8_t { NotInitialized, InvalidValue, NotSupported, NoMemory, Execution, Internal };
extern const int kStatusOfFault[];

struct Refusal {
  int status;
  std::string reason;  // empty for a routine answer
};

[[noreturn]] void throwRefusal(int status, fmt::string_view reason, fmt::format_args args);

template <typename... Args>
[[noreturn]] void refuse(int status, fmt::string_view reason, const Args&... args) {
  throwRefusal(status, reason, fmt::make_format_args(args...));
}

template <typename... Args>
[[noreturn]] void refuse(Fault fault, fmt::string_view reason, const Args&... args) {
  refuse(kStatusOfFault[static_cast<int>(fault)], reason, args...);
}

template <typename... Args>
void require(bool condition, const char* reason, const Args&... args) {
  if (!condition) refuse(Fault::InvalidValue, reason, args...);
}

template <typename... Args>
void requireSupport(bool condition, const char* reason, const Args&... args) {
  if (!condition) refuse(Fault::NotSupported, reason, args...);
}

void requireAtLeast(const char* name, Index value, Index least);
void requireWithin(const char* name, Index value, Index least, Index most);
void requireEqual(const char* name, Index value, const char* otherName, Index other);

template <typename T>
T& deref(T* pointer, const char* name = "the pointer to the result") {
  require(pointer != nullptr, "{} is null", name);
  return *pointer;
}

// Refuses if a call of the driver failed.
void check(CUresult result);

// Makes the runtime's context current, as a first call of the runtime would. Returns the compute
// capability: 90.
int startDevice();

int versionPart(libraryPropertyType part, int major, int minor, int patch);

// The API function that this thread is in.
const char*& currentCall();

// Returns the status for the exception in flight, and writes its reason.
int reportCurrentException() noexcept;

// The latest reason that this library gave, on any thread.
std::string lastReason();

int refuseUnsupported(const char* name) noexcept;

template <typename Body>
int entry(const char* name, const Body& body) noexcept {
  currentCall() = name;
  try {
    body();
    return 0;
  } catch (...) {
    return reportCurrentException();
  }
}

}  // namespace nogpu::libs
