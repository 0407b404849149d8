// Linking, and what the driver learns about a program.

#include "ptx/program.hpp"

#include <gtest/gtest.h>

#include <cstring>

#include "support/error.hpp"

namespace nogpu::ptx {
namespace {

constexpr SegmentAddresses kAddresses{0x1122'3344'0000, 0x5566'7788'0000};

Program linkFiles(std::vector<std::string> files) {
  for (std::string& file : files) file.insert(0, ".version 9.0\n.target sm_90\n.address_size 64\n");
  return {std::move(files), 1024};
}

std::string linkError(std::vector<std::string> files) {
  try {
    linkFiles(std::move(files));
    return "";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), CUDA_ERROR_INVALID_PTX);
    return error.what();
  }
}

template <typename T>
std::vector<T> initialValueOf(const Program& program, std::string_view name) {
  const VariableInfo& variable = *program.findVariable(name);
  std::vector<std::byte> segment(program.layout(variable.segment).size);
  program.initialize(variable.segment, segment.data(), kAddresses);
  std::vector<T> values(variable.size / sizeof(T));
  std::memcpy(values.data(), &segment.at(variable.offset), variable.size);
  return values;
}

TEST(Program, LaysOutParametersAndSharedMemory) {
  const Program program = linkFiles({R"(
    .shared .align 8 .b8 ofCallee[20];
    .shared .b8 unused[4096];
    .extern .shared .align 16 .b8 dynamic[];
    .func f() { st.shared.u8 [ofCallee], 1; st.shared.u8 [dynamic], 1; }
    .entry k(.param .u8 a, .param .u64 .ptr .align 1 b, .param .u16 c, .param .align 16 .b8 d[17]) .reqntid 4, 2 {
      .shared .u32 own[3];
      st.shared.u32 [own], 1;
      call f;
    })"});
  const KernelInfo& kernel = *program.findKernel("k");
  std::vector<std::uint32_t> offsets;
  offsets.reserve(kernel.parameters.size());
  for (const Parameter parameter : kernel.parameters) offsets.push_back(parameter.offset);
  EXPECT_EQ(offsets, (std::vector<std::uint32_t>{0, 8, 16, 32}));
  EXPECT_EQ(kernel.parameterBytes, 49U);
  EXPECT_EQ(kernel.staticSharedBytes, 32U);
  EXPECT_EQ(kernel.dynamicSharedAddress, 1024U + 32);
  EXPECT_EQ(kernel.requiredThreads, (Dim3{4, 2, 1}));
  EXPECT_EQ(program.findKernel("f"), nullptr);
}

TEST(Program, GivesVariablesTheirInitialValues) {
  const Program program = linkFiles({R"(
    .const .s16 grid[3][2] = {{1, -2}, {3}};
    .global .f32 reals[] = {0.5, 0f40000000, 1.0 / 4.0};
    .global .s32 sums[] = {2 + 3 * 4, -7 / 2, 1 << 4 | 1, 5 > 3 ? 010 : 0, ~0 >> 60};
    .global .attribute(.managed) .u32 managed = 9;
    .global .u64 addresses[] = {generic(reals) + 8, managed, grid + 2, generic(grid)};
    .global .u8 bytes[] = {0xFF0000(managed), 0xFF0000000000(reals), 0xFF00(0x1234)};)"});
  EXPECT_EQ(initialValueOf<std::int16_t>(program, "grid"), (std::vector<std::int16_t>{1, -2, 3, 0, 0, 0}));
  EXPECT_EQ(initialValueOf<float>(program, "reals"), (std::vector{0.5F, 2.0F, 0.25F}));
  EXPECT_EQ(initialValueOf<int>(program, "sums"), (std::vector{14, -3, 17, 8, 15}));
  EXPECT_EQ(program.findVariable("managed")->segment, Segment::Managed);
  EXPECT_EQ(initialValueOf<int>(program, "managed"), std::vector{9});
  const std::uint64_t reals = kAddresses.device + program.findVariable("reals")->offset;
  EXPECT_EQ(initialValueOf<std::uint64_t>(program, "addresses"),
            (std::vector<std::uint64_t>{reals + 8, kAddresses.managed, 2, kAddresses.device}));
  EXPECT_EQ(initialValueOf<std::uint8_t>(program, "bytes"), (std::vector<std::uint8_t>{0x88, 0x11, 0x12}));
}

TEST(Program, TheStrongestDefinitionWins) {
  const Program program = linkFiles(
      {".extern .global .u32 a; .weak .global .u32 b = 1; .common .global .u32 c; .global .u32 own = 1;",
       ".weak .global .u32 a = 2; .visible .global .u32 b = 2; .common .global .u32 c[4]; .global .u32 own = "
       "2;",
       ".weak .global .u32 a = 3; .weak .global .u32 b = 3; .visible .global .u32 own = 3;"});
  EXPECT_EQ(initialValueOf<int>(program, "a"), std::vector{2});
  EXPECT_EQ(initialValueOf<int>(program, "b"), std::vector{2});
  EXPECT_EQ(program.findVariable("c")->size, 16U);
  EXPECT_EQ(initialValueOf<int>(program, "own"), std::vector{3});
}

TEST(Program, LinkErrorsNameTheFilesAndTheSymbol) {
  const std::string caller = ".extern .func f(); .entry k() { call f; }";
  const std::string callee = ".visible .func f() { ret; }";
  EXPECT_EQ(linkError({caller, callee}), "");
  EXPECT_EQ(linkError({caller, ".func f() { ret; }"}),
            "PTX file 1 line 4: no file defines the function 'f', which 'k' calls");
  EXPECT_EQ(linkError({caller, callee, callee}), "PTX file 3 line 4: 'f' is also defined in PTX file 2");
  EXPECT_EQ(linkError({caller, ".visible .func f(.param .b32 a) { ret; }"}),
            "PTX file 2 line 4: 'f' differs from its declaration in PTX file 1");
  EXPECT_EQ(linkError({".extern .global .u32 v; .entry k() { st.global.u32 [v], 1; }"}),
            "PTX line 4: no file defines the variable 'v'");
}

TEST(Program, TheHashFollowsEveryFile) {
  EXPECT_EQ(linkFiles({".global .u32 a;", ""}).hash(), linkFiles({".global .u32 a;", ""}).hash());
  EXPECT_NE(linkFiles({".global .u32 a;", ""}).hash(),
            linkFiles({".global .u32 a;", ".global .u32 b;"}).hash());
}

}  // namespace
}  // namespace nogpu::ptx
