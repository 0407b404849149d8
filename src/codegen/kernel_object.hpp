#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/program.hpp"
#include "support/numbers.hpp"

namespace nogpu::codegen {

enum class Engine : std::uint8_t { Exact, Vector };

// How much code reports to the checkers. Each has the events, and all that the one before it has.
enum class Watching : std::uint8_t { None, Bounds, Accesses, Values };

// Everything but the kernel itself that generated code depends on.
struct Variant {
  Engine engine = Engine::Exact;
  // Vector code is specialised on the block's size, or else only on whether a warp can span two rows.
  std::optional<Dim3> block;
  std::uint32_t dynamicSharedBytes = 0;  // the launch has at least this much
  bool wholeRows = false;
  bool reportsPeerAtomics = false;  // it can reach a peer, over a link with no atomics
  bool registeredHostMemory = false;
  bool seeded = false;  // threads give way wherever their order could show, and asynchronous copies land late
  bool countsInstructions = false;
  Watching watching = Watching::None;
  bool operator==(const Variant&) const = default;
};

// What the device must know to run the code.
struct KernelTraits {
  std::uint32_t groupSize = 1;
  std::uint32_t stackBytes = 0;  // of local memory, for each thread
  std::uint32_t stackAlignment = 16;
  bool unboundedStack = false;
  bool runsWholeBlock = false;  // one call runs every group, instead of one fiber for each
  bool canWait = false;         // it may wait for another block
  bool hasLoops = false;
  bool signalsDependents = false;
  bool usesParamWindow = false;
  bool copiesAsynchronously = false;
  std::uint8_t padding = 0;
};

struct KernelObject {
  std::string declined;  // why the vector engine cannot run it; the rest is then empty
  KernelTraits traits;
  std::vector<std::string> sites;
  std::string elf;
};

inline constexpr const char* kEntrySymbol = "nogpu_entry";

std::string serialize(const KernelObject& object);
// Empty if the bytes are damaged.
std::optional<KernelObject> deserialize(std::string_view bytes);

// The one export of the compiler module, which holds LLVM. Gives 0, or a CUresult and its reason.
using CompileFunction = int(const ptx::Program& program, const ptx::KernelInfo& kernel,
                            const Variant& variant, KernelObject& object, std::string& reason);
inline constexpr const char* kCompileSymbol = "nogpuCompile";

// Names a processor to compile for instead of this one, such as x86-64-v3.
inline constexpr const char* kCpuVariable = "NOGPU_CPU";

}  // namespace nogpu::codegen
