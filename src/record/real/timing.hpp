#pragma once

#include <cuda.h>

#include <memory>
#include <string>

#include "record/journal.hpp"

// Times a real GPU's work, with an event before and after each piece. It never waits for the GPU.
namespace nogpu::record {

CUdevice currentDevice();

using TimedWork = std::shared_ptr<struct Work>;

TimedWork beginWork(EventKind kind, std::string name, CUstream stream);
void endWork(const TimedWork& work);

// Notes the work that has finished.
void collectWork();
// Before a context may end, and its events with it. Unfinished work is noted with no times.
void closeWork();

}  // namespace nogpu::record
