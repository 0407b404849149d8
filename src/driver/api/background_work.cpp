#include "driver/background_work.hpp"

#include "abi/event_sink.hpp"
#include "driver/graph/capture.hpp"
#include "driver/observation.hpp"
#include "support/log.hpp"

using namespace nogpu;
using namespace nogpu::driver;

struct NogpuRun {
  device::Activity& activity;
  std::string name;
  std::shared_ptr<abi::LibraryWatch> watch;
};

namespace {

class BackgroundCommand final : public device::Command {
 public:
  BackgroundCommand(const NogpuBackgroundWork& work, std::shared_ptr<void> data)
      : name_(work.name), start_(work.start), data_(std::move(data)) {}

  Progress start(device::Activity& activity) override {
    if (activity.context().aborted()) return Progress::Finished;
    const auto data = data_;  // the run may destroy this command before start_() returns
    start_(data.get(), new NogpuRun{activity, name_});
    return Progress::Running;
  }

 private:
  std::string name_;
  void (*start_)(void*, NogpuRun*);
  std::shared_ptr<void> data_;
};

}  // namespace

CUresult nogpuLaunchBackgroundWork(CUstream stream, const NogpuBackgroundWork* work) {
  return entryBeforeInit([&] {
    const std::shared_ptr<void> data(deref(work).data, work->release);
    requireInitialized();
    const Queue queue = healthyStream(stream);
    state().heap.noteSharing();  // the work may write what a waiting kernel reads
    auto command = std::make_shared<BackgroundCommand>(*work, data);
    if (queue.capturing()) return captureLibraryWork(queue, work->name, std::move(command));
    // Even where launches block: the work may wait for some that this thread has yet to queue.
    queue.submit({observed(queue, std::move(command), labelLibraryWork(work->name))});
  });
}

void nogpuEnterRun(NogpuRun* run) {
  if (!run->activity.order()) return;
  run->watch = run->activity.order()->runLibrary(run->name);
  if (run->watch) run->watch->enter();
}

bool nogpuIsRunAborted(NogpuRun* run) { return run->activity.context().aborted(); }

void nogpuFinishRun(NogpuRun* run, CUresult result) {
  const std::unique_ptr<NogpuRun> owned(run);
  if (run->watch) {
    run->watch->leave();
    run->watch->finish();
  }
  if (result != CUDA_SUCCESS) {
    const std::string reason = fmt::format("error {} in {}", static_cast<int>(result), run->name);
    if (run->activity.context().abort(Error(result, reason))) logLine(reason);
  }
  run->activity.finish();
}
