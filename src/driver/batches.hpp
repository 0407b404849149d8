#pragma once

#include <span>

#include "device/queue/command.hpp"
#include "driver/context.hpp"

// Many small operations as one command. All throw Error 1 for a batch that breaks the rules.
namespace nogpu::driver {

// `firsts[k]` is the first of the batch's `count` items to which its k-th setting applies.
void checkRuns(const std::size_t* firsts, std::size_t runs, std::size_t count);

void checkCopyAttributes(CUmemcpySrcAccessOrder order, unsigned flags);

// A source that is to be read during the call is read now.
device::CommandPtr makeCopyBatch(const CUDA_MEMCPY_BATCH_NODE_PARAMS_V1& batch, CUdevice device);

device::CommandPtr makeMemoryOperations(std::span<const CUstreamBatchMemOpParams> operations,
                                        CUdevice device);

}  // namespace nogpu::driver
