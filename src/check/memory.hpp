#pragma once

// The checkers' record of each allocation. It outlives a free, until the address is used again. Thread-safe.

#include <optional>

#include "check/conflicts.hpp"
#include "check/shadow.hpp"

namespace nogpu::check {

struct Extent {
  std::uint64_t address = 0;
  std::uint64_t size = 0;

  std::uint64_t end() const { return address + size; }
  bool holds(std::uint64_t first, std::uint64_t bytes) const {
    return first - address < size && bytes <= size - (first - address);
  }
};

// The one that holds `address`, or else the nearest. There must be some.
const abi::NamedRange& nearestOf(std::span<const abi::NamedRange> ranges, std::uint64_t address);
// "byte 3 of", "0 bytes past the end of" or "4 bytes before the start of".
std::string relationTo(Extent extent, std::uint64_t address);

class Memory;
using MemoryPtr = std::shared_ptr<Memory>;

class Memory final : public abi::MemoryWatch, public std::enable_shared_from_this<Memory> {
 public:
  // `maker` is the thread that called malloc, if one did.
  static MemoryPtr create(const abi::MemoryFacts& facts, std::optional<Party> maker = std::nullopt);
  // Null unless one holds the address. The device heap gives way to its pieces.
  static MemoryPtr at(std::uint64_t address);
  // The same, or else one that a pointer may have run out of.
  static MemoryPtr near(std::uint64_t address);
  // A live mapping that starts at or before that place in its file, or null.
  static MemoryPtr mapping(abi::PlaceInFile place);
  // Changes when some memory begins or ends.
  static std::uint64_t generation() { return generationCount.load(std::memory_order_relaxed); }
  static void reportLeaks();
  static void forgiveLeaks();

  void beginIn(abi::Order& order) override;
  void expectEnd() override;
  void endIn(abi::Order& order) override;
  void end() override;
  void abandon() override;
  void assumeWritten() override;
  void holdVariables(std::vector<abi::NamedRange> variables) override;
  void endBy(const Party& freer, const IsOrdered& isOrdered);

  const abi::MemoryFacts& facts() const { return facts_; }
  Extent extent() const { return {facts_.address, facts_.size}; }
  bool isPiece() const { return maker_.has_value(); }
  bool isFreed() const;
  // What may be touched at `address`: a variable, or else all of it. It need not hold the address.
  Extent usableAt(std::uint64_t address) const;
  Side describe(std::uint64_t address) const;
  std::optional<Side> describeFree() const;

  struct Contents {
    std::shared_ptr<Shadow> shadow;  // null if no check needs it, or the memory is not live
    bool knowsWritten = false;
    bool keepsHistory = false;
    bool isSound = false;  // the use is sure to lie within the memory's life
  };
  Contents contents();
  // The same, and reports a use that is not sound.
  Contents use(const Party& user, std::uint64_t address, const IsOrdered& isOrdered, Repeats& repeats);

 private:
  enum class Stage : std::uint8_t { Awaited, Live, Freed };
  struct Table;

  Memory(const abi::MemoryFacts& facts, std::optional<Party> maker);
  static Table& table();
  void enter(bool replacesLive);
  void reportLeak() const;

  static inline std::atomic<std::uint64_t> generationCount = 0;

  const abi::MemoryFacts facts_;
  const std::optional<Party> maker_;
  const CallSite origin_;
  std::atomic<bool> isHeap_ = false;
  mutable std::mutex mutex_;
  std::vector<abi::NamedRange> variables_;
  Stage stage_;
  bool endIsExpected_ = false;
  bool knowsWritten_;
  std::optional<Stamp> born_;
  std::optional<Party> freer_;
  std::shared_ptr<Shadow> shadow_;
};

}  // namespace nogpu::check
