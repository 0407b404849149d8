#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "machine/target.hpp"
#include "support/numbers.hpp"

namespace nogpu::tile {
struct Module;
}

namespace nogpu::ptx {

struct Parameter {
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
};

// %perctamemorysize is a multiple of it.
inline constexpr std::uint32_t kBlockMemoryUnit = 1024;

struct TileTraits {
  bool usesUnicast = false;
  bool usesMulticast = false;
};

struct KernelInfo {
  std::string name;
  std::vector<Parameter> parameters;
  std::uint32_t parameterBytes = 0;
  // Of the kernel and all that it can call, as cudaFuncAttributes::sharedSizeBytes reports it.
  std::uint32_t staticSharedBytes = 0;
  // Shared addresses in use are [firstSharedAddress, dynamicSharedAddress + the launch's dynamic bytes).
  std::uint32_t firstSharedAddress = 0;
  std::uint32_t dynamicSharedAddress = 0;
  std::uint32_t constantBytes = 0;
  std::uint32_t blockMemoryBytes = 0;        // of global memory that each running block has to itself
  std::optional<Dim3> maxThreads;            // .maxntid
  std::optional<Dim3> requiredThreads;       // .reqntid
  std::optional<Dim3> requiredCluster;       // .reqnctapercluster
  std::optional<unsigned> maxClusterBlocks;  // .maxclusterrank
  bool explicitCluster = false;
  bool blocksAreClusters = false;
  bool launchesGraphs = false;
  bool launchesKernels = false;
  std::optional<int> maxRegisters;  // .maxnreg
  int ptxVersion = 0;               // 10 * major + minor
  machine::Target target;
  std::size_t index = 0;           // in Program::kernels()
  std::optional<TileTraits> tile;  // only for a Tile kernel
};

// Module variables live in two blocks of device memory, so that code refers to them by offset.
enum class Segment : std::uint8_t { Device, Managed };

struct VariableInfo {
  std::string name;
  Segment segment = Segment::Device;  // .global and .const are both in Device
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

struct SegmentLayout {
  std::uint64_t size = 0;
  std::uint64_t alignment = 1;
};

struct SegmentAddresses {
  std::uint64_t device = 0;
  std::uint64_t managed = 0;
};

// A Tile module, in the terms in which the layers above know PTX.
struct TileContents {
  struct Variable {
    VariableInfo info;
    std::string_view initial;  // in the module
  };
  std::shared_ptr<const tile::Module> module;
  std::string hash;
  std::vector<KernelInfo> kernels;
  std::vector<Variable> variables;
  SegmentLayout layout;
};

struct LinkedModules;  // the syntax trees and their symbols, for the lowering

// PTX files, parsed, validated and linked, or else one Tile module. Immutable, so any thread may use it.
class Program {
 public:
  // Throws Error 218 with the line and the reason. `reservedSharedBytes` is the GPU's own share of a block.
  Program(std::vector<std::string> texts, std::uint32_t reservedSharedBytes);
  explicit Program(TileContents contents);
  ~Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // Differs whenever the generated code could.
  const std::string& hash() const;

  std::span<const KernelInfo> kernels() const;
  const KernelInfo* findKernel(std::string_view name) const;
  // By what a pointer to it holds in device code.
  const KernelInfo* findKernelAt(std::uint64_t address) const;
  const VariableInfo* findVariable(std::string_view name) const;

  SegmentLayout layout(Segment segment) const;
  // Writes the initial values into `memory`, which holds the segment and is already zero.
  void initialize(Segment segment, std::byte* memory, SegmentAddresses addresses) const;

  const LinkedModules& modules() const { return *modules_; }
  // Null for PTX.
  const tile::Module* tile() const { return tile_.module.get(); }

 private:
  std::unique_ptr<LinkedModules> modules_;
  TileContents tile_;
};

}  // namespace nogpu::ptx
