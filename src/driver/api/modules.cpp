// Modules and libraries.
#include "driver/loading.hpp"
#include "driver/module.hpp"

using namespace nogpu;
using namespace nogpu::driver;

namespace {

template <typename Load>
CUresult loadModule(CUmodule* handle, const Load& load) {
  return entry([&] {
    require(handle != nullptr);
    const auto context = healthyContext();
    *handle = Module::load(*context, load())->handle();
  });
}

// Both library options only offer the driver something that it may use, so they are just checked.
template <typename Load>
CUresult loadLibrary(CUlibrary* handle, const CUlibraryOption* options, unsigned optionCount,
                     const Load& load) {
  return entry([&] {
    require(handle != nullptr && (optionCount == 0 || options != nullptr));
    for (unsigned i = 0; i < optionCount; ++i) require(options[i] < CU_LIBRARY_NUM_OPTIONS);
    const auto library = load(newHandle<CUlibrary>());
    *handle = state().libraries.add(library, library->handle());
  });
}

void reportVariable(CUdeviceptr* address, std::size_t* bytes, std::uint64_t found,
                    const ptx::VariableInfo& variable) {
  require(address != nullptr || bytes != nullptr);
  setIfAsked(address, found);
  setIfAsked(bytes, variable.size);
}

}  // namespace

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return loadModule(module, [&] { return loadImageFile(nullptr, path, {}); });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options,
                            void** values) {
  return loadModule(module,
                    [&] { return loadImage(nullptr, image, std::nullopt, {count, options, values}); });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}

CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) {
  return cuModuleLoadData(module, image);
}

CUresult cuModuleUnload(CUmodule handle) {
  return entry([&] {
    const auto module = state().modules.get(handle);
    require(module->library().handle() == nullptr, CUDA_ERROR_NOT_PERMITTED);
    module->unload();
  });
}

CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return entry([&] { deref(mode) = CU_MODULE_LAZY_LOADING; });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return entry([&] {
    const auto module = state().modules.get(handle);
    deref(function) = module->function(module->library().kernel(name))->handle();
  });
}

CUresult cuModuleGetFunctionCount(unsigned* count, CUmodule handle) {
  return entry([&] { deref(count) = state().modules.get(handle)->library().kernels().size(); });
}

CUresult cuModuleEnumerateFunctions(CUfunction* functions, unsigned count, CUmodule handle) {
  return entry([&] {
    const auto module = state().modules.get(handle);
    auto& kernels = module->library().kernels();
    require(functions != nullptr);
    for (unsigned i = 0; i < count && i < kernels.size(); ++i)
      functions[i] = module->function(kernels[i])->handle();
  });
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr* address, std::size_t* bytes, CUmodule handle, const char* name) {
  return entry([&] {
    const auto module = state().modules.get(handle);
    const ptx::VariableInfo& variable = module->library().variable(name);
    reportVariable(address, bytes, module->addressOf(variable), variable);
  });
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option* jitOptions, void** jitValues,
                           unsigned jitCount, CUlibraryOption* options, void** /*values*/, unsigned count) {
  return loadLibrary(library, options, count, [&](CUlibrary handle) {
    return loadImage(handle, image, std::nullopt, {jitCount, jitOptions, jitValues});
  });
}

CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option* jitOptions,
                               void** jitValues, unsigned jitCount, CUlibraryOption* options,
                               void** /*values*/, unsigned count) {
  return loadLibrary(library, options, count, [&](CUlibrary handle) {
    return loadImageFile(handle, path, {jitCount, jitOptions, jitValues});
  });
}

CUresult cuLibraryUnload(CUlibrary handle) {
  return entry([&] {
    const auto library = state().libraries.remove(handle);
    library->unload();
    for (const auto& context : state().contexts.all()) context->unloadModuleOf(*library);
  });
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return entry([&] { deref(kernel) = state().libraries.get(library)->kernel(name).handle(); });
}

CUresult cuLibraryGetKernelCount(unsigned* count, CUlibrary library) {
  return entry([&] { deref(count) = state().libraries.get(library)->kernels().size(); });
}

CUresult cuLibraryEnumerateKernels(CUkernel* kernels, unsigned count, CUlibrary handle) {
  return entry([&] {
    const auto library = state().libraries.get(handle);
    require(kernels != nullptr);
    for (unsigned i = 0; i < count && i < library->kernels().size(); ++i)
      kernels[i] = library->kernels()[i].handle();
  });
}

CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  return entry([&] { deref(module) = resolveContext()->moduleOf(state().libraries.get(library))->handle(); });
}

CUresult cuLibraryGetGlobal(CUdeviceptr* address, std::size_t* bytes, CUlibrary handle, const char* name) {
  return entry([&] {
    const auto library = state().libraries.get(handle);
    const ptx::VariableInfo& variable = library->variable(name);
    reportVariable(address, bytes, resolveContext()->moduleOf(library)->addressOf(variable), variable);
  });
}

CUresult cuLibraryGetManaged(CUdeviceptr* address, std::size_t* bytes, CUlibrary handle, const char* name) {
  return entry([&] {
    const auto library = state().libraries.get(handle);
    const ptx::VariableInfo& variable = library->variable(name);
    require(variable.segment == ptx::Segment::Managed, CUDA_ERROR_NOT_FOUND);
    // Where there is a context, initial values can point to its variables.
    if (const auto context = findCurrentContext()) context->moduleOf(library);
    const auto start = segmentAddress(*library->program(), variable.segment, library->managedSegment(0, 0));
    reportVariable(address, bytes, start + variable.offset, variable);
  });
}
