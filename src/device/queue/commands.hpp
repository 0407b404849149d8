#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "device/exec/launch.hpp"
#include "device/queue/task.hpp"

namespace nogpu::device {

// After a fault in their context these three do nothing.
// Runs the grid, and can be started only once.
CommandPtr makeKernelRun(std::shared_ptr<Grid> grid);
// Runs the launch each time it is started, at the priority of that run. Throws Error if the kernel cannot
// run.
CommandPtr makeKernelReplay(Launch launch);
// The workers share the chunks. One that returns an error aborts the context, in the name of `name`.
CommandPtr makeChunks(std::string name, std::size_t count, std::function<CUresult(std::size_t)> chunk,
                      std::shared_ptr<abi::SchedulingPolicy> policy);

// Calls `action`, which is brief, when it is reached, even after a fault.
CommandPtr makeAction(std::function<void()> action);

// Tells the checkers something, if there are any. Either way it keeps what `note` holds until it is reached.
CommandPtr makeNote(std::function<void(abi::Order&)> note);

// Lets `point` start.
CommandPtr makeRelease(TaskPtr point);

// Finishes when `point` has, which may be null.
CommandPtr makeWait(TaskPtr point);

// Finishes when `isMet` first returns true, or the context faults. It is for conditions that nothing
// announces: a thread of its own keeps asking.
CommandPtr makePoll(std::function<bool()> isMet);

}  // namespace nogpu::device
