#include "device/routines/warp_routines.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <cstring>
#include <random>

namespace nogpu::device {
namespace {

using abi::MatrixElement;
using abi::WarpRoutine;

constexpr std::uint32_t kSharedBytes = 1 << 16;

// tests/ptx checks the results on this processor's best instruction set. The others must give the same bits.
class WarpRoutines : public ::testing::Test {
 protected:
  void SetUp() override {
    if (hostVectorLevel() == VectorLevel::Baseline) GTEST_SKIP() << "this processor has only one level";
    for (std::uint32_t& word : shared_) word = random_();
  }

  abi::WarpWords randomWords(std::uint32_t mask = ~0U) {
    abi::WarpWords words{};
    for (auto& lanes : words) {
      for (std::uint32_t& word : lanes) word = random_() & mask;
    }
    return words;
  }

  template <typename Detail>
  void expectSameOnEveryLevel(WarpRoutine routine, Detail detail, const abi::WarpWords& inputs) {
    const auto run = [&](VectorLevel level) {
      std::pair result(inputs, shared_);
      abi::KernelContext context{};
      context.shared = reinterpret_cast<std::byte*>(result.second.data());
      context.sharedBytes = kSharedBytes;
      runWarpRoutine(level, routine, std::bit_cast<std::uint32_t>(detail), 0, result.first, context);
      return result;
    };
    const auto baseline = run(VectorLevel::Baseline);
    EXPECT_TRUE(baseline.first != inputs || baseline.second != shared_);
    for (const VectorLevel level : {VectorLevel::Avx2, VectorLevel::Avx512}) {
      EXPECT_TRUE(level > hostVectorLevel() || run(level) == baseline)
          << "routine " << static_cast<int>(routine) << ", detail " << std::hex
          << std::bit_cast<std::uint32_t>(detail);
    }
  }

  std::mt19937 random_{1};
  std::vector<std::uint32_t> shared_ = std::vector<std::uint32_t>(kSharedBytes / 4);
};

TEST_F(WarpRoutines, ProductsAreTheSameOnEveryInstructionSet) {
  for (unsigned trial = 0; trial < 512; ++trial) {
    const auto element = static_cast<MatrixElement>(trial % 16);
    const bool ofDoubles = element == MatrixElement::F64;
    const bool ofFloats = element < MatrixElement::S8 && !ofDoubles;
    abi::Product product{.a = element, .b = element, .rowTiles = 2, .depthLog2 = 1};
    product.sparse = !ofDoubles && element < MatrixElement::BitAnd && random_() % 2 == 0;
    product.depthLog2 += product.sparse;
    product.halfSums = ofFloats && random_() % 2 == 0;
    product.saturates = random_() % 2;
    if (ofDoubles) product.selectorOrRounding = random_() % 4;
    if (element == MatrixElement::E2m1 && product.halfSums == 0) product.scales = 2;
    // Doubles may keep the payload of either of two NaNs. Other masks keep most floats finite.
    abi::WarpWords words = randomWords(ofDoubles || trial % 32 < 16 ? 0xBFBFBFBF : ~0U);
    expectSameOnEveryLevel(WarpRoutine::Multiply, product, words);
    if (ofDoubles || product.scales != 0) continue;
    product.bTransposed = element == MatrixElement::F16;
    const unsigned descriptor = product.halfSums != 0 ? 6 : 8;
    words[descriptor].fill(8 << 16);
    words[descriptor + 1].fill(64 | (random_() << 30));
    expectSameOnEveryLevel(WarpRoutine::MultiplyInGroup, product, words);
  }
}

TEST_F(WarpRoutines, TransfersAreTheSameOnEveryInstructionSet) {
  abi::WarpWords words = randomWords();
  expectSameOnEveryLevel(WarpRoutine::Transpose, 0, words);
  for (std::uint32_t& address : words[0]) address = random_() % 1024 * 16;
  for (const abi::RowTransfer transfer :
       {abi::RowTransfer{4, 16, 0}, {4, 16, 1}, {4, 8, 1}, {2, 6, 0}, {2, 4, 1}}) {
    expectSameOnEveryLevel(WarpRoutine::LoadRows, transfer, words);
    if (transfer.elementBits >= 8) expectSameOnEveryLevel(WarpRoutine::StoreRows, transfer, words);
  }
  words[1].fill(0);
  words[2].fill(48);
  for (const auto [bits, tileWords, stored] :
       {std::array{8U, 1U, 0U}, {16, 1, 1}, {32, 1, 0}, {32, 2, 1}, {64, 2, 0}, {64, 4, 1}}) {
    for (const unsigned transposed : {0, 1}) {
      const abi::FragmentTransfer transfer{bits, tileWords, 2, 2, transposed, 1};
      expectSameOnEveryLevel(WarpRoutine::LoadFragment, transfer, words);
      if (stored != 0) expectSameOnEveryLevel(WarpRoutine::StoreFragment, transfer, words);
    }
  }
}

}  // namespace
}  // namespace nogpu::device
