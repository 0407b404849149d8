#pragma once

#include <cstdint>
#include <memory>

#include "abi/routines.hpp"
#include "device/device_view.hpp"
#include "support/numbers.hpp"

namespace nogpu::device {

struct ThreadPosition {
  Dim3 block;
  Dim3 thread;
};

// Runs abi::Routine calls, and holds their state for one context: the printf buffer and the heap.
// Any thread may call it.
class Routines {
 public:
  explicit Routines(DeviceView& memory);
  ~Routines();
  Routines(const Routines&) = delete;
  Routines& operator=(const Routines&) = delete;

  // An Error thrown here is the kernel's fault: 700 for a bad pointer, 710 for a failed assertion.
  std::uint64_t run(abi::Routine routine, const abi::RoutineArguments& arguments,
                    const ThreadPosition& caller);

  // Writes buffered printf text to standard output. CUDA does so at launches and when the host waits.
  void flushOutput();

  std::uint64_t printfBytes() const;
  std::uint64_t heapBytes() const;
  // Both throw Error 1 once a kernel has used the resource.
  void setPrintfBytes(std::uint64_t bytes);
  void setHeapBytes(std::uint64_t bytes);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace nogpu::device
