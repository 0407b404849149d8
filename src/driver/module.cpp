#include "driver/module.hpp"

#include "driver/function_attributes.hpp"

namespace nogpu::driver {

FunctionSettings Function::settings() const {
  FunctionSettings merged = kernel_.settings(module_.device());
  const std::scoped_lock lock(mutex_);
  for (std::size_t i = 0; i < merged.attributes.size(); ++i) {
    if (settings_.attributes[i]) merged.attributes[i] = settings_.attributes[i];
  }
  if (settings_.cacheConfig) merged.cacheConfig = settings_.cacheConfig;
  return merged;
}

void Function::setAttribute(CUfunction_attribute attribute, int value) {
  checkAttributeValue(kernel_, settings(), attribute, value);
  const std::scoped_lock lock(mutex_);
  settings_.attributes.at(attribute) = value;
}

void Function::setCacheConfig(CUfunc_cache config) {
  checkCacheConfig(config);
  const std::scoped_lock lock(mutex_);
  settings_.cacheConfig = config;
}

Module::Module(Context& context, std::shared_ptr<Library> library)
    : owner(context), device_(context.device()), library_(std::move(library)) {
  const ptx::Program& program = *library_->program();
  deviceSegment_ = allocateSegment(program, ptx::Segment::Device, device_, owner.id());
  segments_.device = segmentAddress(program, ptx::Segment::Device, deviceSegment_);
  managedSegment_ = library_->managedSegment(device_, segments_.device);
  segments_.managed = segmentAddress(program, ptx::Segment::Managed, managedSegment_);
  if (deviceSegment_) initializeSegment(program, ptx::Segment::Device, *deviceSegment_, segments_);
}

std::shared_ptr<Module> Module::load(Context& context, std::shared_ptr<Library> library) {
  const std::shared_ptr<Module> module(new Module(context, std::move(library)));
  state().modules.add(module, module->handle_);
  return module;
}

void Module::unload() {
  state().modules.discard(handle_);
  if (deviceSegment_) state().heap.free(*deviceSegment_);
  if (library_->handle() == nullptr) library_->unload();
  const std::scoped_lock lock(mutex_);
  for (const auto& [kernel, function] : functions_) state().functions.discard(function.handle());
}

std::shared_ptr<Function> Module::function(Kernel& kernel) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, added] = functions_.try_emplace(&kernel, *this, kernel);
  std::shared_ptr<Function> function(shared_from_this(), &entry->second);
  if (added) state().functions.add(function, function->handle());
  return function;
}

std::uint64_t Module::addressOf(const ptx::VariableInfo& variable) const {
  return (variable.segment == ptx::Segment::Managed ? segments_.managed : segments_.device) + variable.offset;
}

std::shared_ptr<Function> resolveFunction(CUfunction handle, Context* context) {
  if (auto function = state().functions.find(handle)) return function;
  const auto kernel = state().kernels.get(reinterpret_cast<CUkernel>(handle));
  const auto library = kernel->library().shared_from_this();
  return (context != nullptr ? context->moduleOf(library) : resolveContext()->moduleOf(library))
      ->function(*kernel);
}

}  // namespace nogpu::driver
