#pragma once

#include <cuda.h>

#include <cstdint>
#include <memory>
#include <string_view>

#include "device/queue/command.hpp"

namespace nogpu::device {
struct Extent;
struct Launch;
}  // namespace nogpu::device

// What --record and --trace learn from the driver. Without them each function returns at once.
namespace nogpu::driver {

class Kernel;
struct LaunchRequest;
struct Operation;
struct Queue;
struct Side;

// Says what a command does. Null when nothing is recorded.
using Label = std::shared_ptr<const struct LabelData>;

Label labelKernel(const device::Launch& launch);
Label labelCopy(const Side& to, const Side& from, const device::Extent& extent);
Label labelBatch(const CUDA_MEMCPY_BATCH_NODE_PARAMS_V1& batch);
Label labelLibraryWork(std::string_view name);
Label labelWork(std::string_view name);
Label labelGraph(unsigned id);

// The same command, which also notes each of its runs.
device::CommandPtr observed(const Queue& queue, device::CommandPtr command, Label label);
device::CommandPtr observedNode(unsigned graph, device::CommandPtr command, const Operation& operation);

void noteLaunch(const Kernel& kernel, const LaunchRequest& request);
void noteMemory(CUdevice device, std::uint64_t bytes);
void noteHostWait();

}  // namespace nogpu::driver
