#include "image/grid_groups.hpp"

namespace nogpu::image {

// A handle is the address of the cooperative launch's workspace, whose second word is the barrier. It is used
// as the cooperative groups headers use it, so that a kernel can mix the two: the blocks' arrivals add up to
// 2^31, and so the last one flips the top bit.
std::string_view gridGroupFunctions() {
  return R"(.version 7.0
.target sm_75
.address_size 64

.weak .func (.param .b64 result) cudaCGGetIntrinsicHandle(.param .b32 scope) {
  .reg .b32 %high, %low;
  .reg .b64 %workspace;
  mov.b32 %high, %envreg1;
  mov.b32 %low, %envreg2;
  mov.b64 %workspace, {%low, %high};
  st.param.b64 [result], %workspace;
  ret;
}

.weak .func (.param .b32 result) cudaCGSynchronize(.param .b64 handle, .param .b32 flags) {
  .reg .pred %p;
  .reg .b32 %x, %y, %z, %any, %step, %before, %now;
  .reg .b64 %workspace;
  ld.param.b64 %workspace, [handle];
  setp.eq.u64 %p, %workspace, 0;
  @%p trap;
  barrier.sync 0;
  mov.b32 %x, %tid.x;
  mov.b32 %y, %tid.y;
  mov.b32 %z, %tid.z;
  lop3.b32 %any, %x, %y, %z, 0xFE;
  setp.ne.u32 %p, %any, 0;
  @%p bra released;
  mov.b32 %x, %nctaid.x;
  mov.b32 %y, %nctaid.y;
  mov.b32 %z, %nctaid.z;
  mul.lo.u32 %step, %x, %y;
  mul.lo.u32 %step, %step, %z;
  sub.u32 %step, 0x80000001, %step;
  mov.b32 %x, %ctaid.x;
  mov.b32 %y, %ctaid.y;
  mov.b32 %z, %ctaid.z;
  lop3.b32 %any, %x, %y, %z, 0xFE;
  setp.eq.u32 %p, %any, 0;
  selp.b32 %step, %step, 1, %p;
  atom.release.gpu.add.u32 %before, [%workspace+4], %step;
waiting:
  ld.acquire.gpu.u32 %now, [%workspace+4];
  xor.b32 %now, %now, %before;
  setp.ge.s32 %p, %now, 0;
  @%p bra waiting;
released:
  barrier.sync 0;
  st.param.b32 [result], 0;
  ret;
}
)";
}

}  // namespace nogpu::image
