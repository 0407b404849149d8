#include "driver/exported_call.hpp"

#include "driver/context.hpp"
#include "driver/generated.hpp"
#include "machine/features.hpp"
#include "record/journal.hpp"
#include "support/per_thread.hpp"

namespace nogpu::driver {
namespace {

struct CallNotes {
  std::uint8_t flags = 0;
  std::string reason;
};

template <typename Value>
void checkValue(Value value, const char* kind) {
  if (const int firstCuda = machine::firstCudaFor(value); firstCuda != 0)
    requireDriverFrom(firstCuda, fmt::format("{} {}", kind, static_cast<int>(value)));
}

// A kernel's fault comes back from a later call, which has no reason of its own.
std::string reasonFor(CUresult result) {
  const std::string& own = perThread<CallNotes>().reason;
  if (!own.empty() || result == CUDA_SUCCESS || contextStack().empty()) return own;
  std::string fault;
  entry([&] {
    const auto context = findCurrentContext();
    const auto cause = context ? context->execution()->kernels.abortCause() : std::nullopt;
    if (cause && cause->code() == result) fault = cause->what();
  });
  return fault;
}

}  // namespace

std::atomic<bool> watchesCalls = true;

void requireDriverFrom(int firstCuda, std::string_view what, CUresult code) {
  // Reading the settings fixes them, and a program may still set variables before cuInit.
  if (firstCuda <= machine::driverProfiles().front().cudaVersion) return;
  const machine::DriverProfile& driver = *machine::settings().driver;
  if (firstCuda <= driver.cudaVersion) return;
  fail(code, "{} is from CUDA {}.{}, so driver {} does not have it; it needs driver {}", what,
       firstCuda / 1000, firstCuda % 1000 / 10, driver.branch, machine::firstDriverWith(firstCuda).branch);
}

void checkKnown(const CUDA_ARRAY_DESCRIPTOR* array) {
  if (array != nullptr) checkValue(array->Format, "array format");
}

void checkKnown(const CUDA_ARRAY3D_DESCRIPTOR* array) {
  if (array != nullptr) checkValue(array->Format, "array format");
}

void checkKnown(CUfunction_attribute attribute) { checkValue(attribute, "function attribute"); }
void checkKnown(CUjit_option option) { checkValue(option, "JIT option"); }
void checkKnown(CUlaunchAttributeID attribute) { checkValue(attribute, "launch attribute"); }

void checkKnown(const CUlaunchConfig* launch) {
  if (launch == nullptr || launch->attrs == nullptr) return;
  for (const CUlaunchAttribute& attribute : std::span(launch->attrs, launch->numAttrs)) {
    checkKnown(attribute.id);
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE)
      checkValue(attribute.value.sharedMemoryMode, "shared memory mode");
  }
}

void checkKnown(CUlimit limit) { checkValue(limit, "context limit"); }
void checkKnown(CUmemLocation location) { checkValue(location.type, "memory location type"); }

void checkKnown(const CUmemAllocationProp* allocation) {
  if (allocation != nullptr) checkKnown(allocation->location);
}

void checkKnown(const CUmemPoolProps* pool) {
  if (pool != nullptr) checkKnown(pool->location);
}

void checkKnown(CUmemPool_attribute attribute) { checkValue(attribute, "memory pool attribute"); }
void checkKnown(CUpointer_attribute attribute) { checkValue(attribute, "pointer attribute"); }

ExportedCall::ExportedCall(const char* symbol) noexcept : symbol_(symbol) {
  if (!record::isOn()) return;
  perThread<CallNotes>() = {};
  start_ = record::now();
}

CUresult ExportedCall::end(CUresult result) const noexcept {
  if (record::isOn()) {
    entryBeforeInit([&] {
      const char* name = result != CUDA_SUCCESS ? errorName(result) : nullptr;
      record::noteCall({.kind = record::EventKind::Call,
                        .name = symbol_,
                        .details = {reasonFor(result), name != nullptr ? name : ""},
                        .amount = result,
                        .start = start_,
                        .end = record::now(),
                        .flags = perThread<CallNotes>().flags});
    });
  } else if (result == CUDA_SUCCESS && std::string_view(symbol_) == "cuInit") {
    watchesCalls.store(state().settings.driver != &machine::driverProfiles().back(),
                       std::memory_order_relaxed);
  }
  return result;
}

CUresult ExportedCall::endWithCurrentException() const noexcept { return end(reportCurrentException()); }

void ExportedCall::noteFlag(std::uint8_t flag) {
  if (record::isOn()) perThread<CallNotes>().flags |= flag;
}

void ExportedCall::noteReason(std::string_view reason) {
  if (record::isOn()) perThread<CallNotes>().reason = reason;
}

}  // namespace nogpu::driver
