// Random race-free kernels. Each statement is written twice: as PTX, and as a step of a host model that runs
// all the threads of a block together.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <random>

#include "harness.cuh"

namespace random_kernel {

using Word = std::uint32_t;
using harness::formatted;

constexpr int kRegisters = 8;
constexpr int kOutputs = kRegisters + 4;  // for each thread
constexpr Word kInputWords = 4096;
constexpr Word kLocalWords = 4;
constexpr Word kCounters = 16;

struct Thread {
  std::vector<Word> values;  // by the number of their PTX register
  Word local[kLocalWords] = {};
  Word* outputs = nullptr;
  enum class State { Running, Continued, Broken, Exited } state = State::Running;
};

struct Block {
  const std::vector<Word>& input;
  std::vector<Thread> threads;
  std::vector<Word> shared;
  Word counters[kCounters] = {};
};

using Active = std::vector<Word>;  // thread indexes, in order
using Step = std::function<void(Block&, const Active&)>;

// Registers that the prologue fills, after the ones that statements change.
enum Fixed { X = kRegisters, Y, Linear, Lane, BlockIndex, Global, Parameter, FirstFree };

class Generator {
 public:
  Generator(unsigned seed, Word threads) : random_(seed), threads_(threads) {
    usesWarps_ = pick(3) != 0;
    const int members = fresh();
    if (usesWarps_) {
      emit("vote.sync.ballot.b32 %%r%d, %%true, -1;", members);
      steps_.push_back(ballot(members, [](Thread&) { return true; }));
    }
    for (int r = 0; r < kRegisters; ++r) steps_.push_back(assign(r, true));
    steps_.push_back(sequence({0, usesWarps_ ? members : -1, true, -1}, 6 + pick(10)));
    for (int r = 0; r < kRegisters; ++r) steps_.push_back(store(r, r));
  }

  const std::string& text() const { return text_; }
  int registerCount() const { return registers_; }
  Step model() const { return all(steps_); }

 private:
  struct Scope {
    int depth;
    int members;   // the register that holds this region's lanes, or -1
    bool uniform;  // all the block's live threads are here
    int loop;      // the label of a loop that may be left early, or -1
  };
  using Value = std::function<Word(Thread&)>;

  Word pick(Word bound) { return random_() % bound; }
  int fresh() { return registers_++; }
  int anyRegister() { return pick(3) == 0 ? kRegisters + pick(FirstFree - kRegisters) : pick(kRegisters); }
  template <typename... Args>
  void emit(const char* format, Args... args) {
    text_ += formatted(format, args...) + '\n';
  }

  static Step each(std::function<void(Block&, Thread&, Word)> body) {
    return [body = std::move(body)](Block& block, const Active& active) {
      for (const Word index : active) body(block, block.threads[index], index);
    };
  }
  static Step set(int target, Value value) {
    return each([target, value = std::move(value)](Block&, Thread& t, Word) { t.values[target] = value(t); });
  }
  static Step all(std::vector<Step> steps) {
    return [steps = std::move(steps)](Block& block, Active active) {
      for (const Step& step : steps) {
        step(block, active);
        std::erase_if(active,
                      [&](Word index) { return block.threads[index].state != Thread::State::Running; });
      }
    };
  }
  static Active where(Block& block, Active active, const Value& condition, bool wanted = true) {
    std::erase_if(active, [&](Word index) { return (condition(block.threads[index]) != 0) != wanted; });
    return active;
  }
  static Step ballot(int target, Value condition) {
    return [target, condition = std::move(condition)](Block& block, const Active& active) {
      Word votes[32] = {};
      for (const Word index : where(block, active, condition)) votes[index / 32] |= 1U << (index % 32);
      for (const Word index : active) block.threads[index].values[target] = votes[index / 32];
    };
  }

  std::pair<std::string, Value> operand(bool fixedOnly = false) {
    static constexpr Word kConstants[] = {0,  1,  2,  3,  4,  5,   7,   8,    15,        16,
                                          17, 31, 32, 33, 64, 200, ~0U, ~15U, 0x7FFFFFF0};
    if (pick(2) == 0) {
      const Word constant = kConstants[pick(std::size(kConstants))];
      return {std::to_string(constant), [constant](Thread&) { return constant; }};
    }
    const int r = fixedOnly ? kRegisters + pick(FirstFree - kRegisters) : anyRegister();
    return {formatted("%%r%d", r), [r](Thread& t) { return t.values[r]; }};
  }

  Step assign(int target, bool fixedOnly = false) {
    struct Operation {
      const char* ptx;  // of the target, a and b
      Word (*model)(Word, Word);
    };
    using S = std::int32_t;
    static constexpr Operation kOperations[] = {
        {"add.u32 %s, %s, %s;", [](Word a, Word b) { return a + b; }},
        {"add.s32 %s, %s, %s;", [](Word a, Word b) { return a + b; }},
        {"sub.u32 %s, %s, %s;", [](Word a, Word b) { return a - b; }},
        {"mul.lo.u32 %s, %s, %s;", [](Word a, Word b) { return a * b; }},
        {"and.b32 %s, %s, %s;", [](Word a, Word b) { return a & b; }},
        {"or.b32 %s, %s, %s;", [](Word a, Word b) { return a | b; }},
        {"xor.b32 %s, %s, %s;", [](Word a, Word b) { return a ^ b; }},
        {"shl.b32 %s, %s, %s;", [](Word a, Word b) { return b < 32 ? a << b : 0; }},
        {"shr.u32 %s, %s, %s;", [](Word a, Word b) { return b < 32 ? a >> b : 0; }},
        {"shr.s32 %s, %s, %s;", [](Word a, Word b) -> Word { return S(a) >> std::min(b, 31U); }},
        {"min.u32 %s, %s, %s;", [](Word a, Word b) { return std::min(a, b); }},
        {"max.s32 %s, %s, %s;", [](Word a, Word b) -> Word { return std::max(S(a), S(b)); }},
        {"max.u32 %%t, %3$s, 1; div.u32 %1$s, %2$s, %%t;",
         [](Word a, Word b) { return a / std::max(b, 1U); }},
        {"max.u32 %%t, %3$s, 1; rem.u32 %1$s, %2$s, %%t;",
         [](Word a, Word b) { return a % std::max(b, 1U); }},
        {"max.s32 %%t, %3$s, 1; div.s32 %1$s, %2$s, %%t;",
         [](Word a, Word b) -> Word { return S(a) / std::max(S(b), 1); }},
        {"max.s32 %%t, %3$s, 1; rem.s32 %1$s, %2$s, %%t;",
         [](Word a, Word b) -> Word { return S(a) % std::max(S(b), 1); }},
        {"mul.wide.s32 %%a, %2$s, %3$s; shr.s64 %%a, %%a, 3; cvt.u32.u64 %1$s, %%a;",
         [](Word a, Word b) -> Word { return std::int64_t{S(a)} * S(b) >> 3; }},
        {"mul.hi.u32 %s, %s, %s;", [](Word a, Word b) -> Word { return std::uint64_t{a} * b >> 32; }},
        {"setp.lt.s32 %%q, %2$s, %3$s; selp.u32 %1$s, %2$s, 9, %%q;",
         [](Word a, Word b) { return S(a) < S(b) ? a : 9; }},
        {"cvt.rn.f32.u32 %%f, %2$s; fma.rn.f32 %%f, %%f, 0f3E99999A, %%f; mov.b32 %%t, %%f; add.u32 %1$s, "
         "%%t, %3$s;",
         [](Word a, Word b) { return __builtin_bit_cast(Word, std::fmaf(float(a), 0.3F, float(a))) + b; }},
    };
    const Operation operation = kOperations[pick(3) == 0 ? pick(3) : pick(std::size(kOperations))];
    const int a = fixedOnly ? kRegisters + pick(FirstFree - kRegisters) : anyRegister();
    const auto b = operand(fixedOnly);
    emit(operation.ptx, formatted("%%r%d", target).c_str(), formatted("%%r%d", a).c_str(), b.first.c_str());
    return set(target, [=](Thread& t) { return operation.model(t.values[a], b.second(t)); });
  }

  // Sets %p.
  Value condition() {
    const int a = anyRegister();
    const auto b = operand();
    const Word kind = pick(4);
    static constexpr const char* kForms[] = {"setp.lt.u32 %%p, %%r%d, %s;", "setp.ge.s32 %%p, %%r%d, %s;",
                                             "setp.ne.u32 %%p, %%r%d, %s;",
                                             "and.b32 %%t, %%r%d, %s; setp.ne.u32 %%p, %%t, 0;"};
    emit(kForms[kind], a, b.first.c_str());
    return [=](Thread& t) -> Word {
      const Word x = t.values[a];
      const Word y = b.second(t);
      const bool outcomes[] = {x < y, std::int32_t(x) >= std::int32_t(y), x != y, (x & y) != 0};
      return outcomes[kind];
    };
  }

  Step load() {
    static constexpr const char* kForms[] = {"u8 %r", "u32 %r", "v2.u32 {%t, %r", "v4.u32 {%t, %u, %v, %r"};
    static constexpr Word kSizes[] = {1, 4, 8, 16};
    const Word form = pick(4);
    const Word size = kSizes[form];
    const Word count = kInputWords * 4 / size;
    const int index = anyRegister();
    const int target = pick(kRegisters);
    emit("setp.lt.u32 %%q, %%r%d, %u; mul.wide.%c32 %%a, %%r%d, %u; add.u64 %%a, %%a, %%in;", index, count,
         "su"[pick(2)], index, size);
    emit("@%%q ld.global.%s%d%s, [%%a];", kForms[form], target, size > 4 ? "}" : "");
    return each([=](Block& block, Thread& t, Word) {
      const Word i = t.values[index];
      if (i < count)
        t.values[target] =
            size == 1 ? (block.input[i / 4] >> (i % 4 * 8)) & 0xFF : block.input[((i + 1) * size / 4) - 1];
    });
  }

  Step store(int slot, int source) {
    emit("st.global.u32 [%%out+%d], %%r%d;", slot * 4, source);
    return each([=](Block&, Thread& t, Word) { t.outputs[slot] = t.values[source]; });
  }

  Step swapWithLocal() {
    const int index = anyRegister();
    const int r = pick(kRegisters);
    emit("and.b32 %%t, %%r%d, %u; mov.u32 %%u, own; mad.lo.u32 %%t, %%t, 4, %%u;", index, kLocalWords - 1);
    emit("ld.local.u32 %%u, [%%t]; st.local.u32 [%%t], %%r%d; mov.u32 %%r%d, %%u;", r, r);
    return each(
        [=](Block&, Thread& t, Word) { std::swap(t.local[t.values[index] % kLocalWords], t.values[r]); });
  }

  Step count() {
    const int index = anyRegister();
    const int amount = anyRegister();
    emit("and.b32 %%t, %%r%d, %u; mul.wide.u32 %%a, %%t, 4; add.u64 %%a, %%a, %%counters;", index,
         kCounters - 1);
    emit("red.global.add.u32 [%%a], %%r%d;", amount);
    return each([=](Block& block, Thread& t, Word) {
      block.counters[t.values[index] % kCounters] += t.values[amount];
    });
  }

  Step exchange() {
    const int source = anyRegister();
    const int index = anyRegister();
    const int target = pick(kRegisters);
    emit("mov.u32 %%u, table; mad.lo.u32 %%t, %%r%d, 4, %%u; st.shared.u32 [%%t], %%r%d; barrier.sync 0;",
         int{Linear}, source);
    emit("setp.lt.u32 %%q, %%r%d, %u; mad.lo.u32 %%t, %%r%d, 4, %%u;", index, threads_, index);
    emit("@%%q ld.shared.u32 %%r%d, [%%t]; barrier.sync 0;", target);
    return all({each([=](Block& block, Thread& t, Word i) { block.shared[i] = t.values[source]; }),
                each([=](Block& block, Thread& t, Word) {
                  if (t.values[index] < block.shared.size()) t.values[target] = block.shared[t.values[index]];
                })});
  }

  // With `inTwoPlaces`, the lanes of one mask meet from both arms of a branch.
  Step shuffle(int members, bool inTwoPlaces) {
    const int source = anyRegister();
    const int target = pick(kRegisters);
    const int from = fresh();
    const int base = pick(4) == 0 ? Parameter : Lane;
    const auto distance = operand();
    emit("xor.b32 %%r%d, %%r%d, %s; and.b32 %%r%d, %%r%d, 31;", from, base, distance.first.c_str(), from,
         from);
    const std::string instruction =
        formatted("shfl.sync.idx.b32 %%v, %%r%d, %%r%d, 31, %%r%d;", source, from, members);
    if (inTwoPlaces) {
      condition();
      const int label = fresh();
      emit("@%%p bra E%d; %s bra J%d; E%d: %s J%d:", label, instruction.c_str(), label, label,
           instruction.c_str(), label);
    } else {
      emit("%s", instruction.c_str());
    }
    emit("bfe.u32 %%t, %%r%d, %%r%d, 1; mul.lo.u32 %%r%d, %%t, %%v;", members, from, target);
    return [=](Block& block, const Active& active) {
      std::vector<Word> offered(block.threads.size() + 32);
      for (const Word i : active) offered[i] = block.threads[i].values[source];
      for (const Word i : active) {
        Thread& t = block.threads[i];
        t.values[target] = offered[(i & ~31U) | ((t.values[base] ^ distance.second(t)) & 31)];
      }
    };
  }

  Step vote(int members, int target) {
    const Value holds = condition();
    emit("vote.sync.ballot.b32 %%r%d, %%p, %%r%d;", target, members);
    return ballot(target, holds);
  }

  Step branch(Scope scope) {
    const Value holds = condition();
    const int label = fresh();
    const int outer = scope.members;
    scope = {scope.depth + 1, outer >= 0 && pick(2) == 0 ? fresh() : -1, false, scope.loop};
    if (outer >= 0) scope.loop = -1;
    if (scope.members >= 0)
      emit("vote.sync.ballot.b32 %%t, %%p, %%r%d; xor.b32 %%u, %%t, %%r%d; selp.b32 %%r%d, %%t, %%u, %%p;",
           outer, outer, scope.members);
    const auto arm = [&](Word length) {
      if (scope.members < 0) return sequence(scope, length);
      return all({ballot(scope.members, [](Thread&) { return 1; }), sequence(scope, length)});
    };
    emit("@!%%p bra E%d;", label);
    const Step then = arm(1 + pick(3));
    emit("bra J%d; E%d:", label, label);
    const Step otherwise = arm(pick(3));
    emit("J%d:", label);
    return [=](Block& block, const Active& active) {
      const Active others = where(block, active, holds, false);
      then(block, where(block, active, holds));
      otherwise(block, others);
    };
  }

  Step loop(Scope scope) {
    const int left = fresh();
    const int bound = pick(3) == 0 ? int{Parameter} : anyRegister();
    const int outer = scope.members;
    const bool staysWhole = bound == Parameter && pick(2) == 0;
    const int members = outer >= 0 && (staysWhole || pick(2) == 0) ? fresh() : -1;
    emit("and.b32 %%r%d, %%r%d, 3;", left, bound);
    if (members >= 0) emit("mov.b32 %%r%d, %%r%d;", members, outer);
    emit("L%d: setp.ne.u32 %%p, %%r%d, 0;", left, left);
    if (members >= 0) emit("vote.sync.ballot.b32 %%r%d, %%p, %%r%d;", members, members);
    emit("@!%%p bra B%d;", left);
    const Step body = sequence(
        {scope.depth + 1, members, scope.uniform && staysWhole, members >= 0 || staysWhole ? -1 : left},
        1 + pick(4));
    emit("C%d: sub.u32 %%r%d, %%r%d, 1; bra L%d; B%d:", left, left, left, left, left);
    return [=](Block& block, const Active& active) {
      using enum Thread::State;
      const auto resume = [&](Thread::State state) {
        for (const Word i : active)
          block.threads[i].state = block.threads[i].state == state ? Running : block.threads[i].state;
      };
      set(left, [=](Thread& t) { return t.values[bound] & 3; })(block, active);
      const Value goesOn = [=](Thread& t) { return t.state == Running && t.values[left] != 0; };
      for (Active inside = where(block, active, goesOn); !inside.empty();
           inside = where(block, inside, goesOn)) {
        if (members >= 0) ballot(members, goesOn)(block, inside);
        body(block, inside);
        resume(Continued);
        set(left, [=](Thread& t) { return t.values[left] - 1; })(block, inside);
      }
      resume(Broken);
    };
  }

  Step leave(Thread::State how, const std::string& instruction) {
    const Value holds = condition();
    emit("@%%p %s;", instruction.c_str());
    return each([=](Block&, Thread& t, Word) { t.state = holds(t) != 0 ? how : t.state; });
  }

  Step statement(Scope scope) {
    const bool nests = scope.depth < 3;
    const Word kind = pick(28);
    if (kind < 4 && nests) return branch(scope);
    if (kind < 7 && nests) return loop(scope);
    if (kind < 10) return load();
    if (kind == 10) return store(kRegisters + pick(kOutputs - kRegisters), anyRegister());
    if (kind == 11) return pick(2) == 0 ? swapWithLocal() : count();
    if (kind < 14 && scope.uniform) return exchange();
    if (kind < 16 && scope.members >= 0) return shuffle(scope.members, pick(6) == 0);
    if (kind == 16 && scope.members >= 0) return vote(scope.members, pick(kRegisters));
    if (kind == 17 && scope.loop >= 0) return leave(Thread::State::Broken, formatted("bra B%d", scope.loop));
    if (kind == 18 && scope.loop >= 0)
      return leave(Thread::State::Continued, formatted("bra C%d", scope.loop));
    if (kind == 19 && !usesWarps_ && pick(3) == 0) return leave(Thread::State::Exited, "ret");
    return assign(pick(kRegisters));
  }

  Step sequence(Scope scope, Word length) {
    std::vector<Step> steps;
    while (steps.size() < length) steps.push_back(statement(scope));
    return all(std::move(steps));
  }

  std::mt19937 random_;
  Word threads_;
  bool usesWarps_ = false;
  int registers_ = FirstFree;
  std::string text_;
  std::vector<Step> steps_;
};

}  // namespace random_kernel
