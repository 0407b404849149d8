#include "codegen/llvm/passes.hpp"

namespace nogpu::codegen {

void reportPeerAtomics(llvm::Function& function) {
  for (const ThreadCall call : threadCalls(function)) {
    if (call.op() != Op::Atomic || call.access().space != Space::Global) continue;
    llvm::IRBuilder<> builder(call.instruction());
    ThreadOps(builder).routine(abi::Routine::PeerAtomic, {call.operand(0)}, call.site());
  }
}

}  // namespace nogpu::codegen
