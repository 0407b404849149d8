#pragma once

#include <map>
#include <set>
#include <vector>

#include "cli/output.hpp"
#include "cli/records/software.hpp"
#include "record/journal.hpp"

namespace nogpu::cli {

// Boils a journal down to the fields of a record that come from it.
class Summary {
 public:
  void add(const record::Event& event);
  void writeTo(Json& record);

 private:
  struct Kernel {
    std::uint64_t launches = 0;
    std::int64_t nanoseconds = 0;
    std::set<std::pair<std::string, std::string>> images;
  };
  struct Failure {
    std::uint64_t code;
    std::string name;
    std::string call;
    std::string reason;
    std::uint64_t count = 0;
  };
  struct Traffic {
    std::uint64_t count = 0;
    std::uint64_t bytes = 0;
  };
  // A round trip is a launch, then a wait, then another launch.
  enum class Phase : std::uint8_t { Fresh, Launched, Waited };
  struct Thread {
    Phase phase = Phase::Fresh;
    std::uint64_t lastResult = 0;
  };

  void addCall(const record::Event& call);
  void addError(const record::Event& call);
  void addWork(const record::Event& work);
  Json kernels() const;
  Json device();
  Json copies() const;

  Software software_;
  std::set<std::string> streamModes_;
  std::set<std::string> features_;
  std::set<std::string> targets_;
  std::map<std::string, Kernel, std::less<>> kernels_;
  std::vector<Failure> errors_;
  std::map<std::string, Traffic> transfers_;
  std::map<std::uint64_t, std::set<std::string>> digestsBySize_;
  std::map<std::uint64_t, Thread> threads_;
  std::map<std::string, std::uint64_t> waits_;
  std::map<int, std::vector<std::pair<std::int64_t, std::int64_t>>> busyByDevice_;
  std::uint64_t peakMemory_ = 0;
  std::int64_t waitNanoseconds_ = 0;
  std::uint64_t waitCount_ = 0;
  std::uint64_t roundTrips_ = 0;
  std::uint64_t launchCalls_ = 0;
  std::uint64_t kernelRuns_ = 0;
  std::uint64_t graphRuns_ = 0;
  std::uint64_t capturesBegun_ = 0;
  std::uint64_t capturesEnded_ = 0;
  std::uint64_t captureRefusals_ = 0;
};

}  // namespace nogpu::cli
