#include "device/exec/grid.hpp"

#include <algorithm>
#include <cstring>

#include "device/exec/grid_task.hpp"
#include "machine/settings.hpp"
#include "support/log.hpp"

namespace nogpu::device {
namespace {

// A claim is many blocks to spare the workers a shared counter, yet few enough to end together and to give
// way.
constexpr std::uint64_t kClaimsLeftPerWorker = 8;
constexpr std::uint64_t kMostThreadsPerClaim = 32768;
constexpr std::uint64_t kMostThreadsPerExactClaim = 1024;
// Until the grids before it end, its blocks will most likely only wait for that.
constexpr std::size_t kMostClustersStartedEarly = 32;
constexpr std::uint64_t kWorkspaceBytes = 4096;

std::atomic<std::uint64_t> gridsMade = 0;

}  // namespace

Grid::Grid(Launch launch)
    : launch_(std::move(launch)),
      executable_(&launch_.code->choose(launch_)),
      canWait_(executable_.load()->object.traits.canWait),
      sizeInClusters_{launch_.grid.x / clusterSize().x, launch_.grid.y / clusterSize().y,
                      launch_.grid.z / clusterSize().z},
      id_(++gridsMade),
      clusterCount_(sizeInClusters_.count()) {
  if (const auto seed = machine::settings().seed)
    random_ = std::make_unique<std::mt19937_64>(*seed + (id_ << 32));
  if (!launch_.cooperative) return;
  // Cooperative groups keep their grid barrier here, after a word that holds the size.
  workspace_.emplace(launch_.context->blockMemory(), kWorkspaceBytes);
  const std::array<std::uint32_t, 2> fresh{sizeof fresh, 0};
  std::memcpy(workspace_->host(), fresh.data(), sizeof fresh);
}

void Grid::begin(std::function<void(std::optional<Error>)> done, Overlap overlap) {
  done_ = std::move(done);
  overlap_ = std::move(overlap);
  if (overlap_.order != nullptr) {
    watch_ = overlap_.order->runKernel({executable_.load()->facts, launch_.grid, launch_.block, clusterSize(),
                                        launch_.context->memory().window()});
  }
  started_ = std::chrono::steady_clock::now();
}

ClusterRange Grid::claim() {
  if (mustStop()) return {};
  std::uint64_t count = 1;  // a block that can wait must not hold back the ones after it
  if (!canWait() && !random_) {
    const std::uint64_t left =
        clusterCount_ - std::min(clusterCount_, nextCluster_.load(std::memory_order_relaxed));
    const bool isExact = executable_.load()->variant.engine == codegen::Engine::Exact;
    const std::uint64_t most = (isExact ? kMostThreadsPerExactClaim : kMostThreadsPerClaim) /
                               (launch_.block.count() * clusterSize().count());
    count = std::max<std::uint64_t>(
        1, std::min(left / (kClaimsLeftPerWorker * machine::settings().threads), most));
  }
  const std::uint64_t first = nextCluster_.fetch_add(count);
  return {first, std::min(first + count, clusterCount_)};
}

Dim3 Grid::firstBlockOf(std::uint64_t cluster) const {
  const Dim3 place = sizeInClusters_.locate(cluster);
  return {place.x * clusterSize().x, place.y * clusterSize().y, place.z * clusterSize().z};
}

std::optional<Dim3> Grid::cancelNextCluster() {
  const std::uint64_t cluster = nextCluster_++;
  if (cluster >= clusterCount_) return std::nullopt;
  countSignals(clusterSize().count());
  return firstBlockOf(cluster);
}

void Grid::countSignals(std::uint64_t blocks) {
  if (overlap_.signalled && signalledBlocks_.fetch_add(blocks) + blocks == launch_.grid.count())
    overlap_.signalled();
}

std::int64_t Grid::elapsed() const {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now() - started_).count();
}

const Executable& Grid::bestExecutable() {
  const Executable* current = executable_;
  if (current->variant.engine == codegen::Engine::Vector) return *current;
  const Executable* better = launch_.code->findBetter(launch_, elapsed());
  if (better != nullptr && hasUnclaimedWork() && executable_.compare_exchange_strong(current, better))
    recordUsage(*current, elapsed());
  return *executable_;
}

void Grid::recordUsage(const Executable& executable, std::int64_t until) {
  auto& usage = launch_.code->usage().on(executable.variant.engine);
  ++usage.launches;
  usage.nanoseconds += until - recordedUntil_.exchange(until);
}

bool Grid::mustStop() {
  const std::chrono::duration<double> timeout(machine::settings().timeoutSeconds);
  if (timeout.count() > 0 && std::chrono::steady_clock::now() - started_ > timeout) {
    abort(Error(CUDA_ERROR_LAUNCH_TIMEOUT, fmt::format("it ran past the timeout of {} s", timeout.count())));
  }
  if (!launch_.context->aborted()) return false;
  nextCluster_ = clusterCount_;
  return true;
}

std::unique_ptr<Task> Grid::startTask(Worker& worker) {
  const ClusterRange clusters = claim();
  if (clusters.empty()) return nullptr;
  try {
    auto task = (random_ ? makeSeededTask : makeClusterTask)(*this, worker, *executable_);
    task->assign(clusters);
    return task;
  } catch (const Error& error) {
    abort(error);
  } catch (const std::bad_alloc&) {
    abort(Error(CUDA_ERROR_OUT_OF_MEMORY, "no host memory for its blocks"));
  }
  return nullptr;
}

void Grid::finish() {
  recordUsage(*executable_, elapsed());
  overlap_ = {};
  watch_.reset();
  workspace_.reset();
  if (!deviceRuntime_) return std::exchange(done_, nullptr)(launch_.context->abortCause());
  std::exchange(deviceRuntime_, nullptr)
      ->finish(
          [done = std::exchange(done_, nullptr), context = launch_.context] { done(context->abortCause()); });
}

DeviceRuntime& Grid::deviceRuntime() {
  const std::scoped_lock lock(deviceRuntimeMutex_);
  if (!deviceRuntime_) deviceRuntime_ = launch_.makeDeviceRuntime(launch_);
  return *deviceRuntime_;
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

std::size_t Grid::mostResidentClusters() { return smCount() * blocksPerSm() / clusterSize().count(); }

bool Grid::fitsBeside(std::size_t residentClusters) {
  if (residentClusters >= kMostClustersStartedEarly && !prerequisitesEnded()) return false;
  const bool eachHasAnSm = std::cmp_less_equal((residentClusters + 1) * clusterSize().count(), smCount());
  return eachHasAnSm || launch_.cooperative || residentClusters < mostResidentClusters();
}

bool Grid::hasRoomBeside(std::size_t resident) { return random_ ? resident == 0 : fitsBeside(resident); }

std::string Grid::describeStall() {
  std::string text =
      fmt::format("kernel {} is stalled: all of its resident blocks wait.", launch_.code->usage().name);
  if (hasUnclaimedWork() && prerequisitesEnded()) {
    text += fmt::format(
        "\n  {} more blocks cannot start, because the residency limit on {} is {} blocks ({} on each of {} "
        "SMs).",
        (clusterCount_ - nextCluster_) * clusterSize().count(), launch_.context->gpu().id,
        blocksPerSm() * smCount(), blocksPerSm(), smCount());
  }
  return text;
}

void Grid::abort(const Error& cause) {
  const std::string reason = fmt::format("error {} in kernel {}: {}", static_cast<int>(cause.code()),
                                         launch_.code->usage().name, cause.what());
  if (launch_.context->abort(Error(cause.code(), reason))) {
    logLine(reason);
    if (policy()) policy()->noteFault(cause.code());
  }
  nextCluster_ = clusterCount_;
}

std::shared_ptr<Grid> prepareGrid(Launch launch) { return std::make_shared<Grid>(std::move(launch)); }

void startGrid(std::shared_ptr<Grid> grid, std::function<void(std::optional<Error>)> done, Overlap overlap) {
  grid->begin(std::move(done), std::move(overlap));
  schedule(std::move(grid));
}

}  // namespace nogpu::device
