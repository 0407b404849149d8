#include "ptx/support_page.hpp"

#include <gtest/gtest.h>

#include <cstdlib>

#include "ptx/forms.hpp"
#include "support/files.hpp"

namespace nogpu::ptx {
namespace {

// From the contents of the ISA's chapter on instructions.
constexpr std::string_view kEveryInstruction =
    "abs activemask add addc alloca and applypriority atom bar barrier bfe bfi bfind bmsk bra brev brkpt brx "
    "call "
    "clmad clusterlaunchcontrol clz cnot copysign cos cp createpolicy cvt cvta discard div dp2a dp4a elect "
    "ex2 exit "
    "fabric fence fma fns getctarank griddepcontrol isspacep istypep ld ldmatrix ldu lg2 lop3 mad mad24 madc "
    "mapa "
    "match max mbarrier membar min mma mov movmatrix mul mul24 multimem nanosleep neg not or pmevent popc "
    "prefetch "
    "prefetchu prmt rcp red redux rem ret rsqrt sad selp set setmaxnreg setp shf shfl shl shr sin slct "
    "spcompress "
    "spdecompress sqrt st stackrestore stacksave stmatrix sub subc suld suq sured sust szext tanh tcgen05 "
    "tensormap "
    "testp tex tld4 trace trap txq vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax "
    "vmax2 vmax4 "
    "vmin vmin2 vmin4 vote vset vset2 vset4 vshl vshr vsub vsub2 vsub4 wgmma wmma xor";

TEST(SupportPage, ListsEveryInstruction) {
  const std::string page = supportPage();
  const std::string table = page.substr(0, page.find("## Special registers"));
  for (const std::string_view opcode : split(kEveryInstruction, ' ')) {
    EXPECT_NE(table.find("\n| `" + std::string(opcode) + "` | "), std::string::npos) << opcode;
  }
}

TEST(SupportPage, IsCurrent) {
  const std::filesystem::path path = NOGPU_DOCS "/ptx-support.md";
  if (std::getenv("NOGPU_UPDATE_DOCS") != nullptr) ASSERT_TRUE(writeFileAtomically(path, supportPage()));
  EXPECT_TRUE(readFile(path) == supportPage()) << path << " is stale: run this test with NOGPU_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace nogpu::ptx
