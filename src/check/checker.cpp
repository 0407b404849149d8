#include "check/checker.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "check/block_checker.hpp"
#include "check/findings.hpp"
#include "check/transfers.hpp"
#include "device/memory/address_space.hpp"

namespace nogpu::check {
namespace {

const device::AddressSpace* addressSpace = nullptr;

class Checker final : public abi::EventSink {
 public:
  abi::OrderPtr makeOrder() override { return std::make_shared<Work>(); }
  abi::OrderPtr callingKernel() override { return BlockChecker::calling()->work(); }
  abi::BlockWatch* callingBlock() override { return BlockChecker::calling(); }
  std::shared_ptr<abi::MemoryWatch> watchMemory(const abi::MemoryFacts& memory) override {
    return Memory::create(memory);
  }
  void libraryReaches(const abi::Box& bytes) override { checkLibraryReach(bytes); }
  void contextFailed() override { Memory::forgiveLeaks(); }

  void badAddress(std::uint64_t address, std::string_view why) override {
    if (!machine::checks().has(CheckKind::Memory)) return;
    Finding finding{Rule::NoAccess, std::string(why), {describeRefusedCall()}};
    if (const MemoryPtr memory = Memory::near(address)) {
      const std::optional<Side> free = memory->describeFree();
      if (why.find("access") == std::string_view::npos)
        finding.rule = free ? Rule::UseAfterFree : Rule::OutOfBounds;
      finding.sides.push_back(memory->describe(address));
      if (free) finding.sides.push_back(*free);
    }
    report(finding);
  }
};

}  // namespace

void start(const device::AddressSpace& space) {
  if (!machine::checks().any()) return;
  startFindings();
  addressSpace = &space;
  abi::eventSink = new Checker;
  // Python leaves its objects' memory to the end of the process, whatever the program does.
  if (dlsym(RTLD_DEFAULT, "Py_IsInitialized") != nullptr) Memory::forgiveLeaks();
  // A program that gives up does not clean up.
  on_exit([](int status, void*) { status != 0 ? Memory::forgiveLeaks() : void(); }, nullptr);
}

void finish() {
  if (abi::eventSink == nullptr) return;
  Memory::reportLeaks();
  finishFindings();
}

std::uint64_t addressOf(const std::byte* place) { return addressSpace->addressOf(place); }

}  // namespace nogpu::check
