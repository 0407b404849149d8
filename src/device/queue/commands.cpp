#include "device/queue/commands.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "device/exec/launch.hpp"
#include "support/log.hpp"

namespace nogpu::device {
namespace {

// Up to this size, handing a transfer to a worker takes longer than doing it.
constexpr std::uint64_t kInlineBytes = 256 << 10;
constexpr std::uint64_t kChunkBytes = 1 << 20;

// A place within an extent.
struct Position {
  std::uint64_t x, y, z;
  std::byte* in(const PitchedBytes& side) const {
    return side.first + (z * side.slicePitch) + (y * side.rowPitch) + x;
  }
};

// Calls visit(position, count) for each part of a row among the extent's bytes [begin, end).
template <typename Visit>
void forEachRun(Extent extent, std::uint64_t begin, std::uint64_t end, const Visit& visit) {
  const std::uint64_t row = begin / extent.width;
  Position position{begin % extent.width, row % extent.height, row / extent.height};
  while (begin < end) {
    const std::uint64_t count = std::min(extent.width - position.x, end - begin);
    visit(position, count);
    begin += count;
    position = position.y + 1 < extent.height ? Position{0, position.y + 1, position.z}
                                              : Position{0, 0, position.z + 1};
  }
}

void copyPart(const PitchedBytes& to, const PitchedBytes& from, Extent extent, std::uint64_t begin,
              std::uint64_t end) {
  forEachRun(extent, begin, end, [&](Position position, std::uint64_t count) {
    std::memmove(position.in(to), position.in(from), count);
  });
}

void fillRun(std::byte* to, std::uint32_t pattern, std::uint64_t count) {
  constexpr std::uint32_t kEveryByte = 0x01010101;
  if (const std::uint32_t low = pattern & 0xff; pattern == low * kEveryByte) {
    std::memset(to, static_cast<int>(low), count);
    return;
  }
  const std::uint64_t words = count / sizeof pattern;
  for (std::uint64_t i = 0; i < words; ++i) std::memcpy(to + (i * sizeof pattern), &pattern, sizeof pattern);
  std::memcpy(to + (words * sizeof pattern), &pattern, count % sizeof pattern);
}

// Work on each byte of an extent, which the workers share if it is large.
template <typename DoPart>
class Transfer final : public Command {
 public:
  Transfer(std::uint64_t bytes, DoPart doPart) : bytes_(bytes), doPart_(std::move(doPart)) {}

  Progress start(const TaskPtr& task) override {
    if (bytes_ == 0 || task->context().aborted()) return Progress::Finished;
    if (bytes_ <= kInlineBytes) {
      doPart_(0, bytes_);
      return Progress::Finished;
    }
    startChunks(
        divideRoundingUp(bytes_, kChunkBytes), task->priority(),
        [this](std::size_t chunk) {
          doPart_(chunk * kChunkBytes, std::min(bytes_, (chunk + 1) * kChunkBytes));
        },
        [task] { task->finish(); });
    return Progress::Running;
  }

 private:
  std::uint64_t bytes_;
  DoPart doPart_;
};

template <typename DoPart>
std::unique_ptr<Command> makeTransfer(Extent extent, DoPart doPart) {
  return std::make_unique<Transfer<DoPart>>(extent.bytes(), std::move(doPart));
}

class KernelRun final : public Command {
 public:
  explicit KernelRun(std::shared_ptr<Grid> grid) : grid_(std::move(grid)) {}

  Progress start(const TaskPtr& task) override {
    if (task->context().aborted()) return Progress::Finished;
    // A fault needs no handling here: it has aborted the context, which is where the API looks.
    startGrid(std::move(grid_), [task](const std::optional<Error>&) { task->finish(); });
    return Progress::Running;
  }

 private:
  std::shared_ptr<Grid> grid_;
};

class Chunks final : public Command {
 public:
  Chunks(std::string name, std::size_t count, std::function<CUresult(std::size_t)> chunk)
      : name_(std::move(name)), count_(count), chunk_(std::move(chunk)) {}

  Progress start(const TaskPtr& task) override {
    if (count_ == 0 || task->context().aborted()) return Progress::Finished;
    startChunks(
        count_, task->priority(),
        [this, &context = task->context()](std::size_t chunk) { run(context, chunk); },
        [task] { task->finish(); });
    return Progress::Running;
  }

 private:
  void run(ExecutionContext& context, std::size_t chunk) const {
    const CUresult code = context.aborted() ? CUDA_SUCCESS : chunk_(chunk);
    if (code == CUDA_SUCCESS) return;
    const std::string reason = fmt::format("error {} in {}", static_cast<int>(code), name_);
    if (context.abort(Error(code, reason))) logLine(reason);
  }

  std::string name_;
  std::size_t count_;
  std::function<CUresult(std::size_t)> chunk_;
};

class Action final : public Command {
 public:
  explicit Action(std::function<void()> action) : action_(std::move(action)) {}

  Progress start(const TaskPtr& /*task*/) override {
    action_();
    return Progress::Finished;
  }

 private:
  std::function<void()> action_;
};

}  // namespace

std::unique_ptr<Command> makeCopy(PitchedBytes to, PitchedBytes from, Extent extent) {
  return makeTransfer(
      extent, [to = std::move(to), from = std::move(from), extent](std::uint64_t begin, std::uint64_t end) {
        copyPart(to, from, extent, begin, end);
      });
}

std::unique_ptr<Command> makeFill(PitchedBytes to, std::uint32_t pattern, Extent extent) {
  return makeTransfer(extent, [to = std::move(to), pattern, extent](std::uint64_t begin, std::uint64_t end) {
    forEachRun(extent, begin, end,
               [&](Position position, std::uint64_t count) { fillRun(position.in(to), pattern, count); });
  });
}

std::unique_ptr<Command> makeKernelRun(std::shared_ptr<Grid> grid) {
  return std::make_unique<KernelRun>(std::move(grid));
}

std::unique_ptr<Command> makeChunks(std::string name, std::size_t count,
                                    std::function<CUresult(std::size_t)> chunk) {
  return std::make_unique<Chunks>(std::move(name), count, std::move(chunk));
}

std::unique_ptr<Command> makeAction(std::function<void()> action) {
  return std::make_unique<Action>(std::move(action));
}

PitchedBytes snapshot(const PitchedBytes& from, Extent extent) {
  const auto buffer = std::make_shared<std::vector<std::byte>>(extent.bytes());
  PitchedBytes copy{buffer->data(), extent.width, extent.width * extent.height, buffer};
  copyPart(copy, from, extent, 0, extent.bytes());
  return copy;
}

}  // namespace nogpu::device
