#include "runtime/registry.hpp"

#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>
#include <vector>

#include "support/log.hpp"

namespace nogpu::runtime {

struct Binary {
  const void* image;
  std::vector<std::pair<void**, const char*>> managedVariables;
  std::mutex loadMutex;
  CUlibrary library = nullptr;
};

namespace {

struct Entry {
  Binary* binary;
  const char* name;
  std::atomic<CUkernel> kernel = nullptr;
};

struct Registry {
  std::shared_mutex mutex;
  std::unordered_map<const void*, Entry> kernels;
  std::unordered_map<const void*, Entry> variables;
};

// Never destroyed, and made on first use: binaries come and go with static constructors and destructors.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

// An inline or template kernel is registered by each file that uses it. Any of them will do.
void add(std::unordered_map<const void*, Entry>& entries, const void* key, Binary& binary, const char* name) {
  const std::scoped_lock lock(registry().mutex);
  entries.try_emplace(key, &binary, name);
}

Entry* find(std::unordered_map<const void*, Entry>& entries, const void* key) {
  const std::shared_lock lock(registry().mutex);
  const auto found = entries.find(key);
  return found == entries.end() ? nullptr : &found->second;
}

CUlibrary libraryOf(Binary& binary) {
  const std::scoped_lock lock(binary.loadMutex);
  if (binary.library != nullptr) return binary.library;
  check(cuLibraryLoadData(&binary.library, binary.image, nullptr, nullptr, 0, nullptr, nullptr, 0));
  for (const auto& [pointer, name] : binary.managedVariables) {
    check(call(cuLibraryGetManaged, pointer, nullptr, binary.library, name));
    add(registry().variables, *pointer, binary, name);
  }
  return binary.library;
}

}  // namespace

Binary* registerBinary(const void* image) { return new Binary{image}; }

void unregisterBinary(Binary* binary) {
  {
    const std::scoped_lock lock(registry().mutex);
    const auto isOwn = [binary](const auto& entry) { return entry.second.binary == binary; };
    std::erase_if(registry().kernels, isOwn);
    std::erase_if(registry().variables, isOwn);
  }
  // Managed variables stay, because static destructors may still read them.
  if (binary->library != nullptr && binary->managedVariables.empty()) cuLibraryUnload(binary->library);
  delete binary;
}

void registerKernel(Binary& binary, const void* hostFunction, const char* name) {
  add(registry().kernels, hostFunction, binary, name);
}

void registerVariable(Binary& binary, const void* hostVariable, const char* name) {
  add(registry().variables, hostVariable, binary, name);
}

void registerManagedVariable(Binary& binary, void** pointer, const char* name) {
  binary.managedVariables.emplace_back(pointer, name);
}

void loadBinary(Binary& binary) { libraryOf(binary); }

CUfunction findFunction(const void* function) {
  Entry* entry = find(registry().kernels, function);
  if (entry == nullptr) {
    const char* name = nullptr;
    require(cuFuncGetName(&name, as<CUfunction>(function)) == CUDA_SUCCESS, cudaErrorInvalidDeviceFunction);
    return as<CUfunction>(function);
  }
  CUkernel kernel = entry->kernel;
  if (kernel == nullptr) {
    const CUresult result = cuLibraryGetKernel(&kernel, libraryOf(*entry->binary), entry->name);
    if (result == CUDA_ERROR_NOT_FOUND) {
      logLineOnce(fmt::format("kernel {} is not in the PTX that its binary holds for this GPU", entry->name));
      throw Failure{cudaErrorInvalidDeviceFunction};
    }
    check(result);
    entry->kernel = kernel;
  }
  return as<CUfunction>(kernel);
}

const void* hostFunctionOf(CUkernel kernel) {
  const std::shared_lock lock(registry().mutex);
  for (const auto& [hostFunction, entry] : registry().kernels) {
    if (kernel != nullptr && entry.kernel == kernel) return hostFunction;
  }
  return nullptr;
}

Symbol findSymbol(const void* symbol) {
  const Entry* entry = find(registry().variables, symbol);
  require(entry != nullptr, cudaErrorInvalidSymbol);
  Symbol found;
  const CUresult result =
      cuLibraryGetGlobal(&found.address, &found.size, libraryOf(*entry->binary), entry->name);
  require(result != CUDA_ERROR_NOT_FOUND, cudaErrorInvalidSymbol);
  check(result);
  return found;
}

}  // namespace nogpu::runtime
