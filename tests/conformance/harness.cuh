// What a conformance program needs: main(), test cases, checks and device arrays.
// It uses CUDA's public API alone, so that the programs also run on a real GPU.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

namespace harness {

// Turns a hang into a failure that names its case.
constexpr unsigned kSecondsPerCase = 300;

struct Case {
  const char* name;
  void (*body)();
};

inline std::vector<Case>& cases() {
  static std::vector<Case> all;
  return all;
}

inline bool addCase(const char* name, void (*body)()) noexcept {
  cases().push_back({name, body});
  return true;
}

// What a case that loops is working on, for the message if it fails.
inline std::string& context() {
  static std::string text;
  return text;
}

// Skips the exit handlers, which could wait for a kernel that the failed case has left spinning.
[[noreturn]] inline void failCase(const char* file, int line, const std::string& what) {
  std::fprintf(stderr, "%s:%d: failed: %s %s\n", file, line, what.c_str(), context().c_str());
  std::fflush(nullptr);
  _exit(EXIT_FAILURE);
}

template <typename... Args>
std::string formatted(const char* format, Args... args) {
  std::string text(std::snprintf(nullptr, 0, format, args...), '\0');
  std::snprintf(text.data(), text.size() + 1, format, args...);
  return text;
}

template <typename T>
std::string describe(const T& value) {
  if constexpr (std::is_floating_point_v<T>) {
    return formatted("%.17g (%a)", static_cast<double>(value), static_cast<double>(value));
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    return formatted(std::is_signed_v<T> ? "%lld (%#llx)" : "%llu (%#llx)", static_cast<long long>(value),
                     static_cast<long long>(value));
  } else if constexpr (std::is_same_v<T, std::string> || std::is_array_v<T>) {
    return '"' + std::string(value) + '"';
  } else if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
    return formatted("%p", value);
  } else {
    return "an object";
  }
}

template <typename A, typename B>
std::string describeDifference(const A& left, const B& right) {
  return describe(left) + " is not " + describe(right);
}

template <typename A, typename B>
std::string describeDifference(const std::vector<A>& left, const std::vector<B>& right) {
  if (left.size() != right.size()) return "the size " + describeDifference(left.size(), right.size());
  std::size_t index = 0;
  while (index + 1 < left.size() && left[index] == right[index]) ++index;
  return formatted("at index %zu, ", index) + describeDifference(left[index], right[index]);
}

template <typename A, typename B>
void checkEqual(const A& left, const B& right, const char* text, const char* file, int line) {
  if (!(left == right)) failCase(file, line, text + (": " + describeDifference(left, right)));
}

// A template, so that only programs that call the driver API need its library.
template <typename Status>
void checkOk(Status status, const char* text, const char* file, int line) {
  if (status == 0) return;
  const char* name = "an unknown error";
  if constexpr (std::is_same_v<Status, CUresult>) {
    cuGetErrorName(status, &name);
  } else {
    name = cudaGetErrorName(status);
  }
  failCase(file, line, formatted("%s gave %s (%d)", text, name, static_cast<int>(status)));
}

// The parent never touches CUDA, so each case starts with a fresh driver and may leave a sticky error.
inline bool passesInOwnProcess(const Case& test) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(kSecondsPerCase);
    test.body();
    std::exit(EXIT_SUCCESS);
  }
  int status = -1;
  const bool passed = child > 0 && waitpid(child, &status, 0) == child && status == 0;
  std::printf("%s %s", passed ? "ok    " : "FAILED", test.name);
  if (WIFSIGNALED(status)) std::printf(" (%s)", strsignal(WTERMSIG(status)));
  std::printf("\n");
  return passed;
}

}  // namespace harness

#define TEST_CASE(name)                                                                       \
  static void testCase_##name();                                                              \
  [[maybe_unused]] static const bool kAdded##name = harness::addCase(#name, testCase_##name); \
  static void testCase_##name()

#define CHECK(...) ((__VA_ARGS__) ? void() : harness::failCase(__FILE__, __LINE__, #__VA_ARGS__))
#define CHECK_EQ(...) harness::checkEqual(__VA_ARGS__, "CHECK_EQ(" #__VA_ARGS__ ")", __FILE__, __LINE__)
#define CHECK_OK(...) harness::checkOk((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

template <typename T>
class DeviceArray {
 public:
  // The elements start as zero bytes.
  explicit DeviceArray(std::size_t count) : DeviceArray(std::vector<T>(count)) {}
  explicit DeviceArray(const std::vector<T>& values) : count_(values.size()) {
    CHECK_OK(cudaMalloc(&data_, bytes()));
    CHECK_OK(cudaMemcpy(data_, values.data(), bytes(), cudaMemcpyHostToDevice));
    // A copy from pageable memory may return early, and non-blocking streams would not wait for it.
    CHECK_OK(cudaStreamSynchronize(nullptr));
  }
  // Unchecked, because a case may end with a sticky error.
  ~DeviceArray() { cudaFree(data_); }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;

  T* get() const { return data_; }
  std::size_t size() const { return count_; }
  std::size_t bytes() const { return count_ * sizeof(T); }

  std::vector<T> toHost() const {
    std::vector<T> values(count_);
    CHECK_OK(cudaMemcpy(values.data(), data_, bytes(), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_ = nullptr;
  std::size_t count_;
};

// With a name, runs that case in this process, where a debugger can follow it.
int main(int argc, char** argv) {  // NOLINT(misc-definitions-in-headers)
  int passed = 0;
  int failed = 0;
  for (const harness::Case& test : harness::cases()) {
    if (argc < 2) {
      ++(harness::passesInOwnProcess(test) ? passed : failed);
    } else if (std::strcmp(argv[1], test.name) == 0) {
      test.body();
      ++passed;
    }
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return passed > 0 && failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
