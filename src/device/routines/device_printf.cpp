#include "device/routines/device_printf.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "support/error.hpp"
#include "support/numbers.hpp"

namespace nogpu::device {
namespace {

constexpr int kMaxArguments = 32;
// Bounds every width, precision and string, so that one call cannot exhaust the host's memory.
constexpr int kMaxFieldBytes = 1 << 20;

class Formatter {
 public:
  Formatter(const DeviceView& memory, std::string_view format, std::uint64_t arguments)
      : memory_(memory), rest_(format), next_(arguments) {}

  PrintfText run() {
    while (!rest_.empty()) {
      const std::size_t percent = std::min(rest_.find('%'), rest_.size());
      result_.text += rest_.substr(0, percent);
      rest_.remove_prefix(percent);
      if (!rest_.empty()) convert();
    }
    return result_;
  }

 private:
  template <typename Value>
  Value takeArgument() {
    next_ = alignUp(next_, sizeof(Value));
    const std::byte* bytes = memory_.translate(next_, sizeof(Value));
    ++result_.argumentCount;
    if (bytes == nullptr) {
      fail(CUDA_ERROR_ILLEGAL_ADDRESS, "printf's format asks for argument {}, which was not passed",
           result_.argumentCount);
    }
    Value value{};
    std::memcpy(&value, bytes, sizeof value);
    next_ += sizeof value;
    return value;
  }

  std::string_view take(std::string_view characters, std::size_t most = std::string_view::npos) {
    const std::string_view taken = rest_.substr(0, std::min(rest_.find_first_not_of(characters), most));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  int takeNumber() {
    if (!take("*", 1).empty()) return std::clamp(takeArgument<int>(), -kMaxFieldBytes, kMaxFieldBytes);
    int number = 0;
    for (const char digit : take("0123456789"))
      number = std::min((number * 10) + (digit - '0'), kMaxFieldBytes);
    return number;
  }

  // `conversion` is built here from checked parts, and takes the width and the precision as arguments.
  template <typename Value>
  void append(const std::string& conversion, Value value) {
    const int length = std::snprintf(nullptr, 0, conversion.c_str(), width_, precision_, value);
    if (length <= 0) return;
    const std::size_t start = result_.text.size();
    result_.text.resize(start + length);
    std::snprintf(&result_.text[start], length + 1, conversion.c_str(), width_, precision_, value);
  }

  void convert() {
    const std::string_view whole = rest_;
    take("%", 1);
    if (!take("%", 1).empty()) {
      result_.text += '%';
      return;
    }
    // CUDA prints the conversions beyond its limit as they stand.
    if (result_.argumentCount >= kMaxArguments) {
      result_.text += '%';
      return;
    }
    const std::string prefix = "%" + std::string(take("#0- +")) + "*.*";
    width_ = takeNumber();
    precision_ = take(".", 1).empty() ? -1 : takeNumber();
    const std::string_view size = take("hlzjt", 2);
    if (const std::string_view integer = take("diouxX", 1); !integer.empty()) {
      if (size.empty() || size[0] == 'h') {
        append(prefix + std::string(size == "hh" ? size : size.substr(0, 1)) + integer[0],
               takeArgument<int>());
      } else {
        append(prefix + "ll" + integer[0], takeArgument<long long>());
      }
    } else if (const std::string_view real = take("eEfFgGaA", 1); !real.empty()) {
      append(prefix + real[0], takeArgument<double>());
    } else if (!take("c", 1).empty()) {
      append(prefix + 'c', takeArgument<int>());
    } else if (!take("p", 1).empty()) {
      append(prefix + 'p', takeArgument<void*>());
    } else if (!take("s", 1).empty()) {
      appendString(prefix + 's');
    } else {
      result_.text += whole.substr(0, whole.size() - rest_.size());
    }
  }

  void appendString(const std::string& conversion) {
    const auto address = takeArgument<std::uint64_t>();
    const std::size_t limit = precision_ < 0 ? kMaxFieldBytes : precision_;
    const std::string text =
        address == 0 ? "(null)" : readDeviceString(memory_, address, limit, "a string for printf's %s");
    append(conversion, text.c_str());
  }

  const DeviceView& memory_;
  std::string_view rest_;
  std::uint64_t next_;
  int width_ = 0;
  int precision_ = -1;
  PrintfText result_;
};

}  // namespace

std::string readDeviceString(const DeviceView& memory, std::uint64_t address, std::size_t limit,
                             const char* what) {
  // A translation can be slow, so it covers several bytes unless the allocation ends among them.
  constexpr std::size_t kStride = 64;
  std::string text;
  while (text.size() < limit) {
    const std::uint64_t next = address + text.size();
    std::size_t count = std::min(kStride - (next % kStride), limit - text.size());
    const std::byte* bytes = memory.translate(next, count);
    if (bytes == nullptr) bytes = memory.translate(next, count = 1);
    if (bytes == nullptr) {
      fail(CUDA_ERROR_ILLEGAL_ADDRESS, "{} is at {:#x}, which is {}", what, next, memory.describe(next));
    }
    const auto* characters = reinterpret_cast<const char*>(bytes);
    const std::size_t length = strnlen(characters, count);
    text.append(characters, length);
    if (length < count) break;
  }
  return text;
}

PrintfText formatPrintf(const DeviceView& memory, std::uint64_t format, std::uint64_t arguments) {
  const std::string text = readDeviceString(memory, format, kMaxFieldBytes, "printf's format");
  return Formatter(memory, text, arguments).run();
}

}  // namespace nogpu::device
