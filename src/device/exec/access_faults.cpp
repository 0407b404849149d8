#include "device/exec/access_faults.hpp"

#include <fmt/core.h>

#include <bit>
#include <cfenv>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <optional>

#include "abi/address_layout.hpp"
#include "device/exec/lane_access.hpp"

namespace nogpu::device {
namespace {

struct sigaction previousAction;

bool isInWindow(const void* address, const std::byte* window) {
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(window) - abi::kWindowGuardBytes;
  return reinterpret_cast<std::uintptr_t>(address) - start <
         abi::kUnifiedRangeBytes + (2 * abi::kWindowGuardBytes);
}

void onSegmentationFault(int signal, siginfo_t* info, void* machineState) {
  const FaultCatcher* catcher = currentFaultCatcher();
  const bool isFault = info->si_code > 0;
  if (catcher != nullptr && isFault && isInWindow(info->si_addr, catcher->window))
    catcher->escape(catcher->owner);
  if (previousAction.sa_handler == SIG_DFL || previousAction.sa_handler == SIG_IGN) {
    // A fault happens again on return, now with the old action. A signal that was sent must be sent again.
    sigaction(signal, &previousAction, nullptr);
    if (!isFault) raise(signal);
  } else if ((previousAction.sa_flags & SA_SIGINFO) != 0) {
    previousAction.sa_sigaction(signal, info, machineState);
  } else {
    previousAction.sa_handler(signal);
  }
}

std::optional<AccessFault> checkLane(const abi::KernelContext& context, const DeviceView& memory,
                                     unsigned lane) {
  const abi::AccessTag tag = context.access.tag;
  const auto space = static_cast<abi::Space>(tag.space);
  const std::uint64_t size = std::uint64_t{1} << tag.sizeLog2;
  std::uint64_t address = addressOf(context.access, lane);
  if (space != abi::Space::Global) address = static_cast<std::uint32_t>(address);
  const auto fault = [&](CUresult code, const std::string& why) {
    static constexpr std::array kSpaceNames{"", "shared ", "local "};
    return AccessFault{
        code, lane,
        fmt::format("{} of {} bytes at {}address {:#x}: {}", tag.writes != 0 ? "a write" : "a read", size,
                    kSpaceNames[tag.space], address, why)};
  };
  if (address % size != 0)
    return fault(CUDA_ERROR_MISALIGNED_ADDRESS, "the address is not a multiple of the size");
  if (space == abi::Space::Global && memory.translate(address, size) == nullptr) {
    return fault(CUDA_ERROR_ILLEGAL_ADDRESS, memory.describe(address));
  }
  if (space == abi::Space::Shared && address + size > context.sharedBytes) {
    return fault(CUDA_ERROR_ILLEGAL_ADDRESS, "outside the block's shared memory");
  }
  if (space == abi::Space::Local && address + size > context.localBytes) {
    return fault(CUDA_ERROR_ILLEGAL_ADDRESS, "outside the thread's local memory");
  }
  return std::nullopt;
}

}  // namespace

const FaultCatcher*& currentFaultCatcher() {
  [[gnu::tls_model("initial-exec")]] static thread_local const FaultCatcher* catcher = nullptr;
  return catcher;
}

void installAccessFaultHandler() {
  struct sigaction action{};
  action.sa_sigaction = onSegmentationFault;
  action.sa_flags =
      SA_SIGINFO | SA_ONSTACK | SA_NODEFER;  // not deferred, because the handler may never return
  sigaction(SIGSEGV, &action, &previousAction);
}

void prepareThreadForKernels() {
  constexpr std::size_t kSignalStackBytes = std::size_t{128} * 1024;
  static thread_local const std::unique_ptr<void, decltype(&std::free)> memory(std::malloc(kSignalStackBytes),
                                                                               &std::free);
  const stack_t stack{memory.get(), 0, kSignalStackBytes};
  sigaltstack(&stack, nullptr);
  std::fesetenv(FE_DFL_ENV);
}

AccessFault explainAccessFault(const abi::KernelContext& context, const DeviceView& memory) {
  for (std::uint32_t lanes = context.access.lanes; lanes != 0; lanes &= lanes - 1) {
    if (auto fault = checkLane(context, memory, std::countr_zero(lanes))) return *fault;
  }
  return {CUDA_ERROR_ILLEGAL_ADDRESS, static_cast<unsigned>(std::countr_zero(context.access.lanes)),
          "an access to memory that was being freed, or through a pointer that was far out of range"};
}

}  // namespace nogpu::device
