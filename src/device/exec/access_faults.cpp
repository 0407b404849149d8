#include "device/exec/access_faults.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfenv>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <optional>

#include "abi/address_layout.hpp"
#include "device/exec/lane_access.hpp"
#include "support/log.hpp"

namespace nogpu::device {
namespace {

// The program may put a handler over ours, and later call or restore the one that it replaced. So each of its
// handlers that we replace gets one of ours that passes signals on to it alone, and no chain can loop.
constexpr std::size_t kMostReplacedActions = 16;
std::array<struct sigaction, kMostReplacedActions> replacedActions;

bool isInWindow(const void* address, const std::byte* window) {
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(window) - abi::kWindowGuardBytes;
  return reinterpret_cast<std::uintptr_t>(address) - start <
         abi::kUnifiedRangeBytes + (2 * abi::kWindowGuardBytes);
}

void onSegmentationFault(int signal, siginfo_t* info, void* machineState,
                         const struct sigaction& previousAction) {
  const FaultCatcher* catcher = currentFaultCatcher();
  const bool isFault = info->si_code > 0;
  if (catcher != nullptr && isFault && isInWindow(info->si_addr, catcher->window))
    catcher->escape(catcher->owner);
  const bool isOneShot = (previousAction.sa_flags & SA_RESETHAND) != 0;
  if (previousAction.sa_handler == SIG_DFL || previousAction.sa_handler == SIG_IGN || isOneShot) {
    // A fault happens again on return, now with the old action. A signal that was sent must be sent again.
    sigaction(signal, &previousAction, nullptr);
    if (!isFault) raise(signal);
    return;
  }
  // As the system would have done. Returning from the signal restores the mask.
  sigset_t blocked = previousAction.sa_mask;
  if ((previousAction.sa_flags & SA_NODEFER) == 0) sigaddset(&blocked, signal);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  if ((previousAction.sa_flags & SA_SIGINFO) != 0) {
    previousAction.sa_sigaction(signal, info, machineState);
  } else {
    previousAction.sa_handler(signal);
  }
}

constexpr auto kHandlers = []<std::size_t... Index>(std::index_sequence<Index...>) {
  return std::array{+[](int signal, siginfo_t* info, void* machineState) {
    onSegmentationFault(signal, info, machineState, replacedActions[Index]);
  }...};
}(std::make_index_sequence<kMostReplacedActions>());

// Empty if it is one of ours.
std::optional<struct sigaction> programsAction() {
  struct sigaction current{};
  sigaction(SIGSEGV, nullptr, &current);
  return std::ranges::find(kHandlers, current.sa_sigaction) == kHandlers.end() ? std::optional(current)
                                                                               : std::nullopt;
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
  if (!programsAction()) return;
  static std::mutex mutex;
  static std::size_t used = 0;
  const std::scoped_lock lock(mutex);
  const auto replaced = programsAction();
  if (!replaced) return;
  const auto isSame = [&](const struct sigaction& known) {
    return known.sa_handler == replaced->sa_handler && known.sa_flags == replaced->sa_flags;
  };
  const std::size_t index =
      std::find_if(replacedActions.begin(), replacedActions.begin() + used, isSame) - replacedActions.begin();
  if (index == kMostReplacedActions) {
    logLineOnce(
        "the program has had too many handlers of SIGSEGV, so a kernel's bad access now reaches its last "
        "one");
    return;
  }
  if (index == used) replacedActions[used++] = *replaced;
  struct sigaction action{};
  action.sa_sigaction = kHandlers[index];
  action.sa_flags =
      SA_SIGINFO | SA_ONSTACK | SA_NODEFER;  // not deferred, because the handler may never return
  sigaction(SIGSEGV, &action, nullptr);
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
