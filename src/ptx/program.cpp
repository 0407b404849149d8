#include "ptx/program.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "machine/checks.hpp"
#include "ptx/linked.hpp"
#include "ptx/parse/lexer.hpp"
#include "support/hash.hpp"
#include "support/input_limits.hpp"

namespace nogpu::ptx {
namespace {

std::uint64_t maxParameterBytes(const Module& module) {
  return module.version >= 81 && module.target.sm >= 70 ? 32764 : 4352;
}

KernelInfo describeKernel(const LinkedModules& linked, const LinkedFunction& kernel) {
  const Function& function = *kernel.syntax;
  const Module& module = *kernel.owner->syntax;
  const KernelLayout layout = layOutKernel(linked, kernel);
  KernelInfo info{
      .name = std::string(function.name),
      .staticSharedBytes = layout.staticSharedBytes,
      .firstSharedAddress = 0,
      .dynamicSharedAddress = layout.dynamicSharedAddress,
      .constantBytes = static_cast<std::uint32_t>(linked.constantBytes - linked.constantGuardBytes),
      .maxThreads = function.maxThreads,
      .requiredThreads = function.requiredThreads,
      .requiredCluster = function.requiredCluster,
      .maxClusterBlocks = function.maxClusterBlocks,
      .explicitCluster = function.explicitCluster,
      .blocksAreClusters = function.blocksAreClusters,
      .maxRegisters = function.maxRegisters,
      .ptxVersion = module.version,
      .target = module.target,
      .index = linked.kernels.size()};
  if (!layout.usesReservedShared) info.firstSharedAddress = linked.reservedSharedBytes;
  for (const LinkedFunction* caller : layout.functions) {
    for (const LinkedFunction* callee : caller->callees) {
      if (!callee->isSystem()) continue;
      const std::string_view name = callee->syntax->name;
      if (name == "cudaGraphLaunch") info.launchesGraphs = true;
      if (name.find("LaunchDevice") != std::string_view::npos) info.launchesKernels = true;
    }
  }
  // A size of 0 would say that the driver has no such memory.
  if (function.leastBlockMemory)
    info.blockMemoryBytes = alignUp(std::max(*function.leastBlockMemory, 1U), kBlockMemoryUnit);
  for (const Operand& formal : function.parameters) {
    const Variable& variable = function.variables[formal.index];
    const std::uint64_t offset = alignUp(info.parameterBytes, variable.alignment);
    if (offset + variable.size > maxParameterBytes(module)) {
      rejectPtx(module.label, variable.line,
                fmt::format("the parameters of kernel '{}' take more than {} bytes", function.name,
                            maxParameterBytes(module)));
    }
    info.parameters.push_back(
        {static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(variable.size)});
    info.parameterBytes = offset + variable.size;
  }
  return info;
}

void listSymbols(LinkedModules& linked) {
  for (const LinkedFunction& function : linked.functions) {
    if (!function.syntax->isKernel || !function.syntax->defined) continue;
    const auto entry = linked.kernelsByName.try_emplace(function.syntax->name, linked.kernels.size()).first;
    if (function.syntax->linkage != Linkage::Internal) entry->second = linked.kernels.size();
    linked.kernels.push_back(describeKernel(linked, function));
    linked.kernelFunctions.push_back(&function);
  }
  for (const LinkedVariable& variable : linked.variables) {
    const Variable& syntax = *variable.syntax;
    if (!variable.defined() || syntax.functionScope || syntax.space == StateSpace::Shared) continue;
    if (syntax.linkage == Linkage::Internal && linked.variablesByName.contains(syntax.name)) continue;
    linked.variablesByName[syntax.name] = {std::string(syntax.name), variable.segment, variable.offset,
                                           syntax.size};
  }
}

std::uint64_t addressOf(const Relocation& relocation, const LinkedModule& module,
                        SegmentAddresses addresses) {
  const Operand& target = relocation.target;
  if (target.is(Operand::Kind::Function)) return module.functions[target.index]->token + target.value;
  const LinkedVariable& variable = *module.variables[target.index];
  const std::uint64_t offset = variable.offset + target.value;
  if (variable.syntax->space == StateSpace::Const && !relocation.generic) return offset;
  return offset + (variable.segment == Segment::Managed ? addresses.managed : addresses.device);
}

}  // namespace

Program::Program(std::vector<std::string> texts, std::uint32_t reservedSharedBytes)
    : modules_(std::make_unique<LinkedModules>()) {
  modules_->reservedSharedBytes = reservedSharedBytes;
  modules_->guardsVariables = machine::checks().has(machine::CheckKind::Memory);
  std::string hashes = std::to_string(reservedSharedBytes) + (modules_->guardsVariables ? "g" : "");
  for (std::string& text : texts) {
    requireModuleSize(text.size(), "the PTX");
    hashes += contentHash(text);
    std::string label = texts.size() == 1 ? "PTX" : fmt::format("PTX file {}", modules_->modules.size() + 1);
    modules_->modules.push_back({parseModule(std::move(text), std::move(label))});
  }
  modules_->hash = contentHash(hashes);
  link(*modules_);
  listSymbols(*modules_);
}

Program::Program(TileContents contents)
    : modules_(std::make_unique<LinkedModules>()), tile_(std::move(contents)) {
  modules_->hash = tile_.hash;
  modules_->kernels = tile_.kernels;
  modules_->segments[static_cast<std::size_t>(Segment::Device)] = tile_.layout;
  for (const KernelInfo& kernel : modules_->kernels) modules_->kernelsByName[kernel.name] = kernel.index;
  for (const auto& [info, initial] : tile_.variables) modules_->variablesByName[info.name] = info;
}

Program::~Program() = default;

const std::string& Program::hash() const { return modules_->hash; }

std::span<const KernelInfo> Program::kernels() const { return modules_->kernels; }

const KernelInfo* Program::findKernel(std::string_view name) const {
  const auto found = modules_->kernelsByName.find(name);
  return found == modules_->kernelsByName.end() ? nullptr : &modules_->kernels[found->second];
}

const KernelInfo* Program::findKernelAt(std::uint64_t address) const {
  const auto& functions = modules_->kernelFunctions;
  const auto found = std::ranges::find(functions, address, &LinkedFunction::token);
  return found == functions.end() ? nullptr : &modules_->kernels[found - functions.begin()];
}

const VariableInfo* Program::findVariable(std::string_view name) const {
  const auto found = modules_->variablesByName.find(name);
  return found == modules_->variablesByName.end() ? nullptr : &found->second;
}

SegmentLayout Program::layout(Segment segment) const {
  return modules_->segments[static_cast<std::size_t>(segment)];
}

void Program::initialize(Segment segment, std::byte* memory, SegmentAddresses addresses) const {
  for (const auto& [info, initial] : tile_.variables) {
    if (info.segment == segment) std::memcpy(memory + info.offset, initial.data(), initial.size());
  }
  for (const LinkedVariable& variable : modules_->variables) {
    if (variable.segment != segment) continue;
    for (const InitialBytes& run : variable.syntax->initial) {
      std::memcpy(memory + variable.offset + run.offset, run.bytes.data(), run.bytes.size());
    }
    for (const Relocation& relocation : variable.syntax->relocations) {
      const std::uint64_t bits =
          addressOf(relocation, *variable.owner, addresses) >> (8 * relocation.firstByte);
      std::memcpy(memory + variable.offset + relocation.offset, &bits, relocation.byteCount);
    }
  }
}

}  // namespace nogpu::ptx
