#include "image/image.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "image/ptx_header.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "toolchain/tools.hpp"

// The images come from NVIDIA's own ptxas and fatbinary, called directly or through nogpu's wrappers.
namespace nogpu::image {
namespace {

const machine::GpuProfile& gpu(std::string_view id) {
  return *std::ranges::find(machine::gpuProfiles(), id, &machine::GpuProfile::id);
}

const machine::DriverProfile& driver(int branch) {
  return *std::ranges::find(machine::driverProfiles(), branch, &machine::DriverProfile::branch);
}

// The kernel copies 80 values that are all live at once, and has an array that it indexes at run time.
std::string ptxFor(const std::string& sm, const std::string& version = "9.2") {
  std::string loads;
  std::string stores;
  for (int index = 1; index <= 80; ++index) {
    loads += fmt::format("ld.volatile.global.u32 %r{}, [%a0+{}];\n", index, 4 * index);
    stores.insert(0, fmt::format("st.volatile.global.u32 [%a0], %r{};\n", index));
  }
  return fmt::format(R"(.version {}
.target sm_{}
.address_size 64
.visible .entry kernel(.param .u64 p) {{
.local .align 4 .b8 array[4096]; .reg .u64 %a<3>; .reg .u32 %r<81>;
ld.param.u64 %a0, [p]; mov.u64 %a1, array; ld.global.u64 %a2, [%a0+8]; add.u64 %a1, %a1, %a2;
ld.global.u32 %r0, [%a0]; st.local.u32 [array+4], %r0;
st.local.u32 [array+60], %r0; ld.local.u32 %r0, [%a1];
 st.global.u32 [%a0], %r0;
{}{}ret; }}
)",
                     version, sm, loads, stores);
}

// A part of a fatbin: a cubin for `code` from the PTX for `arch`, or with no `code` the PTX itself.
struct Part {
  std::string arch;
  std::string code;
};

class Toolkit {
 public:
  explicit Toolkit(bool wrapped) : tools_(toolchain::toolkitView() / (wrapped ? "bin" : "libexec")) {}

  std::string cubin(const Part& part) const {
    return produce({tools_ / "ptxas", "-arch=sm_" + part.code, folder_.write("input", ptxFor(part.arch))},
                   "-o");
  }

  std::string fatbin(const std::vector<Part>& parts, Command options = {}) const {
    options.insert(options.begin(), {tools_ / "fatbinary", "-64"});
    for (const Part& part : parts) {
      const bool isPtx = part.code.empty();
      const auto file =
          folder_.write(std::to_string(options.size()), isPtx ? ptxFor(part.arch) : cubin(part));
      options.push_back(fmt::format("--image3=kind={},sm={},file={}", isPtx ? "ptx" : "elf",
                                    isPtx ? part.arch : part.code, file.string()));
    }
    return produce(options, "--create");
  }

 private:
  std::string produce(Command command, const std::string& outputOption) const {
    command.insert(command.end(), {outputOption, folder_.path() / "output"});
    EXPECT_EQ(runAndWait(command), 0);
    return readFile(command.back()).value_or("");
  }

  std::filesystem::path tools_;
  TemporaryFolder folder_;
};

// The targets of the chosen PTX, or the code of the error and then "SASS" if that is its cause.
std::string outcome(const void* image, std::string_view id, int branch = 620,
                    std::optional<std::size_t> size = {}) {
  try {
    std::string targets;
    for (const std::string& ptx : select(image, size, gpu(id), driver(branch)).ptx) {
      targets += (targets.empty() ? "" : " ") + targetName(ptxTarget(ptx).value_or(machine::Target{}));
    }
    return targets;
  } catch (const Error& error) {
    return std::to_string(error.code()) + (std::strstr(error.what(), "only SASS") != nullptr ? " SASS" : "");
  }
}

class Image : public testing::Test {
 protected:
  const Toolkit stock{false};
  const Toolkit wrapped{true};
};

TEST_F(Image, BarePtxFollowsItsTargetAndVersion) {
  const std::string ptx = "// .version 1.0\n/* .target sm_10 */" + ptxFor("90a");
  EXPECT_EQ(outcome(ptx.c_str(), "h100"), "sm_90a");
  EXPECT_EQ(outcome(ptx.c_str(), "b200"), "209");
  EXPECT_EQ(outcome(ptx.c_str(), "h100", 590), "222");
  EXPECT_EQ(outcome(ptx.c_str(), "h100", 595), "sm_90a");
}

TEST_F(Image, TheNewestPtxThatRunsIsChosen) {
  const std::string fatbin = stock.fatbin({{"80"}, {"90a"}, {"90"}, {"100f"}});
  EXPECT_EQ(outcome(fatbin.data(), "t4"), "209");
  EXPECT_EQ(outcome(fatbin.data(), "rtx4090"), "sm_80");
  EXPECT_EQ(outcome(fatbin.data(), "h100"), "sm_90a");
  EXPECT_EQ(outcome(fatbin.data(), "b200"), "sm_100f");
  EXPECT_EQ(outcome(fatbin.data(), "rubin"), "sm_100f");
  EXPECT_EQ(outcome(fatbin.data(), "rtx5090"), "sm_90");
}

TEST_F(Image, ACubinOutranksNewerPtxAndNeedsNoNewDriver) {
  for (const Toolkit* toolkit : {&stock, &wrapped}) {
    const std::string fatbin = toolkit->fatbin({{"80", "80"}, {"80"}, {"86"}});
    EXPECT_EQ(outcome(fatbin.data(), "rtx4090", 580), "sm_80");
    EXPECT_EQ(outcome(fatbin.data(), "h100", 580), "222");
    EXPECT_EQ(outcome(fatbin.data(), "h100", 595), "sm_86");
  }
}

TEST_F(Image, AddedPtxRunsOnlyWhereItsCubinWouldInEveryFormat) {
  for (const char* option :
       {"--compress-mode=none", "--compress-mode=speed", "--compress-mode=size", "--concat"}) {
    SCOPED_TRACE(option);
    const std::string fatbin = wrapped.fatbin({{"75", "80"}, {"80", "90"}, {"100f", "100f"}, {"120"}},
                                              {option, "--compress-all", "--ident=a b.cu", "--cmdline=-O3"});
    EXPECT_EQ(outcome(fatbin.data(), "t4"), "209");
    EXPECT_EQ(outcome(fatbin.data(), "rtx4090"), "sm_75");
    EXPECT_EQ(outcome(fatbin.data(), "h100"), "sm_80");
    EXPECT_EQ(outcome(fatbin.data(), "rubin"), "sm_100f");
    EXPECT_EQ(outcome(fatbin.data(), "rtx5090"), "sm_120");
  }
}

TEST_F(Image, SassAloneIsNamed) {
  for (const std::string& image : {stock.fatbin({{"90", "90"}}), stock.cubin({"90", "90"})}) {
    EXPECT_EQ(outcome(image.data(), "h100"), "209 SASS");
    EXPECT_EQ(outcome(image.data(), "a100"), "209");
  }
}

TEST_F(Image, ACubinCarriesItsPtxButNotIntoAFatbin) {
  const std::string cubin = wrapped.cubin({"80", "90"});
  EXPECT_EQ(outcome(copyImage(cubin.data()).data(), "h100"), "sm_80");
  EXPECT_EQ(outcome(cubin.data(), "b200"), "209");
  const std::string original = stock.cubin({"80", "90"});
  EXPECT_EQ(select(wrapped.fatbin({{"80", "90"}}).data(), {}, gpu("h100"), driver(620)).cubin, original);
}

TEST_F(Image, ALinkedImageGivesThePtxOfEveryPart) {
  const std::string linked = stock.fatbin({{"86", "86"}}, {"--link"});
  const std::string first = wrapped.fatbin({{"80", "80"}, {"89", "89"}});
  const std::string second = wrapped.fatbin({{"86", "86"}});
  const std::array<const void*, 3> parts{first.data(), second.data(), nullptr};
  const struct {
    int magic = 0x466243B1;
    int version = 2;
    const void* fatbin;
    const void* parts;
  } wrapper{.fatbin = linked.data(), .parts = parts.data()};
  EXPECT_EQ(outcome(&wrapper, "rtx4090", 580), "sm_80 sm_86");
  EXPECT_EQ(outcome(copyImage(&wrapper).data(), "rtx4090"), "sm_80 sm_86");
  EXPECT_EQ(outcome(&wrapper, "h100"), "209");
}

TEST_F(Image, EveryTruncationIsRefusedWithoutPassingTheEnd) {
  constexpr std::size_t kRoom = 1 << 20;
  auto* memory = static_cast<char*>(mmap(nullptr, 2 * kRoom, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(memory, kRoom, PROT_READ | PROT_WRITE), 0);
  for (const std::string& image : {wrapped.fatbin({{"90", "90"}}), wrapped.cubin({"90", "90"})}) {
    for (std::size_t size = 5; size < image.size(); size += 7) {
      const void* start = std::memcpy(memory + kRoom - size, image.data(), size);
      ASSERT_EQ(outcome(start, "h100"), "200") << size;
      ASSERT_EQ(outcome(image.data(), "h100", 620, size), "200") << size;
    }
  }
  munmap(memory, 2 * kRoom);
}

TEST_F(Image, DamageAnywhereGivesAnErrorOrAChoice) {
  for (const char* option : {"--compress-mode=speed", "--concat"}) {
    const std::string intact = wrapped.fatbin({{"90", "90"}, {"80"}, {"75", "75"}}, {option});
    for (std::size_t index = 0; index < intact.size(); ++index) {
      std::string damaged = intact;
      damaged[index] = static_cast<char>(~damaged[index]);
      // outcome() lets any exception but Error escape.
      ASSERT_NO_THROW(outcome(damaged.data(), "h100", 620, damaged.size())) << index;
    }
  }
}

TEST_F(Image, ResourcesComeFromTheCubinOrTheAssembler) {
  const auto resources = [](const std::string& image, std::string_view kernel = "kernel") {
    return kernelResources(select(image.data(), {}, gpu("h100"), driver(620)), kernel, gpu("h100"))
        .value_or(KernelResources{});
  };
  for (const std::string& image : {wrapped.cubin({"90", "90"}), ptxFor("80"), ptxFor("80")}) {
    EXPECT_GT(resources(image).registers, 80);
    EXPECT_EQ(resources(image).stackBytes, 4096U);
    EXPECT_EQ(resources(image, "kern").registers, 0);
  }
  EXPECT_EQ(resources(stock.fatbin({{"80"}}, {"--cmdline=-maxrregcount=32 "})).registers, 32);
}

}  // namespace
}  // namespace nogpu::image
