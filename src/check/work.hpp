#pragma once

// What queued work knows to have happened before it. Thread-safe.

#include "check/conflicts.hpp"

namespace nogpu::check {

// What the host has waited for. Its threads' own synchronisation cannot be seen, so they count as one.
Knowledge hostKnowledge();
void tellHost(const Knowledge& knowledge);

inline IsOrdered orderedBy(Knowledge knowledge) {
  return
      [knowledge = std::move(knowledge)](Stamp stamp) { return stamp.time() < knowledge.of(stamp.actor()); };
}

class Work final : public abi::Order, public std::enable_shared_from_this<Work> {
 public:
  static Work& of(abi::Order& order) { return static_cast<Work&>(order); }

  void follow(const abi::OrderPtr& earlier, Edge edge) override;
  void submit() override;
  void begin() override;
  abi::OrderPtr makePart() override;
  void absorb(const abi::Order& other) override;
  void showToHost() override;
  void followHost() override;
  bool hostHasSeen() const override { return hostHasSeen_; }

  void copy(std::span<const abi::BoxCopy> copies) override;
  void writeFlag(const std::byte* word, unsigned size) override;
  void readFlag(const std::byte* word) override;
  std::shared_ptr<abi::KernelWatch> runKernel(const abi::KernelRun& run) override;
  std::shared_ptr<abi::LibraryWatch> runLibrary(std::string_view name) override;

  // It includes the work's own operations, as if they had ended.
  Knowledge known() const;
  void learn(const Knowledge& knowledge);
  // Its kernel has waited for this before it signals, so its dependents need not.
  void passOnWithSignal(const Knowledge& knowledge);
  // An operation that writes as one actor.
  Party act(Operation::Kind kind);

 private:
  const Operation& add(Operation operation, std::uint64_t actors);

  mutable std::mutex mutex_;
  std::vector<std::pair<std::shared_ptr<Work>, Edge>> earlier_;
  Knowledge known_;
  std::optional<Knowledge> beforeKernel_;
  CallSite call_;
  std::atomic<bool> hostHasSeen_ = false;
};

}  // namespace nogpu::check
