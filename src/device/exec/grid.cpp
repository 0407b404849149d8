#include "device/exec/grid.hpp"

#include <algorithm>
#include <cstring>

#include "device/exec/strand_task.hpp"
#include "device/exec/whole_block_task.hpp"
#include "machine/settings.hpp"
#include "support/log.hpp"

namespace nogpu::device {
namespace {

// A claim is many blocks to spare the workers a shared counter, yet few enough to end together and to give
// way.
constexpr std::uint64_t kClaimsLeftPerWorker = 8;
constexpr std::uint64_t kMostThreadsPerClaim = 32768;
constexpr std::uint64_t kWorkspaceBytes = 4096;

std::atomic<std::uint64_t> gridsMade = 0;

}  // namespace

Grid::Grid(Launch launch)
    : launch_(std::move(launch)),
      executable_(launch_.code->choose(launch_)),
      id_(++gridsMade),
      blockCount_(launch_.grid.count()) {
  if (!launch_.cooperative) return;
  // Cooperative groups keep their grid barrier here, after a word that holds the size.
  workspace_.emplace(launch_.context->blockMemory(), kWorkspaceBytes);
  const std::array<std::uint32_t, 2> fresh{sizeof fresh, 0};
  std::memcpy(workspace_->host(), fresh.data(), sizeof fresh);
}

void Grid::begin(std::function<void(std::optional<Error>)> done) {
  done_ = std::move(done);
  started_ = std::chrono::steady_clock::now();
}

BlockRange Grid::claim() {
  if (mustStop()) return {};
  std::uint64_t count = 1;  // a block that can wait must not hold back the ones after it
  if (!canWait()) {
    const std::uint64_t left =
        blockCount_ - std::min(blockCount_, nextBlock_.load(std::memory_order_relaxed));
    count = std::clamp<std::uint64_t>(left / (kClaimsLeftPerWorker * machine::settings().threads), 1,
                                      kMostThreadsPerClaim / launch_.block.count());
  }
  const std::uint64_t first = nextBlock_.fetch_add(count);
  return {first, std::min(first + count, blockCount_)};
}

bool Grid::mustStop() {
  const std::chrono::duration<double> timeout(machine::settings().timeoutSeconds);
  if (timeout.count() > 0 && std::chrono::steady_clock::now() - started_ > timeout) {
    abort(Error(CUDA_ERROR_LAUNCH_TIMEOUT, fmt::format("it ran past the timeout of {} s", timeout.count())));
  }
  if (!launch_.context->aborted()) return false;
  nextBlock_ = blockCount_;
  return true;
}

std::unique_ptr<Task> Grid::startTask(Worker& worker) {
  const BlockRange blocks = claim();
  if (blocks.empty()) return nullptr;
  try {
    if (executable_.object.traits.runsWholeBlock)
      return std::make_unique<WholeBlockTask>(*this, worker, blocks);
    return std::make_unique<StrandTask>(*this, worker, blocks);
  } catch (const Error& error) {
    abort(error);
  } catch (const std::bad_alloc&) {
    abort(Error(CUDA_ERROR_OUT_OF_MEMORY, "no host memory for its blocks"));
  }
  return nullptr;
}

void Grid::finish() {
  auto& usage = launch_.code->usage().on(executable_.variant.engine);
  ++usage.launches;
  usage.nanoseconds += std::chrono::nanoseconds(std::chrono::steady_clock::now() - started_).count();
  workspace_.reset();
  std::exchange(done_, nullptr)(launch_.context->abortCause());
}

int Grid::blocksPerSm() {
  std::call_once(askedResidency_, [&] {
    try {
      blocksPerSm_ = std::max(1, launch_.blocksPerSm());
    } catch (const Error& error) {
      abort(error);
    }
  });
  return blocksPerSm_;
}

bool Grid::hasRoomBeside(std::size_t resident) {
  const std::size_t smCount = launch_.context->gpu().smCount;
  return resident < smCount || launch_.cooperative || resident < smCount * blocksPerSm();
}

std::string Grid::describeStall(std::size_t resident) {
  std::string text =
      fmt::format("kernel {} is stalled: all {} of its resident blocks wait for a write to memory.",
                  launch_.code->usage().name, resident);
  if (hasUnclaimedWork()) {
    const machine::GpuProfile& gpu = launch_.context->gpu();
    text += fmt::format(
        "\n  {} more blocks cannot start, because the residency limit on {} is {} blocks ({} on each of {} "
        "SMs).",
        blockCount_ - nextBlock_, gpu.id, blocksPerSm() * gpu.smCount, blocksPerSm(), gpu.smCount);
  }
  return text;
}

void Grid::abort(const Error& cause) {
  const std::string reason = fmt::format("error {} in kernel {}: {}", static_cast<int>(cause.code()),
                                         launch_.code->usage().name, cause.what());
  if (launch_.context->abort(Error(cause.code(), reason))) logLine(reason);
  nextBlock_ = blockCount_;
}

std::shared_ptr<Grid> prepareGrid(Launch launch) { return std::make_shared<Grid>(std::move(launch)); }

void startGrid(std::shared_ptr<Grid> grid, std::function<void(std::optional<Error>)> done) {
  grid->begin(std::move(done));
  schedule(std::move(grid));
}

}  // namespace nogpu::device
