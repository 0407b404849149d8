// The pipeline from PTX to object code. NOGPU_DUMP_IR names a folder that gets the IR after each stage.

#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>

#include <cstdlib>

#include "codegen/llvm/exact_engine.hpp"
#include "codegen/llvm/host_target.hpp"
#include "codegen/llvm/lower/lower.hpp"
#include "codegen/llvm/passes.hpp"
#include "codegen/llvm/tile/lower_tile.hpp"
#include "codegen/llvm/vector/vector_engine.hpp"
#include "codegen/llvm/watch/watch.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace nogpu::codegen {
using namespace llvm;

namespace {

// These neither duplicate nor merge convergent calls, nor use one lane's path to rewrite another's values.
constexpr StringLiteral kTidy = "function(early-cse,instsimplify,simplifycfg,adce)";
constexpr StringLiteral kNormalizeLoops = "function(lower-switch,fix-irreducible,loop-simplify)";
constexpr StringLiteral kOptimizeExact = "function(instsimplify,simplifycfg,early-cse)";
// No SLP vectoriser: it costs many times the rest, and the code is already as wide as it should be.
constexpr StringLiteral kCleanVector =
    "function(sroa,adce,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,lcssa)";
constexpr StringLiteral kOptimizeVector =
    "function(sroa,early-cse<memssa>,loop-mssa(licm),instcombine<no-verify-fixpoint>,simplifycfg,adce)";

class Compilation {
 public:
  Compilation(const ptx::Program& program, const ptx::KernelInfo& kernel, const Variant& variant)
      : kernel_(kernel), variant_(variant), module_("kernel", context_) {
    context_.setDiscardValueNames(dumpFolder_ == nullptr);
    target_.adopt(module_);
    LoweredKernel lowered = kernel.tile
                                ? lowerTileKernel(program, kernel, module_,
                                                  {target_.vectorUnit(), variant.engine == Engine::Exact})
                                : lowerKernel(program, kernel, module_);
    entry_ = lowered.entry;
    object_.sites = std::move(lowered.sites);
    siteFacts_ = std::move(lowered.siteFacts);
    if (variant.watching != Watching::None) watchFrames(lowered);
    object_.traits.stackAlignment = lowered.stackAlignment;
    object_.traits.stackBytes = alignUp(lowered.stackBytes, lowered.stackAlignment);
    object_.traits.unboundedStack = lowered.unboundedStack;
    for (Function* function : definedFunctions()) function->setLinkage(GlobalValue::InternalLinkage);
    entry_->setLinkage(GlobalValue::ExternalLinkage);
    finishStage("lowered");
  }

  // Empty if it must start again, with the `width` that it then leaves. That is 0 at first.
  std::optional<KernelObject> run(unsigned& width) && {
    target_.runPasses(module_, "function(simplifycfg,sroa)");
    // Before any other simplification, so that the bits cannot depend on what an engine inlines.
    if (!kernel_.tile) for_each(definedFunctions(), [](Function* function) { canonicalizeNans(*function); });
    if (variant_.countsInstructions) insertCounts();
    if (variant_.reportsPeerAtomics) {
      for (Function* function : definedFunctions()) reportPeerAtomics(*function);
    }
    if (variant_.engine == Engine::Vector && !kernel_.tile) {
      try {
        if (!buildVectorCode(width)) return std::nullopt;
      } catch (const Declined& declined) {
        return KernelObject{.declined = declined.what()};
      }
    } else {
      buildExactCode();
    }
    entry_->setName(kEntrySymbol);
    finishStage("optimized");
    object_.elf = target_.emitObject(module_);
    dump("o", object_.elf);
    return std::move(object_);
  }

 private:
  void insertCounts() {
    for (Function* function : definedFunctions()) {
      for (BasicBlock& block : *function) {
        IRBuilder<> builder(&block, block.getFirstNonPHIOrDbgOrAlloca());
        if (block.size() > 1) ThreadCall::emit(builder, Op::Count, builder.getVoidTy(), 0, block.size());
      }
    }
  }

  void buildExactCode() {
    target_.runPasses(module_, "always-inline,globaldce");
    GroupLayout layout;
    prepare(layout);
    object_.traits.runsWholeBlock = kernel_.tile && variant_.engine == Engine::Vector && runsAlone();
    for (Function* function : definedFunctions()) {
      if (variant_.watching != Watching::None)
        expandWatches(*function, watchEvents(*function, function == entry_, siteFacts_), variant_.watching);
      expandForExactEngine(*function, function == entry_, variant_, object_.traits);
    }
    finishStage("expanded");
    target_.runPasses(module_, kernel_.tile ? kOptimizeVector : kOptimizeExact);
  }

  // Whether a block is one thread that never meets or waits for another.
  bool runsAlone() const {
    return kernel_.requiredThreads == Dim3{} && !object_.traits.canWait &&
           none_of(threadCalls(*entry_), [](ThreadCall call) { return call.isStrongLoadOrStore(); });
  }

  bool buildVectorCode(unsigned& width) {
    if (object_.traits.unboundedStack) throw Declined("it is recursive, or its stack grows as it runs");
    inlineEverything(*entry_);
    target_.runPasses(module_, "globaldce,function(sroa,simplifycfg)");
    GroupLayout layout =
        layOutGroups(variant_, width != 0 ? width : guessWidth(*entry_, variant_, target_.vectorUnit()));
    object_.traits.groupSize = layout.size;
    prepare(layout);
    rebaseInductions(*entry_);
    target_.runPasses(module_, "function(adce,loop-simplify,lcssa)");
    finishStage("prepared");
    entry_ =
        vectorize(*entry_, {layout, variant_, kernel_, target_.vectorUnit(), width == 0}, object_.traits);
    width = object_.traits.groupSize;
    if (entry_ == nullptr) return false;
    finishStage("vectorized");
    target_.runPasses(module_, kCleanVector);
    if (object_.traits.runsWholeBlock) {
      loopOverGroups(*entry_, layout);
      finishStage("looped");
    }
    target_.runPasses(module_, kOptimizeVector);
    return true;
  }

  void prepare(GroupLayout& layout) {
    layout.defersCopies = variant_.seeded || variant_.watching != Watching::None;
    if (!object_.traits.unboundedStack) layout.stackBytes = object_.traits.stackBytes;
    for (Function* function : definedFunctions()) expandThreadIndexes(*function, function == entry_, layout);
    target_.runPasses(module_, kTidy);
    target_.runPasses(module_, kNormalizeLoops);
    const LoopFacts facts = insertYields(module_);
    object_.traits.hasLoops = facts.hasLoops;
    object_.traits.canWait = facts.canWait;
    for (Function* function : definedFunctions()) {
      for (const ThreadCall call : threadCalls(*function)) {
        object_.traits.usesParamWindow |=
            call.op() == Op::Special && static_cast<Special>(call.detail()) == Special::ParamWindow;
        object_.traits.signalsDependents |= call.op() == Op::Signal;
        object_.traits.copiesAsynchronously |=
            call.op() == Op::Routine &&
            static_cast<abi::Routine>(call.detail()) == abi::Routine::Asynchronous;
      }
    }
  }

  SmallVector<Function*> definedFunctions() {
    SmallVector<Function*> defined;
    for (Function& function : module_) {
      if (!function.isDeclaration()) defined.push_back(&function);
    }
    return defined;
  }

  void dump(StringRef suffix, StringRef contents) const {
    constexpr std::size_t kLongestName = 160;
    if (dumpFolder_ == nullptr) return;
    const std::string name =
        fmt::format("{}.{}.{}", kernel_.name.substr(0, kLongestName),
                    variant_.engine == Engine::Vector ? "vector" : "exact", suffix.str());
    writeFileAtomically(std::filesystem::path(dumpFolder_) / name, contents);
  }

  void finishStage(const std::string& stage) {
    std::string text;
    raw_string_ostream stream(text);
    if (dumpFolder_ != nullptr) {
      stream << module_;
      dump(stage + ".ll", std::exchange(text, {}));
    }
    if (verifyModule(module_, &stream))
      internalError(fmt::format("the {} IR of {} is invalid: {}", stage, kernel_.name, text));
  }

  const ptx::KernelInfo& kernel_;
  const Variant& variant_;
  const char* dumpFolder_ = std::getenv("NOGPU_DUMP_IR");
  HostTarget target_;
  LLVMContext context_;
  Module module_;
  Function* entry_ = nullptr;
  KernelObject object_;
  std::vector<abi::SiteFacts> siteFacts_;
};

}  // namespace

// A background compile may still be running when the process exits, so this module's static objects, which
// are LLVM's, are never destroyed.
extern "C" int __cxa_atexit(void (* /*destroy*/)(void*), void* /*object*/, void* /*module*/) noexcept {
  return 0;
}

extern "C" [[gnu::visibility("default")]] CompileFunction nogpuCompile;

int nogpuCompile(const ptx::Program& program, const ptx::KernelInfo& kernel, const Variant& variant,
                 KernelObject& object, std::string& reason) {
  try {
    std::optional<KernelObject> compiled;
    for (unsigned width = 0; !compiled;) compiled = Compilation(program, kernel, variant).run(width);
    object = std::move(*compiled);
    return CUDA_SUCCESS;
  } catch (const nogpu::Error& error) {
    reason = error.what();
    return error.code();
  } catch (const std::exception& error) {
    reason = fmt::format("compiling {} failed: {}", kernel.name, error.what());
    return CUDA_ERROR_UNKNOWN;
  }
}

}  // namespace nogpu::codegen
