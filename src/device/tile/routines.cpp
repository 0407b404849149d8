#include "device/tile/routines.hpp"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>

#include "device/routines/multimem.hpp"
#include "device/tile/boxes.hpp"
#include "support/error.hpp"

namespace nogpu::device {
namespace {

using abi::TileArgument;

constexpr std::size_t kMostFailuresListed = 32;

template <typename Value>
std::string printed(const std::string& conversion, Value value) {
  std::string text(std::max(0, std::snprintf(nullptr, 0, conversion.c_str(), value)), 0);
  std::snprintf(text.data(), text.size() + 1, conversion.c_str(), value);
  return text;
}

// One conversion of a format, which applies to every element of a tile.
class Conversion {
 public:
  // Takes it from the start of `format`, which follows the %.
  explicit Conversion(std::string_view& format) {
    constexpr std::size_t kMostDigits = 4;
    const auto take = [&](std::string_view characters, std::size_t most) {
      const std::string_view taken = format.substr(0, std::min(format.find_first_not_of(characters), most));
      format.remove_prefix(taken.size());
      return taken;
    };
    const std::string_view whole = format;
    prefix_ += take("#0- +", 5);
    prefix_ += take("0123456789", kMostDigits);
    if (!take(".", 1).empty()) prefix_.append(".").append(take("0123456789", kMostDigits));
    take("hlzjt", 2);
    letter_ = take("diouxXcpeEfFgGaA", 1);
    // A bare % stands for the type's own conversion.
    if (letter_.empty()) {
      format = whole;
      prefix_ = "%";
    }
  }

  std::string apply(const TileArgument& tile, std::uint64_t index) const {
    std::uint64_t bits = 0;
    std::memcpy(&bits, tile.elements + (index * tile.elementBytes), tile.elementBytes);
    const auto isOneOf = [&](std::string_view letters) {
      return !letter_.empty() && letters.find(letter_) != std::string_view::npos;
    };
    if (tile.isDouble != 0)
      return printed(prefix_ + (isOneOf("eEfFgGaA") ? letter_ : "f"), std::bit_cast<double>(bits));
    if (letter_ == "c") return printed(prefix_ + "c", static_cast<int>(bits));
    if (letter_ == "p") return printed(prefix_ + "p", reinterpret_cast<void*>(bits));
    if (isOneOf("ouxX")) return printed(prefix_ + "l" + letter_, bits);
    const unsigned unused = 64 - (8 * tile.elementBytes);
    return printed(prefix_ + "ld", static_cast<std::int64_t>(bits << unused) >> unused);
  }

 private:
  std::string prefix_ = "%";
  std::string letter_;
};

// As nested lists.
void appendTile(std::string& text, const Conversion& conversion, const TileArgument& tile,
                std::uint64_t dimension, std::uint64_t& next) {
  if (dimension == tile.rank) {
    text += conversion.apply(tile, next++);
    return;
  }
  for (std::int64_t i = 0; i < tile.shape[dimension]; ++i) {
    text += i == 0 ? "[" : ", ";
    appendTile(text, conversion, tile, dimension + 1, next);
  }
  text += ']';
}

std::string print(std::string_view format, std::span<const TileArgument> tiles) {
  std::string text;
  while (!format.empty()) {
    const bool isEscape = format.starts_with("%%");
    const char first = format.front();
    format.remove_prefix(isEscape ? 2 : 1);
    if (first != '%' || isEscape || tiles.empty()) {
      text += first;
      continue;
    }
    std::uint64_t next = 0;
    appendTile(text, Conversion(format), tiles.front(), 0, next);
    tiles = tiles.subspan(1);
  }
  return text;
}

[[noreturn]] void failAssertion(std::string_view message, const TileArgument& truths, std::string_view place,
                                Dim3 block) {
  std::uint64_t count = 1;
  for (std::uint64_t dimension = 0; dimension < truths.rank; ++dimension) count *= truths.shape[dimension];
  std::size_t failures = 0;
  for (std::uint64_t index = 0; index < count; ++index) {
    if (truths.elements[index] != std::byte{0} || ++failures > kMostFailuresListed) continue;
    std::string position;
    for (std::uint64_t dimension = 0, inner = count; dimension < truths.rank; ++dimension) {
      inner /= truths.shape[dimension];
      position += fmt::format("{}{}", dimension == 0 ? "" : ", ", index / inner % truths.shape[dimension]);
    }
    fmt::print("{}: tile block: [{}, {}, {}], position: [{}]: {}\n", place, block.x, block.y, block.z,
               position, message);
  }
  std::fflush(stdout);
  fail(CUDA_ERROR_ASSERT, "an assertion failed for {} of {} elements: {}", failures, count, message);
}

template <typename T>
T* at(std::uint64_t address) {
  return reinterpret_cast<T*>(address);
}

}  // namespace

std::string runTileRoutine(const DeviceView& memory, const abi::RoutineArguments& arguments, Dim3 block) {
  switch (static_cast<abi::TileRoutine>(arguments[0])) {
    case abi::TileRoutine::Print:
      return print(at<char>(arguments[1]), {at<TileArgument>(arguments[2]), arguments[3]});
    case abi::TileRoutine::Assert:
      failAssertion(at<char>(arguments[1]), *at<TileArgument>(arguments[2]), at<char>(arguments[3]), block);
    case abi::TileRoutine::Fault:
      throw Error(static_cast<CUresult>(arguments[2]), at<char>(arguments[1]));
    case abi::TileRoutine::Multimem:
      break;
  }
  const Runs runs = runsOf({at<abi::TileAxis>(arguments[5]), arguments[6]}, arguments[2]);
  forEachIndex(
      runs.axes, at<std::byte>(arguments[3]), arguments[4], [&](std::byte* tile, std::uint64_t address) {
        runMultimem(memory, std::bit_cast<abi::MultimemDetail>(arguments[1]), address, {tile, runs.bytes});
      });
  return "";
}

}  // namespace nogpu::device
