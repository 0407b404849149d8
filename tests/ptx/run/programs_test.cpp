// Whole kernels in the styles of different compilers, and what happens to those that cannot run.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "gpu.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

namespace nogpu::ptx::testing {
namespace {

using Words = std::vector<std::uint32_t>;
using Strings = std::vector<std::string>;
constexpr Dialect kDialect{95, {90}};

class Programs : public PortableTest {};

// What one thread of the module's kernel leaves in `out`, given the bytes 0, 1, 2 and so on in `in`.
Words outputOf(const std::string& text, std::size_t count) {
  std::vector<std::uint8_t> bytes(256);
  for (std::size_t index = 0; index < bytes.size(); ++index) bytes[index] = index;
  const DeviceBytes in(bytes);
  const DeviceBytes out(4 * count);
  LoadedModule(text).run(1, 1, {in.address(), out.address()});
  return out.read<std::uint32_t>();
}

// The body leaves its results in r0 onwards.
void expectRegisters(std::string body, const Words& expected, std::string_view declarations = "") {
  for (std::size_t index = 0; index < expected.size(); ++index)
    body += fmt::format("st.global.b32 [out+{}], r{};\n", 4 * index, index);
  EXPECT_EQ(outputOf(kernelText(kDialect, body, declarations), expected.size()), expected) << body;
}

TEST_F(Programs, FromTheFirstVersions) {
  // sm_1x flushes subnormal floats, and its thread numbers have 16 bits.
  const std::string text = R"(
    .version 1.4
    .target compute_10, map_f64_to_f32
    .file 1 "old.cu"
    .entry k (.param .u64 __cudaparm_k_in, .param .u64 __cudaparm_k_out) {
      .reg .u16 %rh<3>; .reg .u32 %r<4>; .reg .u64 %rd<3>; .reg .f32 %f<3>; .reg .pred %p<2>;
      .loc 1 2 0
    $LDWbegin_k:
      mov.u16 %rh1, %ntid.x;
      mul.wide.u16 %r1, %rh1, 7;
      ld.param.u64 %rd1, [__cudaparm_k_out];
      setp.le.u32 %p1, %r1, 0;
      @%p1 bra $Lt_0_1026;
      mov.f32 %f1, 0f00000100;
      mad.f32 %f2, %f1, 0f4B000000, 0f00000000;
      st.global.u32 [%rd1+0], %r1;
      st.global.f32 [%rd1+4], %f2;
    $Lt_0_1026:
      exit;
    $LDWend_k:
    })";
  EXPECT_EQ(outputOf(text, 2), (Words{7, 0}));
}

TEST_F(Programs, WithPointerAttributesAndFloatsInBitRegisters) {
  const std::string text = R"(
    .version 8.7
    .target sm_80
    .address_size 64
    .common .global .align 8 .u64 _ZN08NumbaEnv;
    .visible .entry k(.param .u64 .ptr .align 1 a, .param .u64 .ptr .global .align 4 b) {
      .reg .b32 %r<4>; .reg .b64 %rd<3>;
      ld.param.b64 %rd1, [b];
      cvta.to.global.u64 %rd2, %rd1;
      mov.b32 %r1, 0f3FC00000;
      add.f32 %r2, %r1, %r1;
      xor.b32 %r3, %r2, -2147483648;
      st.global.b32 [%rd2], %r3;
    })";
  EXPECT_EQ(outputOf(text, 1), Words{0xC0400000});
}

TEST_F(Programs, FromClang) {
  const TemporaryFolder folder;
  const auto source = folder.write("k.cu", R"(
    #define DEVICE __attribute__((device, noinline))
    struct Odd { char tag; short parts[3]; double weight; };
    struct Shape { DEVICE virtual int area() const = 0; };
    struct Square : Shape { int side; DEVICE Square(int s) : side(s) {} DEVICE int area() const override { return side * side; } };
    __attribute__((constant)) int primes[] = {2, 3, 5, 7};
    __attribute__((device)) const int* third = &primes[2];
    __attribute__((shared)) int scratch[4];
    DEVICE Odd bump(Odd odd, int index) { odd.parts[index] += odd.tag; odd.weight *= 2; return odd; }
    DEVICE int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
    DEVICE int areaOf(const Shape& shape) { return shape.area(); }
    DEVICE unsigned __int128 square(unsigned __int128 x) { return x * x; }
    DEVICE bool isNegative(signed char x) { return x < 0; }
    extern "C" __attribute__((global)) void k(const unsigned char* in, unsigned* out) {
      const Odd odd = bump({3, {10, 20, 30}, 1.25}, in[1]);
      out[0] = odd.parts[0] + odd.parts[1] + int(odd.weight * 2);
      out[1] = fibonacci(in[10]);
      out[2] = areaOf(Square(in[9]));
      scratch[in[2]] = primes[in[3]] * *third;
      __syncthreads();
      out[3] = scratch[2];
      out[4] = square((unsigned __int128)in[5] << 40) >> 80;
      out[5] = isNegative(in[200]) + 2 * isNegative(in[100]);
    })");
  for (const char* level : {"-O0", "-O2"}) {
    const auto output = folder.path() / "k.ptx";
    ASSERT_EQ(runAndWait({NOGPU_CLANG, "-x", "cuda", "--cuda-device-only", "--cuda-gpu-arch=sm_80",
                          "--cuda-feature=+ptx78", "-nocudainc", "-nocudalib", "-w", "-g", level, "-S",
                          source, "-o", output}),
              0);
    EXPECT_EQ(outputOf(readFile(output).value(), 6), (Words{38, 55, 81, 35, 25, 1})) << level;
  }
}

TEST_F(Programs, LoadsAndConversionsFillWiderRegisters) {
  expectRegisters(
      "ld.global.s8 r0, [in+128]; ld.global.u8 r1, [in+128]; ld.global.s16 d0, [in+254]; mov.b64 {r2, r3}, "
      "d0;"
      "ld.global.v4.s8 {r4, _, r5, r6}, [in+252]; cvt.s8.u32 r7, r1; cvt.u8.s32 r8, r0; cvt.s32.s8 r9, r1;"
      "st.global.u8 [in], r0; ld.global.b32 r10, [in];",
      {0xFFFFFF80, 0x80, 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFFC, 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFF80, 0x80,
       0xFFFFFF80, 0x03020180});
}

TEST_F(Programs, MovesPackAndUnpack) {
  expectRegisters(
      ".reg .b128 q; .reg .v2 .b32 v; ld.global.b128 q, [in+16]; mov.b128 {d0, d1}, q; mov.b128 q, {d1, d0}; "
      "st.global.b128 [in], q;"
      "ld.global.v2.b32 v, [in+8]; mov.b32 r0, v.y; mov.b64 {h0, h1, _, h2}, d1; mov.b32 r1, {h2, h0};"
      "mov.b32 {c0, c1, c2, c3}, r0; mov.b32 r2, {c3, c2, c1, c0}; mov.v2.b32 {r3, r4}, v; mov.v2.b32 {r3, "
      "r4}, {r4, r3};",
      {0x17161514, 0x19181F1E, 0x14151617, 0x17161514, 0x13121110});
}

TEST_F(Programs, GuardsHoldBackEveryEffect) {
  expectRegisters(
      "setp.eq.u32 p0, tid, 0; mov.b32 r0, 1; mov.b32 r1, 1; mov.b32 r2, 1; mov.b64 d0, 0; mov.b64 d1, "
      "0x3FF0000000000000;"
      "@!p0 add.u32 r0, r0, 5; @p0 add.u32 r1, r1, 5; @!p0 ld.global.u32 r2, [d0]; @!p0 trap; @!p0 "
      "div.rz.f64 d1, d0, d1; mov.b64 {_, r3}, d1;"
      "add.cc.u32 r4, -1, 1; @!p0 add.cc.u32 r4, 1, 1; addc.u32 r4, 0, 0; @p0 setp.ne.u32 p0|p1, tid, 0; "
      "selp.u32 r5, 7, 8, p1;",
      {1, 6, 1, 0x3FF00000, 1, 7});
}

TEST_F(Programs, RegistersThatAreOnlyDeclaredCostNothing) {
  expectRegisters(".reg .b32 many<2000000000>; mov.b32 many1999999999, 7; add.u32 r0, many1999999999, 1;",
                  {8});
}

TEST_F(Programs, TheAddendOfMadHiJoinsTheHighHalf) {
  expectRegisters("mad.hi.u32 r0, 0x80000000, 4, 5;", {7});
}

TEST_F(Programs, ABorrowIsTheCarryFlagBeingClear) {
  expectRegisters("add.cc.u32 r0, 0, 0; subc.u32 r0, 0, 0; sub.cc.u32 r1, 0, 1; subc.u32 r1, 5, 0;",
                  {0xFFFFFFFF, 4});
}

TEST_F(Programs, AddressesConvertBetweenSpaces) {
  std::string body =
      ".local .u32 l[2]; cvta.local.u64 d0, l; cvta.shared.u64 d1, s; cvta.const.u64 d2, c; cvta.global.u64 "
      "d3, g;"
      "cvta.param.u64 d4, source;";
  for (int index = 0; index < 5; ++index) {
    body += fmt::format("mov.b32 r{}, 0;", index);
    for (const char* space : {"local", "shared", "const", "global", "param"}) {
      body += fmt::format("isspacep.{1} p0, d{0}; selp.b32 r9, 1, 0, p0; mad.lo.u32 r{0}, r{0}, 16, r9;",
                          index, space);
    }
  }
  body +=
      "st.u32 [d0+4], 11; ld.local.u32 r5, [l+4]; st.u32 [d1+4], 12; cvta.to.shared.u64 d5, d1; cvt.u32.u64 "
      "r9, d5; ld.shared.u32 r6, [r9+4];"
      "ld.u32 r7, [d2+4]; ld.u64 d6, [d4]; ld.global.u32 r8, [d6]; mov.u64 d7, c; ld.const.u32 r9, [d7]; "
      "ld.u32 r10, [g];";
  expectRegisters(body, {0x10000, 0x01000, 0x00100, 0x00010, 0x00011, 11, 12, 14, 0x03020100, 13, 15},
                  ".shared .u32 s[2]; .const .u32 c[2] = {13, 14}; .global .u32 g = 15;");
}

TEST_F(Programs, CallsTakeRegistersTablesAndAliases) {
  expectRegisters(
      "mov.pred p0, 1; call (r0), pick, (3, 4, p0); call (r1), other, (20); ld.global.u64 d0, [table+8]; "
      "call (r2), d0, (5), table;"
      "mov.u64 d1, twice; list: .calltargets twice, thrice; call (r3), d1, (6), list;"
      "ld.global.u8 r4, [in+1]; ways: .branchtargets way<3>; brx.idx r4, ways; way0: add.u32 r4, r4, 100; "
      "way1: add.u32 r4, r4, 10; way2:",
      {3, 40, 15, 12, 11},
      ".func (.reg .u32 r) pick(.reg .u32 a, .reg .u32 b, .reg .pred p) { selp.u32 r, a, b, p; ret; }"
      ".visible .func (.reg .u32 r) twice(.reg .u32 a) { shl.b32 r, a, 1; } .func (.reg .u32 r) thrice(.reg "
      ".u32 a) { mul.lo.u32 r, a, 3; }"
      ".visible .func (.reg .u32 r) other(.reg .u32 a); .alias other, twice; .global .u64 table[] = {twice, "
      "thrice};");
}

TEST_F(Programs, TheStackGrowsAndShrinks) {
  expectRegisters(
      "stacksave.u64 d0; alloca.u64 d1, 20, 32; st.local.u32 [d1], 1; alloca.u64 d2, 4; st.local.u32 [d2], "
      "2; call scribble;"
      "ld.local.u32 r0, [d1]; ld.local.u32 r1, [d2]; cvt.u32.u64 r2, d1; and.b32 r2, r2, 31;"
      "stackrestore.u64 d0; alloca.u64 d3, 20, 32; set.eq.u32.u64 r3, d3, d1;",
      {1, 2, 0, 0xFFFFFFFF},
      ".func scribble() { .local .align 16 .u32 l[4]; st.volatile.local.v4.u32 [l], {9, 9, 9, 9}; }");
}

TEST_F(Programs, SpecialRegistersDescribeTheThread) {
  const std::vector<std::string> names{"%laneid",      "%lanemask_eq", "%lanemask_le",      "%lanemask_lt",
                                       "%lanemask_ge", "%lanemask_gt", "%nctaid.x",         "%ntid.y",
                                       "%ctaid.z",     "WARP_SZ",      "%dynamic_smem_size"};
  std::string body = fmt::format("mad.wide.u32 out, tid, {}, out;", 4 * names.size());
  for (std::size_t index = 0; index < names.size(); ++index)
    body += fmt::format("mov.u32 r0, {}; st.global.u32 [out+{}], r0;", names[index], 4 * index);
  const DeviceBytes out(4 * names.size() * 3 * 40);
  LoadedModule(kernelText(kDialect, body)).run(3, 40, {0, out.address()});
  Words expected;
  for (unsigned thread = 0; thread < 3 * 40; ++thread) {
    const unsigned lane = thread % 40 % 32;
    const unsigned below = (1U << lane) - 1;
    expected.insert(expected.end(),
                    {lane, below + 1, (2 * below) + 1, below, ~below, ~((2 * below) + 1), 3, 1, 0, 32, 0});
  }
  EXPECT_EQ(out.read<std::uint32_t>(), expected);
}

TEST_F(Programs, IstypepKnowsReferencesAndObjects) {
  const DeviceBytes texels(512);
  CUDA_RESOURCE_DESC resource{.resType = CU_RESOURCE_TYPE_LINEAR};
  resource.res.linear = {texels.address(), CU_AD_FORMAT_FLOAT, 1, 512};
  const CUDA_TEXTURE_DESC sampling{};
  CUtexObject object = 0;
  require(cuTexObjectCreate(&object, &resource, &sampling, nullptr));
  std::string body;
  unsigned result = 0;
  for (const std::string& value : Strings{"image", "canvas", "in", "0", std::to_string(object)}) {
    for (const char* type : {"texref", "surfref", "samplerref"})
      body +=
          fmt::format("mov.u64 d0, {}; istypep.{} p0, d0; selp.u32 r{}, 1, 0, p0;", value, type, result++);
  }
  expectRegisters(body, {1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0},
                  ".global .texref image; .global .surfref canvas;");
  require(cuTexObjectDestroy(object));
}

TEST_F(Programs, EachRunningBlockHasItsOwnGlobalMemory) {
  constexpr unsigned kBlocks = 8;
  // All blocks fill their memory and meet, and then each thread reads back what another wrote.
  std::string text = kernelText(kDialect, fmt::format(R"(
    .local .b32 spill[9];
    mov.u64 d0, %perctamemoryoffset; mov.u32 r0, %perctamemorysize; mov.u32 r1, %tid.x;
    isspacep.global p1, d0; mad.wide.u32 d1, r1, 64, d0; st.global.u32 [d1+60], tid;
    st.volatile.local.u32 [spill+32], 0;
    membar.gl; red.global.add.u32 [in], 1;
    meet: ld.volatile.global.u32 r2, [in]; setp.lt.u32 p0, r2, {}; @p0 bra meet;
    xor.b32 r1, r1, 1; mad.wide.u32 d1, r1, 64, d0; ld.global.u32 r1, [d1+60]; selp.u32 r0, r0, 0, p1;
    mad.wide.u32 out, tid, 8, out; st.global.v2.u32 [out], {{r0, r1}};)",
                                                      32 * kBlocks));
  text.insert(text.find('{'), ".minperctamemory 1025 ");
  const DeviceBytes arrivals(4);
  const DeviceBytes out(8 * 32 * kBlocks);
  LoadedModule(text).run(kBlocks, 32, {arrivals.address(), out.address()});
  Words expected;
  for (unsigned thread = 0; thread < 32 * kBlocks; ++thread)
    expected.insert(expected.end(), {2048, thread ^ 1});
  EXPECT_EQ(out.read<std::uint32_t>(), expected);
}

TEST_F(Programs, PerformanceCountersStandStill) {
  expectRegisters("mov.u32 r0, %pm3; mov.u64 d0, %pm3_64; mov.b64 {r1, r2}, d0;", {0, 0, 0});
}

TEST_F(Programs, OnlyTheKernelThatReachesARefusedInstructionFails) {
  const LoadedModule module(R"(.version 9.5
    .target sm_90
    .address_size 64
    .func compare() { .reg .b32 r; .reg .b64 d; tex.1d.v4.f32.f32 {r, _, _, _}, [d, {r}], r; }
    .entry refused() { .reg .b32 r; .reg .b64 d; tex.2dms.v4.u32.s32 {r, _, _, _}, [d, {r, r, r, r}]; }
    .entry caller() { call compare; }
    .entry fine() { ret; })");
  for (const auto& [kernel, named] : {std::pair("refused", "PTX line 5: 'tex.2dms.v4.u32.s32'"),
                                      {"caller", "PTX line 4: a depth comparison"}}) {
    ::testing::internal::CaptureStderr();
    EXPECT_EQ(module.tryRun(kernel, 1, 1, {}), CUDA_ERROR_NOT_SUPPORTED);
    const std::string message = ::testing::internal::GetCapturedStderr();
    EXPECT_NE(message.find(named), std::string::npos) << message;
    EXPECT_EQ(module.tryRun("fine", 1, 1, {}), CUDA_SUCCESS);
  }
}

TEST_F(Programs, TheLogOfAFailedLoadHasTheLineAndTheReason) {
  std::string log(256, '\0');
  std::array options{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void*, 2> values{log.data(), reinterpret_cast<void*>(log.size())};
  CUmodule module = nullptr;
  EXPECT_EQ(cuModuleLoadDataEx(&module, ".version 9.0\n.target sm_90\n.entry k() {\nfrob;\n}", 2,
                               options.data(), values.data()),
            CUDA_ERROR_INVALID_PTX);
  EXPECT_NE(log.find("line 4: unknown instruction 'frob'"), std::string::npos) << log;
}

TEST_F(Programs, WildControlFlowFaults) {
  const std::vector<std::pair<std::string, CUresult>> faults{
      {"mov.u64 d0, 48; p: .callprototype _ (); call d0, p;", CUDA_ERROR_INVALID_PC},
      {"add.u32 r0, tid, 2; t: .branchtargets a, a; brx.idx r0, t; a:", CUDA_ERROR_INVALID_PC},
      {"call endless;", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"alloca.u64 d0, 1000000;", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"add.u32 r0, tid, 16; bar.sync r0;", CUDA_ERROR_ILLEGAL_INSTRUCTION},
  };
  for (const auto& [body, code] : faults) {
    EXPECT_EQ(LoadedModule(kernelText(kDialect, body, ".func endless() { call endless; membar.gl; }"))
                  .tryRun("k", 1, 1, {0, 0}),
              code)
        << body;
    replaceContext();
  }
}

}  // namespace
}  // namespace nogpu::ptx::testing
