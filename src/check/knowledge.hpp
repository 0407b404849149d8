#pragma once

// Happens-before. Whatever touches memory is an *actor* with a number: a thread, a thread's asynchronous
// copies, a copy in a stream. Each actor's accesses carry its own time.
//
// A vector clock would need an entry for each of millions of threads. But a warp, a block and a launch are
// runs of adjacent numbers, and a barrier gives a whole run one time, so a clock is kept as a step function.

#include <cstdint>
#include <memory>
#include <vector>

namespace nogpu::check {

using Actor = std::uint64_t;
using Time = std::uint32_t;

inline constexpr Time kForever = ~Time{0};

struct Actors {
  Actor begin = 0;
  Actor end = 0;
  bool holds(Actor actor) const { return actor - begin < end - begin; }
};

// For each actor, the time before which its accesses are known to have happened. A value, cheap to copy.
class Knowledge {
 public:
  Time of(Actor actor) const;
  bool empty() const { return steps_ == nullptr; }
  // All actors below this one have ended.
  Actor endedBelow() const;
  bool isSameAs(const Knowledge& other) const { return steps_ == other.steps_; }

  // Numbers from these on stand for the same actors, and say more or less of their accesses: that an alias
  // fence came after them, or only that the reads among them have happened.
  static constexpr Actor kBehindAliasFence = Actor{1} << 61;
  static constexpr Actor kOnlyReads = Actor{1} << 62;
  Knowledge behindAliasFence() const { return part({0, kBehindAliasFence}, kBehindAliasFence); }
  Knowledge onlyReads() const { return part({kOnlyReads, ~Actor{0}}, 0); }

  // Only of plain actors, and with `actors` taken as ended. That keeps it small.
  Knowledge withEnded(Actors actors) const;

  void add(const Knowledge& other);
  void add(Actors actors, Time time);

 private:
  struct Step {
    Actor begin;
    Time time;  // until the next step. It is 0 before the first, and in the last
    bool operator==(const Step&) const = default;
  };
  using Steps = std::vector<Step>;

  // No step may run across an end of `actors`.
  Knowledge part(Actors actors, Actor shift) const;
  static void coarsen(Steps& steps);
  static Steps& merge(const Steps& own, const Step* other, const Step* otherEnd);

  std::shared_ptr<const Steps> steps_;
};

}  // namespace nogpu::check
