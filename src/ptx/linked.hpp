#pragma once

// Several modules with their symbols resolved and their variables placed.

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/program.hpp"
#include "ptx/syntax.hpp"

namespace nogpu::ptx {

struct LinkedModule;

struct LinkedVariable {
  const LinkedModule* owner = nullptr;
  const Variable* syntax = nullptr;
  std::size_t order = 0;  // of declaration
  // Unless it is .shared, or no file defines it.
  Segment segment = Segment::Device;
  std::uint64_t offset = 0;

  bool defined() const { return syntax->linkage != Linkage::Extern; }
};

struct LinkedFunction {
  const LinkedModule* owner = nullptr;
  const Function* syntax = nullptr;  // a declaration, if no file defines it
  // What a pointer to it holds. It is a multiple of 16, as C++ member pointers need.
  std::uint64_t token = 0;
  bool addressTaken = false;
  bool usesReservedShared = false;
  std::vector<const LinkedFunction*> callees;  // with every function that an indirect call could reach
  std::vector<const LinkedVariable*> variables;

  // Whether it belongs to the driver or the device runtime, and not to the program.
  bool isSystem() const;
};

struct LinkedModule {
  std::unique_ptr<Module> syntax;
  // What each of the module's own names stands for.
  std::vector<LinkedVariable*> variables;
  std::vector<LinkedFunction*> functions;
};

struct LinkedModules {
  std::deque<LinkedModule> modules;
  std::deque<LinkedVariable> variables;
  std::deque<LinkedFunction> functions;
  std::array<SegmentLayout, 2> segments;
  std::uint64_t constantBytes = 0;  // .const variables come first in the device segment
  std::uint32_t reservedSharedBytes = 0;
  // For --check: gaps lie between variables, so that an overrun does not land in the next one.
  bool guardsVariables = false;
  std::uint64_t constantGuardBytes = 0;

  std::string hash;
  std::vector<KernelInfo> kernels;
  std::vector<const LinkedFunction*> kernelFunctions;  // one for each of `kernels`
  std::unordered_map<std::string_view, std::size_t> kernelsByName;
  std::unordered_map<std::string_view, VariableInfo> variablesByName;

  // The device functions whose address is taken.
  std::map<Signature, std::vector<const LinkedFunction*>> targetsBySignature;

  std::span<const LinkedFunction* const> indirectTargets(const Signature& signature) const;
};

// Resolves the names of `linked.modules`, and fills in the variables, functions and segments.
void link(LinkedModules& linked);

// What one kernel uses.
struct KernelLayout {
  std::vector<const LinkedFunction*> functions;  // the kernel first
  std::map<const LinkedVariable*, std::uint32_t> sharedAddresses;
  std::uint32_t staticSharedBytes = 0;
  std::uint32_t dynamicSharedAddress = 0;
  bool usesReservedShared = false;
};

// Throws Error 218 if the kernel uses something that no file defines, or too much shared memory.
KernelLayout layOutKernel(const LinkedModules& linked, const LinkedFunction& kernel);

}  // namespace nogpu::ptx
