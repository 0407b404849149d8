#pragma once

namespace nogpu::device {

// Moves the calling worker off a core that another worker last ran on, if there is one that none did. On a
// busy machine the system can wake two workers on one core and leave them there, which would halve what a
// time slice or a pace is worth.
void moveToOwnCore();

}  // namespace nogpu::device
