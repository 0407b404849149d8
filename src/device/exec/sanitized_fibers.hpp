#pragma once

#include <cstddef>

#if __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>

// Unlike the public call, it works while LLVM's own poisoning is switched off.
extern "C" void __asan_unpoison_stack_memory(const void* bottom, std::size_t bytes);
#endif

// What AddressSanitizer must be told about fibers. In any other build these do nothing.
namespace nogpu::device::sanitizer {

struct Stack {
  const void* bottom = nullptr;
  std::size_t bytes = 0;
};

#if __has_feature(address_sanitizer)
inline void beginSwitch(Stack to) { __sanitizer_start_switch_fiber(nullptr, to.bottom, to.bytes); }
// Gives the stack that was left.
inline Stack endSwitch() {
  Stack from;
  __sanitizer_finish_switch_fiber(nullptr, &from.bottom, &from.bytes);
  return from;
}
// Fibers are abandoned and copied with frames still open, whose guards would otherwise stay.
inline void forgetFrames(Stack stack) { __asan_unpoison_stack_memory(stack.bottom, stack.bytes); }
#else
inline void beginSwitch(Stack /*to*/) {}
inline Stack endSwitch() { return {}; }
inline void forgetFrames(Stack /*stack*/) {}
#endif

// The sanitizers' own routines, and the frames that they enlarge, run on the fiber.
inline constexpr std::size_t kStackBytes =
    std::size_t{96} * 1024 * (__has_feature(address_sanitizer) + __has_feature(thread_sanitizer));

}  // namespace nogpu::device::sanitizer
