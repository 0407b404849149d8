#include "device/memory/heap_view.hpp"

#include "device/memory/logical_endpoints.hpp"
#include "machine/settings.hpp"
#include "support/log.hpp"

namespace nogpu::device {
namespace {

const std::optional<std::string>& whyNoPeerAtomics() {
  const machine::Settings& chosen = machine::settings();
  static const auto* const reason =
      new std::optional(machine::whyLacking(machine::LinkFeature::PeerAtomics, *chosen.gpu, chosen.link));
  return *reason;
}

}  // namespace

bool HeapView::sharesMemory() const {
  return heap_.hasSharedMemory() || heap_.space().hasPeers() || !logicalEndpoints().empty();
}

bool HeapView::reachesPeersWithoutAtomics() const {
  return machine::settings().gpuCount > 1 && whyNoPeerAtomics() && heap_.space().reachesOtherDevice(device_);
}

void HeapView::notePeerAtomic(std::uint64_t address) const {
  const auto allocation = heap_.find(address);
  if (!allocation || allocation->kind != MemoryKind::Device || allocation->device == device_) return;
  logLineOnce(
      fmt::format("warning: device {} used an atomic on the memory of device {}, which may lose updates "
                  "on real GPUs: {}",
                  device_, allocation->device, *whyNoPeerAtomics()));
}

}  // namespace nogpu::device
