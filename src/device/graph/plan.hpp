#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "device/queue/command.hpp"

// Commands that are made of other commands.
namespace nogpu::device {

struct Step {
  CommandPtr command;                   // null for a step that only orders others
  ExecutionContext* context = nullptr;  // null for that of the launch
  std::optional<int> priority;          // in place of the launch's
  std::vector<std::uint32_t> after;     // earlier steps, by index
  std::vector<std::uint32_t> overlaps;  // it starts when these signal, and ends no sooner than they do
};

// Runs each step when those before it have finished. Independent steps run at once.
CommandPtr makePlan(std::vector<Step> steps, std::vector<std::shared_ptr<const void>> keepAlive = {});

// Runs the commands one after another.
CommandPtr makeSequence(const std::vector<CommandPtr>& commands);

enum class Branching : std::uint8_t { If, While, Switch };

// Runs the body that `*condition` chooses when it is reached.
CommandPtr makeBranch(Branching kind, const std::uint32_t* condition, std::vector<CommandPtr> bodies);

}  // namespace nogpu::device
