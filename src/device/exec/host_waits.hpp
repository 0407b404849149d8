#pragma once

namespace nogpu::device {

// Whether each of the program's own threads is inside a HostWaitScope. Ours have names that start with
// "nogpu-".
bool everyHostThreadWaits();

}  // namespace nogpu::device
