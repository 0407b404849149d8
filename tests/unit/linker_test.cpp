#include "toolchain/linker.hpp"

#include <gtest/gtest.h>

#include "support/error.hpp"
#include "toolchain/arguments.hpp"

namespace nogpu::toolchain {
namespace {

Command rewritten(const Command& link) { return linkSharedRuntime(link, "/view").value_or(Command{}); }

TEST(Linker, SwapsEverySpellingOfTheStaticRuntime) {
  const TemporaryFolder folder;
  const std::string inner = '@' + folder.write("inner", "'/a b/libcudart_static.a'").string();
  const std::string outer = '@' + folder.write("outer", joinResponseFile({inner})).string();
  const Command expected{"ld",          "--push-state", "-Bdynamic",    "/view/libcudart.so",
                         "--pop-state", "-L/view",      "-L/view/stubs"};
  for (const Command& link : std::vector<Command>{{"ld", "-lcudart_static"},
                                                  {"ld", "-l", "cudart_static"},
                                                  {"ld", "--library=cudart_static"},
                                                  {"ld", "-l:libcudart_static.a"},
                                                  {"ld", "/opt/libcudart_static.a"},
                                                  {"ld", inner},
                                                  {"ld", outer}}) {
    EXPECT_EQ(rewritten(link), expected) << link[1];
  }
}

TEST(Linker, LeavesOtherLinksAlone) {
  EXPECT_FALSE(linkSharedRuntime({"ld", "-static", "libcuda.o", "-lcudart_statics", "@missing"}, "/view"));
}

TEST(Linker, KeepsTheRuntimeOutOfPartialLinks) {
  EXPECT_EQ(rewritten({"ld", "-r", "a.o", "-lcudart_static"}), (Command{"ld", "-r", "a.o"}));
}

TEST(Linker, RefusesFullyStaticPrograms) {
  EXPECT_THROW(rewritten({"ld", "-static", "-lcudart_static"}), Error);
}

TEST(ResponseFile, FollowsGnuQuoting) {
  const Command words{"a b", "it's", "c\"d", "", "e\\f"};
  EXPECT_EQ(splitResponseFile(" a\\ b\n\"it's\"\t'c\"'d '' e\\\\f\n"), words);
  EXPECT_EQ(splitResponseFile(joinResponseFile(words)), words);
}

}  // namespace
}  // namespace nogpu::toolchain
