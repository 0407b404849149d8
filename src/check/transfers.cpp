#include "check/transfers.hpp"

#include <fmt/core.h>

#include "check/checker.hpp"
#include "check/findings.hpp"
#include "check/memory.hpp"

namespace nogpu::check {
namespace {

using abi::Box;
using Kind = abi::MemoryFacts::Kind;

constexpr std::uint64_t kLargestFlagBytes = 8;

std::uint64_t spanOf(const Box& box) {
  return ((box.depth - 1) * box.slicePitch) + ((box.height - 1) * box.rowPitch) + box.width;
}

std::uint64_t rowOffset(const Box& box, std::uint64_t row) {
  return (row / box.height * box.slicePitch) + (row % box.height * box.rowPitch);
}

// The accesses of one operation.
class BoxChecker {
 public:
  BoxChecker(const Operation& operation, const Knowledge& before) : operation_(operation), before_(before) {}

  // A box in the memory where it starts. That is null for plain host memory.
  struct Located {
    Box box;
    std::uint64_t address = 0;
    MemoryPtr memory;
    Memory::Contents contents;

    std::uint64_t rows() const { return box.height * box.depth; }
    std::uint64_t offset(std::uint64_t row) const {
      return address - memory->facts().address + rowOffset(box, row);
    }
    WrittenBytes* written() const { return contents.knowsWritten ? &contents.shadow->written() : nullptr; }
  };

  Party party(std::size_t index, Strength strength, bool writes) const {
    return {&operation_, {Stamp(operation_.actors.begin + index, 0, strength, writes)}};
  }

  Located locate(const Box& box, const Party& user) {
    Located located{box, addressOf(box.first)};
    located.memory = box.first != nullptr ? Memory::at(located.address) : nullptr;
    if (located.memory)
      located.contents = located.memory->use(user, located.address, orderedBy(before_), repeats_);
    if (located.memory && !located.memory->extent().holds(located.address, spanOf(box)))
      located.contents.knowsWritten = false;
    return located;
  }

  void record(const Located& located, const Party& user) {
    if (!located.contents.keepsHistory) return;
    const Box& box = located.box;
    const bool isPacked = spanOf(box) == box.width * located.rows();
    for (std::uint64_t row = 0; row < (isPacked ? 1 : located.rows()); ++row)
      recordRun(located, located.offset(row), isPacked ? spanOf(box) : box.width, user);
  }

 private:
  void recordRun(const Located& located, std::uint64_t offset, std::uint64_t size, const Party& user) {
    Shadow& shadow = *located.contents.shadow;
    // Only mappings lie end to end, and what runs on into the next one is not followed.
    const std::uint64_t end = std::min(offset + size, located.memory->facts().size);
    if (offset >= end) return;
    const Actor endedBelow = before_.endedBelow();
    const auto isOrdered = [&](Stamp stamp) {
      return stamp.actor() < endedBelow || stamp.time() < before_.of(stamp.actor());
    };
    shadow.visit(offset, end - offset, user.access.stamp.writes(), [&](History& history, std::uint64_t word) {
      Access access = user.access;
      access.marks = bytesWithin(word, offset, end);
      history.add(access, isOrdered, [&](const Access& earlier, bool ordered) {
        if (ordered) return;
        judge({user, earlier}, repeats_, [&] {
          return located.memory->describe(located.memory->facts().address + std::max(word, offset));
        });
      });
    });
  }

  const Operation& operation_;
  const Knowledge before_;
  Repeats repeats_;
};

using Located = BoxChecker::Located;

// Between device memories, bytes stay as unwritten as they were. Programs fetch whole buffers of which they
// filled a part, so only a fetch of nothing at all is reported.
void followWrittenBytes(const Located& to, const Located& from, const Party& reader) {
  const WrittenBytes* source = from.written();
  const std::uint64_t width = to.box.width;
  if (WrittenBytes* target = to.written()) {
    for (std::uint64_t row = 0; row < to.rows(); ++row) {
      if (source != nullptr) {
        target->copy(to.offset(row), *source, from.offset(row), width);
      } else {
        target->mark(to.offset(row), width);
      }
    }
    return;
  }
  if (source == nullptr) return;
  for (std::uint64_t row = 0; row < from.rows(); ++row) {
    if (source->any(from.offset(row), width)) return;
  }
  report({Rule::Unwritten,
          fmt::format("a copy reads {} bytes, and nothing wrote any of them", width * from.rows()),
          {describe(reader), from.memory->describe(from.address)}});
}

void release(const Located& flag, const Knowledge& knowledge) {
  if (!flag.contents.keepsHistory) return;
  flag.contents.shadow->useReleases(flag.offset(0), true,
                                    [&](Released& released) { released.toSystem.add(knowledge); });
}

Knowledge acquire(const Located& flag) {
  Knowledge knowledge;
  if (!flag.contents.keepsHistory) return knowledge;
  flag.contents.shadow->useReleases(flag.offset(0), false, [&](const Released& released) {
    knowledge = released.toSystem;
    for (const auto& [device, own] : released.toDevice) knowledge.add(own);
  });
  return knowledge;
}

// A library does not say which operands it writes, so their contents tell.
class LibraryChecker final : public abi::LibraryWatch {
 public:
  LibraryChecker(const Operation& operation, const Knowledge& before) : boxes_(operation, before) {}

  static inline thread_local LibraryChecker* current = nullptr;
  void enter() override { current = this; }
  void leave() override { current = nullptr; }

  Party user() const { return boxes_.party(0, Strength::Weak, false); }

  void reach(const Box& box) {
    const std::scoped_lock lock(mutex_);
    const auto [entry, isNew] = operands_.try_emplace({box.first, box.width, box.height, box.rowPitch});
    if (!isNew) return;
    Operand& operand = entry->second;
    operand.located = boxes_.locate(box, user());
    followWrittenBytes(operand.located, {}, user());
    if (operand.located.contents.keepsHistory) operand.digest = digestOf(box);
  }

  void finish() override {
    for (const auto& [key, operand] : operands_) {
      const Located& located = operand.located;
      if (!located.contents.keepsHistory) continue;
      const bool writes = !located.memory->isFreed() && digestOf(located.box) != operand.digest;
      boxes_.record(located, boxes_.party(0, Strength::Weak, writes));
    }
  }

 private:
  struct Operand {
    Located located;
    std::size_t digest = 0;
  };

  static std::size_t digestOf(const Box& box) {
    std::size_t digest = 0;
    for (std::uint64_t row = 0; row < box.height; ++row) {
      const std::string_view bytes(reinterpret_cast<const char*>(box.first + rowOffset(box, row)), box.width);
      digest = std::rotl(digest, 5) + std::hash<std::string_view>()(bytes);
    }
    return digest;
  }

  BoxChecker boxes_;
  std::mutex mutex_;
  std::map<std::tuple<const std::byte*, std::uint64_t, std::uint64_t, std::uint64_t>, Operand> operands_;
};

}  // namespace

void checkCopies(const Operation& operation, std::span<const abi::BoxCopy> copies, const Knowledge& before,
                 Work& work) {
  BoxChecker boxes(operation, before);
  for (std::size_t index = 0; index < copies.size(); ++index) {
    const bool mayBeFlag = copies.size() == 1 && spanOf(copies[index].to) <= kLargestFlagBytes;
    const Strength strength = mayBeFlag ? Strength::SmallCopy : Strength::Weak;
    const Party reader = boxes.party(index, strength, false);
    const Party writer = boxes.party(index, strength, true);
    const Located from = boxes.locate(copies[index].from, reader);
    const Located to = boxes.locate(copies[index].to, writer);
    boxes.record(from, reader);
    boxes.record(to, writer);
    followWrittenBytes(to, from, reader);
    if (!mayBeFlag) continue;
    work.learn(acquire(from));
    release(to, work.known());
  }
}

void checkFlagWrite(const Operation& operation, const std::byte* word, unsigned size, const Knowledge& before,
                    const Work& work) {
  BoxChecker boxes(operation, before);
  const Party writer = boxes.party(0, Strength::System, true);
  const Located flag = boxes.locate({word, size}, writer);
  boxes.record(flag, writer);
  followWrittenBytes(flag, {}, writer);
  release(flag, work.known());
  if (flag.memory && flag.memory->facts().kind == Kind::HostVisible) tellHost(work.known());
}

Knowledge releasedAt(const std::byte* word) {
  Located flag{{word}, addressOf(word)};
  flag.memory = Memory::at(flag.address);
  if (!flag.memory) return {};
  flag.contents = flag.memory->contents();
  Knowledge knowledge = acquire(flag);
  if (flag.memory->facts().kind != Kind::Device) knowledge.add(hostKnowledge());
  return knowledge;
}

std::shared_ptr<abi::LibraryWatch> watchLibrary(const Operation& operation, const Knowledge& before) {
  return std::make_shared<LibraryChecker>(operation, before);
}

Side describeRefusedCall() {
  const LibraryChecker* library = LibraryChecker::current;
  return library != nullptr ? describe(library->user(), "an access")
                            : describeCall(CallSite::here(), "an access");
}

void checkLibraryReach(const Box& bytes) {
  LibraryChecker* library = LibraryChecker::current;
  const std::uint64_t address = addressOf(bytes.first);
  const MemoryPtr memory = Memory::near(address);
  const Extent usable = memory ? memory->usableAt(address) : Extent{};
  if (usable.holds(address, spanOf(bytes)) ||
      (usable.holds(address, 1) && memory->facts().kind == Kind::Mapped)) {
    if (library != nullptr) library->reach(bytes);
    return;
  }
  if (!isChecked(Rule::OutOfBounds)) return;
  Finding finding{Rule::OutOfBounds,
                  fmt::format("a library's operand of {} bytes is out of bounds", spanOf(bytes)),
                  {describeRefusedCall()}};
  if (memory) finding.sides.push_back(memory->describe(address));
  report(finding);
  if (library != nullptr && usable.holds(address, 1)) library->reach({bytes.first, usable.end() - address});
}

}  // namespace nogpu::check
