#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "tile/module.hpp"

namespace nogpu::tile {

// Throws BytecodeError 200.
[[noreturn]] void rejectAt(std::size_t offset, std::string_view reason, const Location& location = {});

// Reads a part of a file, and never leaves it. Offsets count from the start of the file.
class Cursor {
 public:
  Cursor() = default;
  explicit Cursor(std::string_view bytes, std::size_t offset = 0) : rest_(bytes), offset_(offset) {}

  bool atEnd() const { return rest_.empty(); }
  bool isPadding() const { return rest_.find_first_not_of('\xCB') == std::string_view::npos; }
  std::size_t offset() const { return offset_; }
  std::string_view rest() const { return rest_; }

  template <typename... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> reason, Args&&... args) const {
    rejectAt(offset_, fmt::format(reason, std::forward<Args>(args)...));
  }

  Cursor take(std::uint64_t size);
  // Little-endian, of up to 8 bytes.
  std::uint64_t fixed(unsigned size);
  std::uint64_t varint();
  // Of items that each take a byte or more, so it is no more than the bytes that are left.
  std::size_t count();
  // A count, and then signed numbers of `size` bytes.
  std::vector<std::int64_t> list(unsigned size);
  // Skips padding, up to a multiple of `alignment` from `origin`.
  void align(std::uint64_t alignment, std::size_t origin);
  // The items of a table that fills the rest of the section that starts at `origin`.
  std::vector<Cursor> table(unsigned offsetSize, std::size_t origin);

  template <typename Enum>
  Enum choice(Enum last, std::string_view what) {
    const std::uint64_t value = varint();
    if (value > static_cast<std::uint64_t>(last)) reject("{} is not a known {}", value, what);
    return static_cast<Enum>(value);
  }

  // Reads an index into `items`.
  template <typename Items>
  auto& pick(Items& items, std::string_view what) {
    const std::uint64_t index = varint();
    if (index >= items.size()) reject("there is no {} {}", what, index);
    return items[index];
  }

 private:
  std::string_view rest_;
  std::size_t offset_ = 0;
};

}  // namespace nogpu::tile
