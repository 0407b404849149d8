#include "codegen/llvm/lower/lower.hpp"

#include <llvm/IR/Module.h>

#include <array>
#include <utility>

#include "codegen/llvm/lower/families.hpp"
#include "codegen/llvm/lower/unread_zeros.hpp"
#include "support/error.hpp"

namespace nogpu::codegen {
namespace lower {
namespace {

// By the name of the ptx::Family.
constexpr auto kFamilies = std::to_array<std::pair<std::string_view, std::span<const Handler> (*)()>>({
    {"integer", integerHandlers},
    {"bits", bitHandlers},
    {"floating", floatingHandlers},
    {"compare", compareHandlers},
    {"convert", convertHandlers},
    {"texture", textureHandlers},
    {"memory", memoryHandlers},
    {"atomics", atomicHandlers},
    {"control", controlHandlers},
    {"collective", collectiveHandlers},
    {"video", videoHandlers},
    {"mbarrier", mbarrierHandlers},
    {"copies", copyHandlers},
    {"tensors", tensorHandlers},
    {"multimem", multimemHandlers},
    {"fabric", fabricHandlers},
    {"matrix", matrixHandlers},
    {"sparse", sparseHandlers},
});

void appendWordTypes(const std::vector<Operand>& formals, const ptx::Function& function,
                     llvm::LLVMContext& context, std::vector<llvm::Type*>& types) {
  for (const Operand& formal : formals) {
    const WordLayout words = wordsOf(formal, function);
    types.insert(types.end(), words.count, llvm::Type::getIntNTy(context, 8 * words.bytes));
  }
}

llvm::Function* declare(const ptx::Function& function, llvm::Module& module) {
  llvm::LLVMContext& context = module.getContext();
  std::vector<llvm::Type*> parameters{llvm::PointerType::get(context, 0), llvm::Type::getInt32Ty(context)};
  std::vector<llvm::Type*> results;
  if (!function.isKernel) appendWordTypes(function.parameters, function, context, parameters);
  appendWordTypes(function.results, function, context, results);
  llvm::Type* result = results.empty() ? llvm::Type::getVoidTy(context) : results[0];
  if (results.size() > 1) result = llvm::StructType::get(context, results);
  // The prefix keeps a device function from being taken for the C library's function of the same name.
  return llvm::Function::Create(
      llvm::FunctionType::get(result, parameters, false),
      function.isKernel ? llvm::Function::ExternalLinkage : llvm::Function::InternalLinkage,
      "ptx." + std::string(function.name), module);
}

}  // namespace

const Handler& handlerFor(const ptx::Spelling& spelling) {
  for (const auto& [name, handlers] : kFamilies) {
    if (name != spelling.family->name) continue;
    for (const Handler& handler : handlers()) {
      if (llvm::is_contained(ptx::split(handler.opcodes, '|'), spelling.opcode)) return handler;
    }
  }
  internalError(fmt::format("'{}' has no lowering", spelling.text));
}

}  // namespace lower

LoweredKernel lowerKernel(const ptx::Program& program, const ptx::KernelInfo& kernel, llvm::Module& module) {
  lower::KernelScope scope{lower::planKernel(program, kernel)};
  const auto& functions = scope.plan.layout.functions;
  for (const ptx::LinkedFunction* function : functions) {
    scope.functions[function] = lower::declare(*function->syntax, module);
  }
  decltype(LoweredKernel::frames) frames;
  for (const ptx::LinkedFunction* function : functions) {
    lower::Emitter(scope, *function).emitFunction();
    lower::dropUnreadZeros(*scope.functions.at(function));
    frames.emplace_back(scope.functions.at(function), scope.plan.functions.at(function).frameParts);
  }
  return {.entry = scope.functions.at(functions.front()),
          .sites = std::move(scope.sites),
          .stackBytes = scope.plan.stackBytes,
          .stackAlignment = scope.plan.stackAlignment,
          .unboundedStack = scope.plan.unboundedStack,
          .siteFacts = std::move(scope.siteFacts),
          .frames = std::move(frames)};
}

}  // namespace nogpu::codegen
