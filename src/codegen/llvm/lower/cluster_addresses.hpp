#pragma once

// The shared::cluster window, which abi/async_operations.hpp lays out. Its addresses are i32.

#include "codegen/llvm/lower/emitter.hpp"

namespace nogpu::codegen::lower {

Val isInCluster(Emitter& e, Val genericAddress);
// An address that no block of the cluster has becomes one that faults.
Val clusterToGeneric(Emitter& e, Val address);
Val genericToCluster(Emitter& e, Val genericAddress);

void emitMapAddress(Emitter& e);
void emitRankOfAddress(Emitter& e);

}  // namespace nogpu::codegen::lower
