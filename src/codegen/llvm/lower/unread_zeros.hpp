#pragma once

namespace llvm {
class Function;
}

namespace nogpu::codegen::lower {

// Every cell starts as zero in the entry block. This removes the zeros that nothing can read, since for each
// one that stays, LLVM walks the whole function to put the cell in registers.
void dropUnreadZeros(llvm::Function& function);

}  // namespace nogpu::codegen::lower
