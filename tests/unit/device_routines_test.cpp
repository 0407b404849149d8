// printf's formatting and the heap's bookkeeping, at their edges.

#include <gtest/gtest.h>

#include <cstring>
#include <map>
#include <random>

#include "device/routines/device_heap.hpp"
#include "device/routines/routines.hpp"
#include "support/error.hpp"

namespace nogpu::device {
namespace {

// Device addresses are offsets into one buffer, of which only the part filled so far can be reached.
class Memory : public DeviceView {
 public:
  std::uint64_t add(const void* data, std::size_t size) {
    bytes_.resize(alignUp(bytes_.size(), 8) + size);
    std::memcpy(&bytes_[bytes_.size() - size], data, size);
    return bytes_.size() - size;
  }
  std::uint64_t add(const std::string& text) { return add(text.c_str(), text.size() + 1); }

  std::byte* translate(std::uint64_t address, std::uint64_t size) const override {
    return address < bytes_.size() && size <= bytes_.size() - address ? &bytes_[address] : nullptr;
  }
  std::uint64_t unifiedBase() const override { return 0; }
  std::byte* window() const override { return bytes_.data(); }
  bool hasRegisteredHostMemory() const override { return false; }
  bool sharesMemory() const override { return false; }
  std::string describe(std::uint64_t /*address*/) const override { return "nowhere"; }
  std::uint64_t allocateInternal(std::uint64_t /*size*/) override { return 1 << 20; }
  void freeInternal(std::uint64_t /*address*/) override {}

 private:
  mutable std::vector<std::byte> bytes_{8};
};

class DeviceRoutines : public ::testing::Test {
 protected:
  void print(const std::string& format, const std::vector<std::uint32_t>& words) {
    const std::uint64_t text = memory.add(format);
    routines.run(abi::Routine::Printf, {text, memory.add(words.data(), 4 * words.size())}, {});
  }

  std::string flushed() {
    ::testing::internal::CaptureStdout();
    routines.flushOutput();
    return ::testing::internal::GetCapturedStdout();
  }

  template <typename Work>
  static CUresult codeOf(const Work& work) {
    try {
      work();
      return CUDA_SUCCESS;
    } catch (const Error& error) {
      return error.code();
    }
  }

  Memory memory;
  Routines routines{memory};
};

TEST_F(DeviceRoutines, PrintfAlignsItsArgumentsAndTakesWidthsFromThem) {
  const auto text = static_cast<std::uint32_t>(memory.add("abcdef"));
  print("%hhd|%lld|%*d|%.*s|%s|%zu", {0x1FF, 0xBAD, 5, 1, 4, 42, 2, 0xBAD, text, 0, 0, 0, 7, 0});
  EXPECT_EQ(flushed(), "-1|4294967301|  42|ab|(null)|7");
}

TEST_F(DeviceRoutines, PrintfLeavesWhatItCannotConvertAsText) {
  print("%n %q %d 100%", {3});
  EXPECT_EQ(flushed(), "%n %q 3 100%");
}

TEST_F(DeviceRoutines, PrintfFaultsOnAMissingArgumentOrAWildString) {
  EXPECT_EQ(codeOf([&] { print("%d %d", {1}); }), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(codeOf([&] { print("%s", {0x7000000, 0}); }), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(DeviceRoutines, AFullPrintfBufferLosesTheOldestCalls) {
  routines.setPrintfBytes(8);
  for (std::uint32_t call = 0; call < 5; ++call) print("<%d>\n", {call});
  EXPECT_EQ(flushed(), "<3>\n<4>\n");
  EXPECT_EQ(codeOf([&] { routines.setPrintfBytes(100); }), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(DeviceRoutines, FreeingTwiceFaults) {
  const std::uint64_t address = routines.run(abi::Routine::Malloc, {100}, {});
  for (const CUresult expected : {CUDA_SUCCESS, CUDA_ERROR_ILLEGAL_ADDRESS}) {
    EXPECT_EQ(codeOf([&] { routines.run(abi::Routine::Free, {address}, {}); }), expected);
  }
  EXPECT_EQ(codeOf([&] { routines.run(abi::Routine::Free, {0}, {}); }), CUDA_SUCCESS);
}

TEST(DeviceHeap, NeverOverlapsAndEndsWhole) {
  constexpr std::uint64_t kBase = 4096;
  constexpr std::uint64_t kSize = 1 << 16;
  DeviceHeap heap(kBase, kSize);
  std::mt19937 random(1);
  std::map<std::uint64_t, std::uint64_t> ends;
  for (int step = 0; step < 20000; ++step) {
    const std::uint64_t size = 1 + (random() % 2000);
    const std::uint64_t alignment = 1 << (random() % 9);
    const std::uint64_t address = heap.allocate(size, alignment);
    if (address == 0) {
      const auto victim = std::next(ends.begin(), random() % ends.size());
      ASSERT_TRUE(heap.release(victim->first));
      ends.erase(victim);
      continue;
    }
    const auto next = ends.lower_bound(address);
    ASSERT_EQ(address % std::max<std::uint64_t>(alignment, 16), 0U);
    ASSERT_LE(address + size, next == ends.end() ? kBase + kSize : next->first);
    ASSERT_GE(address, next == ends.begin() ? kBase : std::prev(next)->second);
    ends[address] = address + size;
  }
  for (const auto& [address, end] : ends) ASSERT_TRUE(heap.release(address));
  EXPECT_EQ(heap.allocate(kSize, 1), kBase);
}

}  // namespace
}  // namespace nogpu::device
