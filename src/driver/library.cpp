#include "driver/library.hpp"

#include <algorithm>

#include "codegen/tile_program.hpp"
#include "device/exec/kernel_facts.hpp"
#include "driver/function_attributes.hpp"
#include "support/log.hpp"

namespace nogpu::driver {
namespace {

constexpr std::uint64_t kAllocationAlignment = 512;
constexpr int kAssumedRegisters = 32;

std::shared_ptr<const ptx::Program> makeProgram(const image::Selection& code) {
  if (!code.tile.empty()) return codegen::makeTileProgram(code.tile, state().gpu.sm, !code.cubin.empty());
  return std::make_shared<ptx::Program>(code.ptx, state().gpu.reservedSharedBytesPerBlock);
}

}  // namespace

CUkernel Kernel::handle() {
  const std::scoped_lock lock(mutex_);
  if (handle_ == nullptr) handle_ = state().kernels.add({library_.shared_from_this(), this});
  return handle_;
}

const std::shared_ptr<device::KernelCode>& Kernel::code() {
  const std::scoped_lock lock(mutex_);
  if (!code_) code_ = device::makeKernelCode(library_.program(), info_);
  return code_;
}

const image::KernelResources& Kernel::resources() {
  const std::scoped_lock lock(resourcesMutex_);
  if (resources_) return *resources_;
  if (info_.tile) return resources_.emplace(kAssumedRegisters);
  auto found = image::kernelResources(library_.selection(), info_.name, state().gpu);
  if (!found) {
    logLineOnce(
        fmt::format("ptxas cannot tell how many registers a kernel needs, so occupancy and launch limits "
                    "assume {}",
                    kAssumedRegisters));
    found = image::KernelResources{kAssumedRegisters};
  }
  // The JIT option binds only the compiler, so not a cubin.
  if (const auto most = library_.mostRegisters(); most && library_.selection().cubin.empty()) {
    found->registers = std::min(found->registers, *most);
  }
  return resources_.emplace(*found);
}

FunctionSettings Kernel::settings(CUdevice device) const {
  const std::scoped_lock lock(mutex_);
  const auto found = settings_.find(device);
  return found == settings_.end() ? FunctionSettings{} : found->second;
}

void Kernel::setAttribute(CUdevice device, CUfunction_attribute attribute, int value) {
  checkAttributeValue(*this, settings(device), attribute, value);
  const std::scoped_lock lock(mutex_);
  settings_[device].attributes.at(attribute) = value;
}

void Kernel::setCacheConfig(CUdevice device, CUfunc_cache config) {
  checkCacheConfig(config);
  const std::scoped_lock lock(mutex_);
  settings_[device].cacheConfig = config;
}

Library::Library(CUlibrary handle, image::Selection selection, std::optional<int> mostRegisters)
    : handle_(handle),
      selection_(std::move(selection)),
      program_(makeProgram(selection_)),
      mostRegisters_(mostRegisters) {
  for (const ptx::KernelInfo& info : program_->kernels()) kernels_.emplace_back(*this, info);
}

Kernel& Library::kernel(const char* name) {
  const ptx::KernelInfo* info = program_->findKernel(&deref(name));
  require(info != nullptr, CUDA_ERROR_NOT_FOUND);
  return kernels_.at(info - program_->kernels().data());
}

const ptx::VariableInfo& Library::variable(const char* name) const {
  const ptx::VariableInfo* info = program_->findVariable(&deref(name));
  require(info != nullptr, CUDA_ERROR_NOT_FOUND);
  return *info;
}

std::shared_ptr<device::Allocation> Library::managedSegment(CUdevice device, std::uint64_t deviceSegment) {
  constexpr auto kManaged = ptx::Segment::Managed;
  const std::scoped_lock lock(mutex_);
  if (managed_) return managed_;
  managed_ = allocateSegment(*program_, kManaged, device, 0);
  if (managed_) {
    initializeSegment(*program_, kManaged, *managed_,
                      {deviceSegment, segmentAddress(*program_, kManaged, managed_)});
  }
  return managed_;
}

void Library::unload() {
  if (handle_ != nullptr)
    state().kernels.removeIf([this](const Kernel& kernel) { return &kernel.library() == this; });
  const std::scoped_lock lock(mutex_);
  if (const auto managed = std::exchange(managed_, nullptr)) state().heap.free(*managed);
}

std::shared_ptr<device::Allocation> allocateSegment(const ptx::Program& program, ptx::Segment segment,
                                                    CUdevice device, std::uint64_t owner) {
  const ptx::SegmentLayout layout = program.layout(segment);
  if (layout.size == 0) return nullptr;
  const auto kind =
      segment == ptx::Segment::Managed ? device::MemoryKind::Managed : device::MemoryKind::Device;
  const std::uint64_t padding = layout.alignment > kAllocationAlignment ? layout.alignment : 0;
  return state().heap.allocate({.kind = kind,
                                .size = layout.size + padding,
                                .device = device,
                                .owner = owner,
                                .holdsVariables = true});
}

std::uint64_t segmentAddress(const ptx::Program& program, ptx::Segment segment,
                             const std::shared_ptr<device::Allocation>& memory) {
  return memory ? alignUp(memory->address, program.layout(segment).alignment) : 0;
}

void initializeSegment(const ptx::Program& program, ptx::Segment segment, const device::Allocation& memory,
                       ptx::SegmentAddresses addresses) {
  const std::uint64_t start = segment == ptx::Segment::Managed ? addresses.managed : addresses.device;
  program.initialize(segment, memory.bytes + (start - memory.address), addresses);
  if (memory.watch) memory.watch->holdVariables(device::variablesOf(program, segment, start));
}

}  // namespace nogpu::driver
