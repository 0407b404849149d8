#include "driver/loading.hpp"

#include <chrono>
#include <cstring>

#include "codegen/precompiled.hpp"
#include "driver/exported_call.hpp"
#include "record/journal.hpp"
#include "support/files.hpp"

namespace nogpu::driver {
namespace {

// Null if the option was not given. A number is held in the pointer itself.
void** findValue(JitOptions options, CUjit_option name) {
  for (unsigned i = 0; i < options.count; ++i) {
    if (options.names[i] == name) return &options.values[i];
  }
  return nullptr;
}

void writeLog(JitOptions options, CUjit_option bufferName, CUjit_option sizeName, std::string_view text) {
  void* const* buffer = findValue(options, bufferName);
  void** size = findValue(options, sizeName);
  if (buffer == nullptr || size == nullptr) return;
  *size = device::toPointer(
      copyText(text, static_cast<char*>(*buffer), static_cast<unsigned>(device::toAddress(*size))));
}

}  // namespace

unsigned optionNumber(JitOptions options, CUjit_option name) {
  void* const* value = findValue(options, name);
  return value == nullptr ? 0 : static_cast<unsigned>(device::toAddress(*value));
}

void checkOptions(JitOptions options) {
  require(options.count == 0 || (options.names != nullptr && options.values != nullptr));
  for (unsigned i = 0; i < options.count; ++i) {
    require(options.names[i] < CU_JIT_NUM_OPTIONS);
    checkKnown(options.names[i]);
  }
  if (optionNumber(options, CU_JIT_GLOBAL_SYMBOL_COUNT) > 0) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "the JIT option CU_JIT_GLOBAL_SYMBOL_NAMES is not supported");
  }
}

void writeOutputs(JitOptions options, std::chrono::steady_clock::time_point start, std::string_view error) {
  writeLog(options, CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, "");
  writeLog(options, CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, error);
  if (void** wallTime = findValue(options, CU_JIT_WALL_TIME)) {
    const float elapsed =
        std::chrono::duration<float, std::milli>(std::chrono::steady_clock::now() - start).count();
    std::memcpy(static_cast<void*>(wallTime), &elapsed, sizeof elapsed);
  }
}

std::shared_ptr<Library> loadImage(CUlibrary handle, const void* image, std::optional<std::size_t> size,
                                   JitOptions options) {
  require(image != nullptr);
  checkOptions(options);
  const auto start = std::chrono::steady_clock::now();
  const auto mostRegisters = static_cast<int>(optionNumber(options, CU_JIT_MAX_REGISTERS));
  try {
    record::noteImage(image, size);
    auto library =
        std::make_shared<Library>(handle, image::select(image, size, state().gpu, *state().settings.driver),
                                  mostRegisters > 0 ? std::optional(mostRegisters) : std::nullopt);
    for (const std::string& code : library->selection().nativeCode) codegen::adoptPrecompiled(code);
    writeOutputs(options, start, "");
    return library;
  } catch (const Error& error) {
    writeOutputs(options, start, error.what());
    throw;
  }
}

std::shared_ptr<Library> loadImageFile(CUlibrary handle, const char* path, JitOptions options) {
  const auto contents = readFile(&deref(path));
  if (!contents) fail(CUDA_ERROR_FILE_NOT_FOUND, "cannot read the module file '{}'", path);
  return loadImage(handle, contents->c_str(), contents->size(), options);
}

}  // namespace nogpu::driver
