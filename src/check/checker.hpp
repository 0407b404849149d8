#pragma once

// --check. docs/checking.md says what it finds, and docs/architecture.md how.

#include <cstddef>
#include <cstdint>

namespace nogpu::device {
class AddressSpace;
}

namespace nogpu::check {

// Becomes the event sink, if checks were asked for. Throws Error for a wrong setting.
void start(const device::AddressSpace& space);

// At exit: reports leaks, and ends the process with status 1 if there was a finding.
void finish();

// The CUDA address of bytes that nogpu itself reaches at `place`.
std::uint64_t addressOf(const std::byte* place);

}  // namespace nogpu::check
