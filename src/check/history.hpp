#pragma once

// What is remembered of the accesses to one aligned word of four bytes.

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>
#include <utility>

#include "abi/block_watch.hpp"
#include "check/knowledge.hpp"

namespace nogpu::check {

using abi::Strength;

inline constexpr unsigned kWordBytes = 4;

// Who made an access, when, and of what kind.
class Stamp {
 public:
  static constexpr unsigned kActorShift = 26;
  static constexpr Actor kActorLimit = Actor{1} << (64 - kActorShift);
  static constexpr Time kLastTime = (1U << (kActorShift - 4)) - 1;

  Stamp() = default;
  Stamp(Actor actor, Time time, Strength strength, bool writes)
      : bits_((actor << kActorShift) | (std::min(time, kLastTime) << 4) |
              (static_cast<unsigned>(strength) << 1) | (writes ? 1 : 0)) {}

  Actor actor() const { return bits_ >> kActorShift; }
  Time time() const { return (bits_ >> 4) & kLastTime; }
  Strength strength() const { return static_cast<Strength>((bits_ >> 1) & 7); }
  bool isStrong() const { return strength() != Strength::Weak; }
  bool writes() const { return (bits_ & 1) != 0; }
  bool operator==(const Stamp&) const = default;

 private:
  std::uint64_t bits_ = 0;
};

struct Access {
  static constexpr unsigned kNoSite = 0xFFFF;
  static constexpr unsigned kWholeWord = 0xF;
  static constexpr unsigned kThroughAlias = 0x10;

  Stamp stamp;
  std::uint16_t site = kNoSite;
  std::uint8_t marks = kWholeWord;  // a bit for each byte, and kThroughAlias
  bool observes = false;            // a strong read that orders the writes it may see before itself
};

// The bytes of the word at `word` that lie in [begin, end).
inline unsigned bytesWithin(std::uint64_t word, std::uint64_t begin, std::uint64_t end) {
  const unsigned skipped = begin > word ? begin - word : 0;
  return ((1U << std::min<std::uint64_t>(end - word, kWordBytes)) - 1) >> skipped << skipped;
}

// Three accesses are enough to find a race if barriers and streams are all that orders them: the last write,
// and the two reads that are farthest apart. Zeros are an empty history.
class History {
 public:
  // Calls conflict(earlier, isOrdered) for each earlier access that overlaps, unless both only read, or they
  // are ordered and took the same way to the memory.
  template <typename IsOrdered, typename Conflict>
  [[gnu::always_inline]] void add(const Access& access, const IsOrdered& isOrdered,
                                  const Conflict& conflict) {
    const Stamp stamp = access.stamp;
    unsigned marks = marks_;
    unsigned place = kSlots;
    unsigned ordered = 0;
    unsigned ownMarks = access.marks;
    for (unsigned slot = 0; slot < kSlots; ++slot) {
      const unsigned held = (marks >> (slot * kMarkBits)) & kMarks;
      if (held != 0) {
        const Stamp earlier = stamps_[slot];
        const bool before = isOrdered(earlier);
        const bool sameWay = ((held ^ access.marks) & Access::kThroughAlias) == 0;
        if ((earlier.writes() || stamp.writes()) && (!before || !sameWay) &&
            (held & access.marks & Access::kWholeWord) != 0) [[unlikely]]
          conflict(Access{earlier, sites_[slot], static_cast<std::uint8_t>(held)}, before);
        if (earlier == stamp && sites_[slot] == access.site && sameWay) {
          ownMarks |= held;
        } else if ((held & ~access.marks) != 0 || !sameWay || !replaces(access, earlier, before)) {
          ordered |= before ? 1U << slot : 0;
          continue;
        }
        marks &= ~(kMarks << (slot * kMarkBits));
      }
      place = std::min(place, slot);
    }
    if (place == kSlots) place = leastNeeded(stamp, ordered);
    stamps_[place] = stamp;
    sites_[place] = access.site;
    marks_ = (marks & ~(kMarks << (place * kMarkBits))) | (ownMarks << (place * kMarkBits));
  }

  // The same for a weak access to the whole word. False, with nothing changed, if it is not that simple.
  template <bool Writes, typename IsOrdered>
  [[gnu::always_inline]] bool addQuietly(Stamp stamp, std::uint16_t site, const IsOrdered& isOrdered) {
    unsigned marks = marks_;
    if ((marks & kFirstBytes) * Access::kWholeWord != marks) return false;
    unsigned place = Writes ? 0 : kSlots;
    unsigned ordered = 0;
    const auto allows = [&](unsigned slot) __attribute__((always_inline)) {
      const unsigned own = kMarks << (slot * kMarkBits);
      if ((marks & own) != 0) {
        const bool conflicts = Writes || stamps_[slot].writes();
        if (!isOrdered(stamps_[slot])) return !conflicts;
        ordered |= 1U << slot;
        if (conflicts && !Writes) return true;
        marks &= ~own;
      }
      place = slot;
      return true;
    };
    if (!allows(2) || !allows(1) || !allows(0)) return false;
    if (place == kSlots) place = leastNeeded(stamp, ordered);
    stamps_[place] = stamp;
    sites_[place] = site;
    marks_ = marks | (Access::kWholeWord << (place * kMarkBits));
    return true;
  }

  // Whether it holds reads by two of `readers` that are at least `apart`, and otherwise only an actor below
  // `ended`. Another worker may be changing it, and will then see those reads.
  bool isReadWidely(Actors readers, Actor apart, Actor ended) const {
    const auto reads = [&](Stamp stamp) { return !stamp.writes() && readers.holds(stamp.actor()); };
    return marks_ == kFirstBytes * Access::kWholeWord && stamps_[0].actor() < ended && reads(stamps_[1]) &&
           reads(stamps_[2]) &&
           std::max(stamps_[1].actor(), stamps_[2].actor()) -
                   std::min(stamps_[1].actor(), stamps_[2].actor()) >=
               apart;
  }

  // Visits each write that it holds of all those bytes.
  template <typename Visit>
  void visitWrites(unsigned bytes, const Visit& visit) const {
    for (unsigned slot = 0; slot < kSlots; ++slot) {
      if (((marks_ >> (slot * kMarkBits)) & bytes) == bytes && stamps_[slot].writes()) visit(stamps_[slot]);
    }
  }

  template <typename Fits>
  bool holdsWrite(unsigned bytes, const Fits& fits) const {
    bool found = false;
    visitWrites(bytes, [&](Stamp write) { found = found || fits(write); });
    return found;
  }

  bool empty() const { return marks_ == 0; }

 private:
  static constexpr unsigned kSlots = 3;
  static constexpr unsigned kMarkBits = 5;
  static constexpr unsigned kMarks = (1U << kMarkBits) - 1;

  static constexpr unsigned kFirstBytes = 1U | (1U << kMarkBits) | (1U << (2 * kMarkBits));

  // Whether anything that races with the earlier access would also race with this one.
  static bool replaces(const Access& access, Stamp earlier, bool isOrdered) {
    const Stamp stamp = access.stamp;
    if (access.observes && earlier.writes() && earlier.isStrong()) return true;
    return isOrdered && (stamp.writes() || !earlier.writes()) &&
           (!stamp.isStrong() || stamp.strength() == earlier.strength());
  }

  // Of reads and writes, the commoner sort gives way; of those an ordered one, or else the nearest.
  unsigned leastNeeded(Stamp stamp, unsigned ordered) const {
    unsigned writes = 0;
    for (const Stamp held : stamps_) writes += held.writes() ? 1 : 0;
    unsigned best = 0;
    Actor least = ~Actor{0};
    for (unsigned slot = 0; slot < kSlots; ++slot) {
      const Actor distance = ((ordered >> slot) & 1) != 0 ? 0 : 1 + (stamps_[slot].actor() ^ stamp.actor());
      if (stamps_[slot].writes() != (writes >= 2) || distance >= least) continue;
      least = distance;
      best = slot;
    }
    return best;
  }

  std::array<Stamp, kSlots> stamps_;
  std::array<std::uint16_t, kSlots> sites_{};
  std::uint16_t marks_ = 0;
};

}  // namespace nogpu::check
