#include "tile/cursor.hpp"

#include <bit>

#include "support/numbers.hpp"

namespace nogpu::tile {

void rejectAt(std::size_t offset, std::string_view reason, const Location& location) {
  throw BytecodeError(CUDA_ERROR_INVALID_IMAGE,
                      fmt::format("invalid Tile IR bytecode at offset {}: {}", offset, reason), location);
}

Cursor Cursor::take(std::uint64_t size) {
  if (size > rest_.size()) reject("it is cut short: {} bytes should follow, and {} do", size, rest_.size());
  const Cursor part(rest_.substr(0, size), offset_);
  rest_.remove_prefix(size);
  offset_ += size;
  return part;
}

std::uint64_t Cursor::fixed(unsigned size) {
  std::uint64_t value = 0;
  take(size).rest().copy(reinterpret_cast<char*>(&value), size);
  return value;
}

std::uint64_t Cursor::varint() {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 70; shift += 7) {
    const std::uint64_t byte = fixed(1);
    value |= (byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  reject("a number has more than 64 bits");
}

std::size_t Cursor::count() {
  const std::uint64_t items = varint();
  if (items > rest_.size()) reject("{} items cannot fit in the {} bytes that follow", items, rest_.size());
  return items;
}

std::vector<std::int64_t> Cursor::list(unsigned size) {
  const unsigned unused = 64 - (8 * size);
  std::vector<std::int64_t> numbers(count());
  for (std::int64_t& number : numbers) number = static_cast<std::int64_t>(fixed(size) << unused) >> unused;
  return numbers;
}

void Cursor::align(std::uint64_t alignment, std::size_t origin) {
  if (!std::has_single_bit(alignment)) reject("the alignment {} is not a power of two", alignment);
  const Cursor padding = take(alignUp(offset_ - origin, alignment) - (offset_ - origin));
  if (!padding.isPadding()) padding.reject("padding was expected");
}

std::vector<Cursor> Cursor::table(unsigned offsetSize, std::size_t origin) {
  std::vector<std::uint64_t> starts(atEnd() ? 0 : count());
  if (!starts.empty()) align(offsetSize, origin);
  for (std::uint64_t& start : starts) start = fixed(offsetSize);
  starts.push_back(rest_.size());
  std::vector<Cursor> items;
  for (std::size_t i = 0; i + 1 < starts.size(); ++i) {
    if (starts[i] > starts[i + 1] || starts[i + 1] > rest_.size())
      reject("item {} of a table lies outside it", i);
    items.emplace_back(rest_.substr(starts[i], starts[i + 1] - starts[i]), offset_ + starts[i]);
  }
  return items;
}

}  // namespace nogpu::tile
