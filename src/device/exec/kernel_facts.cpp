#include "device/exec/kernel_facts.hpp"

#include "ptx/linked.hpp"
#include "support/demangle.hpp"
#include "tile/module.hpp"

namespace nogpu::device {
namespace {

// "tile" for a variable that a function declares, whose full name holds the function's.
std::string nameOf(const ptx::Variable& variable) {
  const std::string name = demangle(std::string(variable.name));
  const std::size_t scope = name.rfind("::");
  return scope == std::string::npos ? name : name.substr(scope + 2);
}

}  // namespace

std::shared_ptr<const abi::KernelFacts> factsOf(const ptx::Program& program, const ptx::KernelInfo& kernel,
                                                const codegen::KernelObject& object) {
  abi::KernelFacts facts{.name = demangle(kernel.name),
                         .sites = object.sites,
                         .dynamicSharedAddress = kernel.dynamicSharedAddress,
                         .parameterBytes = kernel.parameterBytes,
                         .copiesAsynchronously = object.traits.copiesAsynchronously};
  if (kernel.tile) {
    facts.isTile = true;
    return std::make_shared<const abi::KernelFacts>(std::move(facts));
  }
  const ptx::LinkedModules& linked = program.modules();
  const ptx::KernelLayout layout = layOutKernel(linked, *linked.kernelFunctions.at(kernel.index));
  if (layout.usesReservedShared) facts.reservedSharedBytes = linked.reservedSharedBytes;
  for (const auto& [variable, address] : layout.sharedAddresses) {
    if (variable->defined())
      facts.sharedVariables.push_back({address, variable->syntax->size, nameOf(*variable->syntax)});
  }
  return std::make_shared<const abi::KernelFacts>(std::move(facts));
}

std::vector<abi::NamedRange> variablesOf(const ptx::Program& program, ptx::Segment segment,
                                         std::uint64_t address) {
  std::vector<abi::NamedRange> all;
  if (program.tile() != nullptr && segment == ptx::Segment::Device) {
    for (const tile::Global& global : program.tile()->globals)
      all.push_back({address + global.offset, global.initial.size(), std::string(global.name)});
  }
  for (const ptx::LinkedVariable& variable : program.modules().variables) {
    if (variable.defined() && variable.syntax->space != ptx::StateSpace::Shared &&
        variable.segment == segment)
      all.push_back({address + variable.offset, variable.syntax->size, nameOf(*variable.syntax)});
  }
  return all;
}

}  // namespace nogpu::device
