#include "check/knowledge.hpp"

#include <algorithm>
#include <array>

namespace nogpu::check {
namespace {

// Keeps a synchronisation's cost bounded, however many threads have taken part.
constexpr std::size_t kMostSteps = 256;

}  // namespace

Time Knowledge::of(Actor actor) const {
  if (empty()) return 0;
  const auto after = std::ranges::upper_bound(*steps_, actor, {}, &Step::begin);
  return after == steps_->begin() ? 0 : std::prev(after)->time;
}

Actor Knowledge::endedBelow() const {
  return !empty() && steps_->front() == Step{0, kForever} ? (*steps_)[1].begin : 0;
}

Knowledge Knowledge::part(Actors actors, Actor shift) const {
  Knowledge moved;
  if (empty()) return moved;
  Steps steps;
  for (const Step step : *steps_) {
    if (actors.holds(step.begin)) steps.push_back({step.begin + shift, step.time});
  }
  if (!steps.empty()) moved.steps_ = std::make_shared<const Steps>(std::move(steps));
  return moved;
}

Knowledge Knowledge::withEnded(Actors actors) const {
  Knowledge plain = part({0, kBehindAliasFence}, 0);
  plain.add(actors, kForever);
  return plain;
}

// Levels the narrowest stretch of steps at its highest time. That can hide a race, but never invents one.
void Knowledge::coarsen(Steps& steps) {
  const std::size_t merged = steps.size() - (kMostSteps / 2);
  std::size_t best = 0;
  const auto width = [&](std::size_t first) { return steps[first + merged].begin - steps[first].begin; };
  for (std::size_t first = 1; first + merged < steps.size(); ++first) {
    if (width(first) < width(best)) best = first;
  }
  const auto stretch = steps.begin() + static_cast<std::ptrdiff_t>(best);
  const auto end = stretch + static_cast<std::ptrdiff_t>(merged);
  stretch->time = std::ranges::max_element(stretch, end, {}, &Step::time)->time;
  steps.erase(stretch + 1, end);
}

Knowledge::Steps& Knowledge::merge(const Steps& own, const Step* other, const Step* otherEnd) {
  static thread_local auto* const result = new Steps;  // it outlives the thread's other objects
  result->clear();
  Time ownTime = 0;
  Time otherTime = 0;
  Time last = 0;
  for (auto step = own.begin(); step != own.end() || other != otherEnd;) {
    const Actor at =
        std::min(step != own.end() ? step->begin : ~Actor{0}, other != otherEnd ? other->begin : ~Actor{0});
    if (step != own.end() && step->begin == at) ownTime = (step++)->time;
    if (other != otherEnd && other->begin == at) otherTime = (other++)->time;
    if (std::max(ownTime, otherTime) != last) result->push_back({at, last = std::max(ownTime, otherTime)});
  }
  if (result->size() > kMostSteps) coarsen(*result);
  return *result;
}

void Knowledge::add(const Knowledge& other) {
  if (other.empty() || isSameAs(other)) return;
  if (empty()) {
    steps_ = other.steps_;
    return;
  }
  const Steps& merged = merge(*steps_, other.steps_->data(), other.steps_->data() + other.steps_->size());
  // Sharing the other's steps makes the next addition of them free.
  if (merged == *other.steps_) {
    steps_ = other.steps_;
  } else if (merged != *steps_) {
    steps_ = std::make_shared<const Steps>(merged);
  }
}

void Knowledge::add(Actors actors, Time time) {
  if (time == 0 || actors.begin == actors.end) return;
  const std::array<Step, 2> steps{{{actors.begin, time}, {actors.end, 0}}};
  if (empty()) {
    steps_ = std::make_shared<const Steps>(steps.begin(), steps.end());
  } else if (const Steps& merged = merge(*steps_, steps.begin(), steps.end()); merged != *steps_) {
    steps_ = std::make_shared<const Steps>(merged);
  }
}

}  // namespace nogpu::check
