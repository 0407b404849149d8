#include "driver/observation.hpp"

#include "device/exec/kernel_code.hpp"
#include "driver/exported_call.hpp"
#include "driver/graph/operation.hpp"
#include "driver/launch.hpp"
#include "driver/transfer.hpp"
#include "image/origins.hpp"
#include "machine/features.hpp"
#include "record/journal.hpp"
#include "support/demangle.hpp"
#include "support/hash.hpp"

namespace nogpu::driver {

using record::EventKind;

struct LabelData {
  struct Transfer {
    bool fromHost;
    bool toHost;
    device::Extent extent;
    device::PitchedBytes to;
  };

  EventKind kind = EventKind::Work;
  std::string name;
  std::string shape;
  std::shared_ptr<device::KernelCode> code;
  std::vector<Transfer> transfers;
};

namespace {

using machine::Feature;

void noteFeature(Feature feature) {
  record::noteOnce({.kind = EventKind::Feature, .name = ruleOf(feature).id});
}

std::string digestOf(const LabelData::Transfer& transfer) {
  if (transfer.fromHost || !transfer.toHost) return "";
  const bool isOneRun = transfer.extent.bytes() == transfer.extent.width;
  const device::PitchedBytes packed = isOneRun ? transfer.to : device::snapshot(transfer.to, transfer.extent);
  return contentHash({reinterpret_cast<const char*>(packed.first), transfer.extent.bytes()});
}

// Where a command runs.
struct Track {
  CUdevice device;
  std::uint64_t id;
  std::uint8_t flags;
};

class ObservedCommand final : public device::Command {
 public:
  ObservedCommand(device::CommandPtr command, Label label, Track track)
      : command_(std::move(command)), label_(std::move(label)), track_(track) {}

  Progress start(device::Activity& activity) override {
    auto* run = new Run(*this, activity);
    if (command_->start(*run) == Progress::Running) return Progress::Running;
    run->end();
    return Progress::Finished;
  }

 private:
  // Stands between the command and its real activity. It deletes itself.
  class Run final : public device::Activity {
   public:
    Run(const ObservedCommand& command, Activity& real)
        : Activity(real.context(), real.priority()), command_(command), real_(real) {
      setOrder(real.order());
    }

    void end() {
      if (!isSkipped_) command_.noteRun(start_);
      delete this;
    }
    void finish() override {
      Activity& real = real_;
      end();
      real.finish();
    }
    void signal() override { real_.signal(); }
    bool prerequisitesEnded() const override { return real_.prerequisitesEnded(); }

   private:
    const ObservedCommand& command_;
    Activity& real_;
    const bool isSkipped_ = context().aborted();  // after a fault, commands do nothing
    const std::int64_t start_ = record::now();
  };

  void noteRun(std::int64_t start) const {
    const LabelData& label = *label_;
    const char* engine = "";
    if (label.code) engine = label.code->usage().vector.launches > 0 ? "vector" : "exact";
    record::note({label.kind,
                  label.name,
                  {label.shape, engine},
                  0,
                  start,
                  record::now(),
                  track_.device,
                  track_.id,
                  track_.flags});
    for (const LabelData::Transfer& transfer : label.transfers) {
      record::note({.kind = EventKind::Transfer,
                    .name = record::transferDirection(transfer.fromHost, transfer.toHost),
                    .details = {digestOf(transfer)},
                    .amount = transfer.extent.bytes()});
    }
  }

  device::CommandPtr command_;
  Label label_;
  Track track_;
};

Label makeLabel(LabelData data) { return std::make_shared<const LabelData>(std::move(data)); }

Label labelNode(const Operation& operation) {
  const CUgraphNodeParams& node = operation.parameters;
  switch (node.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      return operation.launch ? labelKernel(*operation.launch) : labelLibraryWork(operation.name);
    case CU_GRAPH_NODE_TYPE_MEMCPY: {
      const Copy copy = resolveCopy(node.memcpy.copyParams, operation.owner->context()->device());
      return labelCopy(copy.to, copy.from, copy.extent);
    }
    case CU_GRAPH_NODE_TYPE_MEMCPY_BATCH:
      noteFeature(Feature::BatchCopyInGraph);
      return labelBatch(node.memcpyBatch);
    case CU_GRAPH_NODE_TYPE_MEMSET:
      return labelWork("memset");
    default:
      return nullptr;
  }
}

}  // namespace

Label labelKernel(const device::Launch& launch) {
  if (!record::isOn()) return nullptr;
  const auto text = [](Dim3 size) { return fmt::format("({},{},{})", size.x, size.y, size.z); };
  return makeLabel({EventKind::Kernel, launch.code->usage().name,
                    fmt::format("grid {}, block {}", text(launch.grid), text(launch.block)), launch.code});
}

Label labelCopy(const Side& to, const Side& from, const device::Extent& extent) {
  if (!record::isOn() || extent.empty()) return nullptr;
  return makeLabel({.name = "copy",
                    .shape = fmt::format("{} bytes", extent.bytes()),
                    .transfers = {{from.onHost(), to.onHost(), extent, to.bytes}}});
}

Label labelBatch(const CUDA_MEMCPY_BATCH_NODE_PARAMS_V1& batch) {
  if (!record::isOn()) return nullptr;
  LabelData label{.name = "batch of copies", .shape = fmt::format("{} copies", batch.count)};
  const auto isOnHost = [](CUdeviceptr address) {
    const auto allocation = state().heap.find(address);
    return !allocation || allocation->onHost();
  };
  for (std::size_t index = 0; index < batch.count; ++index) {
    if (batch.sizes[index] == 0) continue;
    const device::Extent extent{batch.sizes[index]};
    const bool toHost = isOnHost(batch.dsts[index]);
    label.transfers.push_back(
        {isOnHost(batch.srcs[index]), toHost, extent,
         toHost ? resolveSide({.address = batch.dsts[index]}, extent, 0, Role::Destination).bytes
                : device::PitchedBytes{}});
  }
  return makeLabel(std::move(label));
}

Label labelLibraryWork(std::string_view name) {
  if (!record::isOn()) return nullptr;
  record::noteOnce({.kind = EventKind::Image, .name = name, .details = {"none", "library"}});
  return makeLabel({EventKind::Kernel, std::string(name)});
}

Label labelWork(std::string_view name) {
  return record::isOn() ? makeLabel({.name = std::string(name)}) : nullptr;
}

Label labelGraph(unsigned id) {
  return record::isOn() ? makeLabel({EventKind::Graph, fmt::format("graph {}", id)}) : nullptr;
}

device::CommandPtr observed(const Queue& queue, device::CommandPtr command, Label label) {
  if (!label) return command;
  if (label->kind != EventKind::Work) ExportedCall::noteFlag(record::kLaunched);
  if (const bool perThread = defaultStreamIsPerThread();
      perThread || queue.stream->kind == Stream::Kind::Legacy)
    record::noteOnce({.kind = EventKind::StreamMode, .name = perThread ? "per-thread" : "legacy"});
  return std::make_shared<ObservedCommand>(std::move(command), std::move(label),
                                           Track{queue.context->device(), queue.stream->id, 0});
}

device::CommandPtr observedNode(unsigned graph, device::CommandPtr command, const Operation& operation) {
  Label label = record::isOn() && command ? labelNode(operation) : nullptr;
  if (!label) return command;
  return std::make_shared<ObservedCommand>(
      std::move(command), std::move(label),
      Track{operation.owner->context()->device(), graph, record::kInGraph});
}

void noteLaunch(const Kernel& kernel, const LaunchRequest& request) {
  if (!record::isOn()) return;
  const image::Selection& code = kernel.library().selection();
  const bool isCubin = code.cubinTarget.sm != 0;  // a Tile cubin may only be noted
  const std::string source = kernel.info().tile ? "tile" : image::virtualName(kernel.info().target);
  record::noteOnce({.kind = EventKind::Image,
                    .name = demangle(kernel.info().name),
                    .details = {isCubin ? targetName(code.cubinTarget) : source, isCubin ? "cubin" : "jit"}});
  if (request.cluster && request.cluster->count() > 1) noteFeature(Feature::Clusters);
  if (kernel.info().tile) noteFeature(Feature::Tile);
  if (request.overlaps) noteFeature(Feature::DependentLaunch);
  if (std::cmp_greater(request.dynamicSharedBytes, state().gpu.sharedBytesPerBlockOptIn))
    noteFeature(Feature::OversizedSharedMemory);
  if (request.cooperative) record::noteOnce({.kind = EventKind::Feature, .name = "cooperative-launch"});
}

void noteMemory(CUdevice device, std::uint64_t bytes) {
  if (record::isOn())
    record::note({.kind = EventKind::Memory, .amount = bytes, .start = record::now(), .device = device});
}

void noteHostWait() { ExportedCall::noteFlag(record::kWaited); }

}  // namespace nogpu::driver
