#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "driver/event.hpp"
#include "driver/module.hpp"

namespace nogpu::driver {

class GraphMemory;

// The value that decides a conditional node. Kernels set it through its handle, which is its device address.
class Condition {
 public:
  Condition(Context& context, std::uint32_t launchValue, bool assignsAtLaunch);
  ~Condition();
  Condition(const Condition&) = delete;
  Condition& operator=(const Condition&) = delete;

  CUgraphConditionalHandle handle() const { return memory_->address; }
  std::uint32_t* value() const;

  const Owner owner;
  const std::optional<std::uint32_t> valueAtLaunch;
  CUgraphNode user = nullptr;

 private:
  const std::shared_ptr<device::Allocation> memory_;
};

// What a node does, apart from its edges and its bodies. Copies share its arrays, which never change.
struct Operation {
  CUgraphNodeType type() const { return parameters.type; }
  // Whether its command depends on what the program's addresses stand for.
  bool resolvesAddresses() const;

  // Makes `array` point to a copy that lives as long as this does.
  template <typename T>
  void keep(T*& array, std::size_t count) {
    require(array != nullptr || count == 0);
    const auto copy = std::make_shared<std::vector<std::remove_const_t<T>>>(array, array + count);
    array = copy->data();
    storage.push_back(copy);
  }

  CUgraphNodeParams parameters{.type = CU_GRAPH_NODE_TYPE_EMPTY};
  std::vector<std::shared_ptr<void>> storage;
  std::optional<Owner> owner;

  std::shared_ptr<const device::Launch> launch;
  std::vector<CUlaunchAttribute> attributes;
  std::string name;                // of a kernel, or of a library's work
  device::CommandPtr libraryWork;  // it stands as a kernel node with no function

  std::shared_ptr<Event> event;
  std::shared_ptr<GraphMemory> memory;
  std::shared_ptr<Condition> condition;
};

// Checks and copies the parameters of a node that needs nothing from its graph. `attributes` is for a kernel.
Operation makeOperation(const CUgraphNodeParams& parameters,
                        std::span<const CUlaunchAttribute> attributes = {});

// The value that a kernel node has for an attribute, whether it was set or not.
CUlaunchAttributeValue kernelAttribute(const Operation& operation, CUlaunchAttributeID id);

// Null for the kinds whose command depends on the graph or on the launch. It may compile a kernel.
device::CommandPtr makeCommand(const Operation& operation);

}  // namespace nogpu::driver
