#include "codegen/llvm/host_target.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include <mutex>

#include "codegen/kernel_object.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"

namespace nogpu::codegen {
using namespace llvm;

HostTarget::HostTarget() {
  static std::once_flag initialised;
  std::call_once(initialised, [] {
    InitializeNativeTarget();
    InitializeNativeTargetAsmPrinter();
    // In a function of fewer blocks than this, CodeGenPrepare starts again after each branch that it adds.
    if (cl::Option* limit = cl::getRegisteredOptions().lookup("cgpp-huge-func"))
      limit->addOccurrence(0, "", "500");
  });
  std::string cpu;
  std::string features;
  if (const std::string chosen = environmentVariable(kCpuVariable); !chosen.empty()) {
    cpu = chosen;
    if (X86::parseArchX86(cpu, true) == X86::CK_None) {
      fail(CUDA_ERROR_INVALID_VALUE, "unknown processor '{}' ({}); x86-64-v2, -v3 and -v4 are known", cpu,
           kCpuVariable);
    }
  } else {
    cpu = sys::getHostCPUName();
    for (const auto& feature : sys::getHostCPUFeatures()) {
      features += (feature.second ? "+" : "-") + feature.first().str() + ",";
    }
  }
  const std::string triple = sys::getProcessTriple();
  std::string problem;
  const Target* target = TargetRegistry::lookupTarget(triple, problem);
  if (target == nullptr) internalError(problem);
  TargetOptions options;
  options.AllowFPOpFusion = FPOpFusion::Strict;
  options.EmitStackSizeSection = true;
  machine_.reset(target->createTargetMachine(triple, cpu, features, options, Reloc::PIC_, CodeModel::Small,
                                             CodeGenOptLevel::Less));
}

HostTarget::~HostTarget() = default;

VectorUnit HostTarget::vectorUnit() const {
  const MCSubtargetInfo& cpu = *machine_->getMCSubtargetInfo();
  if (cpu.checkFeatures("+avx512f,+avx512bw,+avx512vl,+avx512dq")) return {16, 32, 8, true, true, true};
  return cpu.checkFeatures("+avx2") ? VectorUnit{8, 16, 32} : VectorUnit{};
}

Value* emitWidePermute(IRBuilderBase& builder, Value* words, Value* indexes) {
  constexpr unsigned kHalf = 16;
  const auto half = [&](Value* vector, unsigned index) {
    return builder.CreateShuffleVector(vector, createSequentialMask(index * kHalf, kHalf, 0));
  };
  const auto select = [&](unsigned index) -> Value* {
    return builder.CreateIntrinsic(Intrinsic::x86_avx512_vpermi2var_d_512, {},
                                   {half(words, 0), half(indexes, index), half(words, 1)});
  };
  return concatenateVectors(builder, {select(0), select(1)});
}

void HostTarget::adopt(Module& module) const {
  module.setTargetTriple(machine_->getTargetTriple().str());
  module.setDataLayout(machine_->createDataLayout());
}

void HostTarget::runPasses(Module& module, StringRef pipeline) const {
  for (Function& function : module) {
    if (function.isDeclaration()) continue;
    function.setDoesNotThrow();
    function.addFnAttr("prefer-vector-width", "512");
    function.addFnAttr("no-builtins");
  }
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassBuilder builder(machine_.get());
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  ModulePassManager passes;
  if (llvm::Error problem = builder.parsePassPipeline(passes, pipeline))
    internalError(toString(std::move(problem)));
  passes.run(module, modules);
}

std::string HostTarget::emitObject(Module& module) const {
  SmallString<0> object;
  raw_svector_ostream stream(object);
  legacy::PassManager passes;
  if (machine_->addPassesToEmitFile(passes, stream, nullptr, CodeGenFileType::ObjectFile)) {
    internalError("LLVM cannot write object code for this processor");
  }
  passes.run(module);
  return std::string(object);
}

}  // namespace nogpu::codegen
