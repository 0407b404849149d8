// Text that must load, and text that must not. ptxas confirms each verdict.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

#include "ptx/program.hpp"
#include "ptxas.hpp"
#include "support/error.hpp"

namespace nogpu::ptx::testing {
namespace {

constexpr std::string_view kHeader = ".version 9.0\n.target sm_90\n.address_size 64\n";

// The text starts on line 4.
std::string atTop(std::string_view text) { return fmt::format("{}{}\n", kHeader, text); }

// The text starts on line 5.
std::string inKernel(std::string_view text) {
  return fmt::format(
      "{}.global .u32 g; .const .u32 c; .func (.param .b32 r) f(.param .b32 a) {{ ret; }} .entry k(.param "
      ".u64 a) {{ "
      ".reg .pred %p; .reg .b32 %r<4>; .reg .b64 %d<4>; .reg .f32 %f; .shared .u32 s;\n{}\n}}\n",
      kHeader, text);
}

std::optional<Error> errorFrom(const std::string& text) {
  try {
    const Program program({text}, 1024);
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

struct Malformed {
  std::string text;
  int line;
  std::string_view reason;
};

TEST(Parser, RefusesMalformedTextWithItsLineAndReason) {
  const std::vector<Malformed> cases{
      {"", 1, "expected '.version'"},
      {"\x7f\x01", 1, "unexpected byte 0x7f"},
      {".version 9\n.target sm_90", 1, "not a PTX version"},
      {".version 9.0\n.address_size 64", 2, "expected '.target'"},
      {".version 9.0\n.target sm_91", 2, "unknown target"},
      {".version 9.0\n.target sm_80a", 2, "unknown target"},
      {".version 7.0\n.target sm_90\n.entry k() { ret; }", 2, "needs PTX version 7.8"},
      {".version 7.8\n.target sm_90a", 2, "needs PTX version 8.0"},
      {".version 9.0\n.target sm_90\n.address_size 32", 3, "only .address_size 64"},
      {atTop("/* open"), 4, "comment is not closed"},
      {atTop(".file 1 \"open"), 4, "string is not closed"},
      {atTop("add.s32 a, b, c;"), 4, "expected a function"},
      {atTop(".global .u32 x; .global .u32 x;"), 4, "'x' is declared twice"},
      {atTop(".global .u32 x[2] = {1, 2, 3};"), 4, "too many initial values"},
      {atTop(".global .align 3 .u32 x;"), 4, "not a power of two"},
      {atTop(".global .u32 x = 1.5;"), 4, "does not suit"},
      {atTop(".global .u32 x = 1 / 0;"), 4, "divided by zero"},
      {atTop(".global .u64 x = y;"), 4, "'y' is not declared"},
      {atTop(".global .u32 x[];"), 4, "needs a size"},
      {atTop(".global .pred x;"), 4, "only be a register"},
      {atTop(".shared .u32 x = 1;"), 4, "cannot have an initial value"},
      {atTop(".visible .const .u8 x[65537];"), 4, "the limit is 65536"},
      {atTop(".entry k() { ret; }\n.entry k() { ret; }"), 5, "defined twice"},
      {atTop(".func f(.param .b32 a);\n.func f(.param .b64 a) { ret; }"), 5,
       "differs from its declaration on line 4"},
      {atTop(".extern .func f();\n.entry k() { call f; }"), 4, "no file defines the function 'f'"},
      {atTop(".entry k(.param .b8 a[40000]) { ret; }"), 4, "more than 32764 bytes"},
      {atTop(".entry k() { .shared .u8 s[49153]; st.shared.u8 [s], 1; }"), 4, "the limit is 49152"},
      {atTop(".entry k() .maxntid 32 .reqntid 32 { ret; }"), 4, "both .maxntid and .reqntid"},
      {atTop(".entry k() .reqntid 0 { ret; }"), 4, "cannot be zero"},
      {".version 9.0\n.target sm_80\n.address_size 64\n.entry k() .reqnctapercluster 2 { ret; }", 4,
       "needs .target sm_90"},
      {atTop(".entry k() { ret;"), 5, "the end of the text"},
      {inKernel("frob.b32 %r0;"), 5, "unknown instruction 'frob'"},
      {inKernel("add.s33 %r0, %r1, %r2;"), 5, "no modifier '.s33'"},
      {inKernel("add.b32 %r0, %r1, %r2;"), 5, "no type '.b32'"},
      {inKernel("mul.s32 %r0, %r1, %r2;"), 5, "lacks a modifier"},
      {inKernel("div.f32 %f, %f, %f;"), 5, "needs a further modifier"},
      {inKernel("add.s32 %r0, %r1;"), 5, "takes 3 operands, not 2"},
      {inKernel("add.s32 %r0, %r1, %r2\nret;"), 6, "expected ';'"},
      {inKernel("add.s32 %r0, %r1, %r4;"), 5, "'%r4' is not declared"},
      {inKernel("add.s32 %r0, %r1, %d0;"), 5, "operand 3 of 'add.s32' must have type .s32"},
      {inKernel("add.s32 %r0, %r1, %f;"), 5, "has type .f32"},
      {inKernel("add.s32 1, %r1, %r2;"), 5, "must be a register"},
      {inKernel("add.s32 %r0, -%r1, %r2;"), 5, "cannot be negated"},
      {inKernel("add.s32 %r0, %tid.x, 1;"), 5, "special register"},
      {inKernel("add.f32 %f, %f, 1;"), 5, "this constant"},
      {inKernel("mov.f32 %f, 0f3F80;"), 5, "8 hexadecimal digits"},
      {inKernel("mov.b32 %r0, {%r1, %r2, %r3};"), 5, "3 parts"},
      {inKernel("mov.u32 %r0, %clock64;"), 5, "has type .u64"},
      {inKernel("@%r0 ret;"), 5, "not a predicate"},
      {inKernel("\n\nbra nowhere;"), 7, "label 'nowhere' is not defined"},
      {inKernel("{ inner: ret; } bra inner;"), 5, "label 'inner' is not defined"},
      {inKernel("l: l: ret;"), 5, "defined twice"},
      {inKernel("{ .reg .b32 t; } mov.b32 t, 0;"), 5, "'t' is not declared"},
      {inKernel("ld.global.u32 %r0, %d0;"), 5, "in brackets"},
      {inKernel("ld.global.u32 %r0, [s];"), 5, "'s' is in .shared"},
      {inKernel("ld.global.v2.u32 {%r0, %r1, %r2}, [g];"), 5, "2 elements, not 3"},
      {inKernel("ld.global.v4.u64 {%d0, %d1, %d2, %d3}, [%d0];"), 5, "needs .target sm_100"},
      {inKernel("st.const.u32 [c], %r0;"), 5, "no modifier '.const'"},
      {inKernel("st.param.u64 [a], %d0;"), 5, "read-only"},
      {inKernel("call f;"), 5, "0 results, but the function has 1"},
      {inKernel("call k;"), 5, "needs a device function"},
      {inKernel("call %d0;"), 5, "a register and a prototype"},
      {inKernel("bar.sync 16;"), 5, "only 0 to 15"},
      {inKernel("bar.sync 1, 33;"), 5, "multiple of the warp size"},
      {inKernel("shfl.up.b32 %r0, %r1, 1, 0;"), 5, "needs .sync"},
      {inKernel("wgmma.fence.sync.aligned;"), 5, "sm_90a, not sm_90"},
      {inKernel("sin.approx.2pi.ftz.f32 %f, %f;"), 5, "needs PTX version 9.5"},
      {inKernel("mma.sync.aligned.m8n8k16.col.row.s32.s8.s8.s32 {%r0, %r1}, {%r0}, {%r0}, {%r0, %r1};"), 5,
       ".row.col"},
      {inKernel("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%r0}, {%r0}, {%r0}, {%r0, %r1};"), 5,
       "2 elements, not 1"},
  };
  for (const auto& [text, line, reason] : cases) {
    SCOPED_TRACE(text);
    EXPECT_FALSE(askPtxas(text, "sm_90").accepted);
    const auto error = errorFrom(text);
    EXPECT_TRUE(error.has_value());
    if (!error) continue;
    const std::string message = error->what();
    EXPECT_EQ(error->code(), CUDA_ERROR_INVALID_PTX);
    EXPECT_TRUE(message.starts_with(fmt::format("PTX line {}: ", line)) &&
                message.find(reason) != std::string::npos)
        << message;
  }
}

TEST(Parser, ANewerVersionIsError222) {
  EXPECT_EQ(errorFrom(".version 9.6\n.target sm_90\n").value().code(), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
}

const std::vector<std::string>& unusualTexts() {
  static const std::vector<std::string> texts{
      ".version 9.0 .target sm_90, texmode_independent .address_size 64",
      // NOLINTBEGIN(bugprone-suspicious-missing-comma)
      ".version 1.3\n.target sm_13\n.entry k { .param .u64 p; .reg .f32 f; .reg .u64 d; .reg .u16 h;\n"
      "ld.param.u64 d, [p]; mov.u16 h, %tid.x; sin.f32 f, f; div.f32 f, f, f; st.global.f32 [d+0], f; exit; "
      "}",
      ".version 1.4\n.target compute_10, map_f64_to_f32\n.file 1 \"a.cu\"\n.entry k (.param .u64 p) {\n.reg "
      ".u32 %r<3>;\n"
      ".loc 1 2 0\n$LDWbegin_k:\ncvt.u32.u16 %r1, %tid.x;\nexit;\n$LDWend_k:\n} // k",
      // NOLINTEND(bugprone-suspicious-missing-comma)
      ".version 2.3\n.target sm_20\n.address_size 64\n.func (.reg .u32 r) f(.reg .u32 a, .reg .pred p) { "
      "mov.u32 r, a; ret; }",
      atTop(".visible .entry k(.param .u64 .ptr .align 1 a, .param .u64 .ptr.global.align 16 b, .param "
            ".align 8 .b8 c[24]) { ret; }"),
      atTop(".global .u32 a[][2] = {{1, 2}, {3}}, b = 0x10 | 0b11 << 2; .global .v2 .f32 v = {1.0, "
            "0fBF800000};"),
      atTop(".global .u32 a[4]; .global .u64 p[] = {a, generic(a) + 4}; .global .u8 q[] = {0xFF(a), "
            "0xFF00(generic(a) + 1)};"),
      atTop(".global .f16 h; .global .f16x2 h2; .global .b128 wide; .global .f64 d = 1e-3; .global .s8 n = "
            "-1;"),
      atTop(".global .attribute(.managed) .align 4 .u32 m; .common .global .u32 n; .weak .const .u32 w = 1;"),
      atTop(".extern .shared .align 16 .b8 d[]; .extern .func unusedToo();"),
      atTop(".global .texref t; .global .surfref s;"),
      atTop(".visible .func f() { ret; } .visible .func g(); .alias g, f;"),
      atTop(".func f() .noreturn { trap; } .pragma \"nounroll\"; .entry k() .maxntid 32, 1, 1 .minnctapersm "
            "2 .pragma \"nounroll\"; { ret; }"),
      atTop(".entry k() .explicitcluster .reqnctapercluster 2, 1, 1 { ret; } .entry j() .maxclusterrank 4 "
            ".maxnreg 32 { ret; }"),
      atTop(".entry k() { .loc 1 1 1\nl: .loc 1 2 1, function_name $L__info, inlined_at 1 1 1\nret; }\n.file "
            "1 \"a b.cu\", 17, 3\n"
            ".section .debug_str { $L__info: .b8 102, 0 }\n.section .debug_loc { }"),
      atTop(".entry k(); .entry k() { }"),
      atTop(".func f(.param .b32 n, .param .align 8 .b8 rest[]) { ret; }"),
      inKernel("ld .global .u32 %r0, [ g + 0 ]; ld.u32.global %r0, [%d0+-4]; ld.global.u32 %r0, [%d0+2*4]; "
               "ld.local.u32 %r0, [16];"),
      inKernel(".shared .u32 t[4]; ld.shared.u32 %r0, t[1]; mov.u32 %r0, t[2]; mov.u64 %d0, t+4; "
               "cvta.shared.u64 %d0, t;"),
      inKernel(".reg .v4 .f32 v; ld.v4.f32 v, [%d0]; mov.f32 %f, v.w; mov.f32 v.r, %f; .reg .v4 .u32 t; "
               "mov.v4.u32 t, %tid;"),
      inKernel("mov.b64 {%r0, _}, %d0; mov.b64 %d0, {%r0, 0}; setp.eq.u32 _|%p, %r0, WARP_SZ; mov.pred %p, "
               "-1; selp.b32 %r0, 1, 0, !%p;"),
      inKernel("add.s32 %r0, %r1+1, (1 ? 2 : 3); mov.u32 %r0, 017U; mov.u32 %r0, -WARP_SZ; mov.f32 %f, "
               "0d3FF0000000000000; mov.f32 %f, .5;"),
      inKernel("{ .reg .b32 %r<2>; l: bra l; } { .reg .pred %r0; l: @!%r0 bra.uni l; } .reg .b32 %r10, $x, "
               "_y; mov.b32 $x, _y;"),
      inKernel(".reg .b32 t1<3>; .reg .b32 %tid; mov.b32 %tid, 1;"),
      inKernel("{ .param .b32 x; .param .b32 y; p: .callprototype (.param .b32 _) _ (.param .b32 _); call "
               "(y), %d0, (x), p; }"),
      inKernel("t: .calltargets f; call (%r0), %d0, (1), t; call.uni (_), f, (%r1);"),
      inKernel("t: .branchtargets n0, n1; brx.idx %r0, t; n0: n1: ret;"),
      inKernel("t: .branchtargets n<2>; brx.idx %r0, t; n0: n1: ret;"),
      inKernel(".global .u32 own = 3; .local .align 16 .b8 depot[32]; .pragma \"nounroll\"; ld.global.u32 "
               "%r0, [own];"),
  };
  return texts;
}

TEST(Parser, AcceptsUnusualText) {
  for (const std::string& text : unusualTexts()) {
    SCOPED_TRACE(text);
    const Verdict verdict = askPtxas(text, "sm_90");
    EXPECT_TRUE(verdict.accepted) << verdict.log;
    const auto error = errorFrom(text);
    EXPECT_FALSE(error.has_value()) << error->what();
  }
}

TEST(Parser, DamagedTextLoadsOrGivesAnError) {
  std::mt19937 random(1);
  const auto& texts = unusualTexts();
  int refused = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    std::string text = texts[random() % texts.size()];
    const std::string& donor = texts[random() % texts.size()];
    text.replace(random() % text.size(), trial % 16 == 0 ? text.size() : random() % 8,
                 donor.substr(random() % donor.size(), random() % 12));
    const auto error = errorFrom(text);
    if (!error || error->code() == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) continue;
    ++refused;
    ASSERT_EQ(error->code(), CUDA_ERROR_INVALID_PTX) << text;
    ASSERT_TRUE(std::string_view(error->what()).starts_with("PTX line ")) << text;
  }
  EXPECT_GT(refused, 10000);
}

TEST(Parser, DeepNestingIsAnErrorAndNotACrash) {
  for (const std::string_view start : {"", "mov.u32 %r0, ", "ld.u32 %r0, "}) {
    for (const char opener : {'{', '(', '[', '-', '~'}) {
      EXPECT_TRUE(errorFrom(inKernel(std::string(start) + std::string(1'000'000, opener))).has_value());
    }
  }
}

}  // namespace
}  // namespace nogpu::ptx::testing
