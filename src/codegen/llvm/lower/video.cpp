// The video instructions, scalar and SIMD.

#include <algorithm>
#include <array>

#include "codegen/llvm/lower/families.hpp"
#include "ptx/video_selector.hpp"
#include "support/error.hpp"

namespace nogpu::codegen::lower {
namespace {

ptx::VideoSelector selectorOf(const Emitter& e, std::size_t position) {
  const std::string_view text = e.operand(position).text;
  auto selector = ptx::videoSelector(e.spelling().opcode, position, text);
  if (!selector) internalError(fmt::format("the selector of '{}' was not validated", text));
  return *selector;
}

// The selected parts of a source, as signed integers of `width` bits.
Vals readSelected(Emitter& e, std::size_t position, unsigned width) {
  const ptx::VideoSelector selector = selectorOf(e, position);
  const bool simd = ptx::videoLanes(e.spelling().opcode) > 1;
  const Vals parts = regroup(simd ? Vals{e.source(1), e.source(2)} : Vals{e.source(position)}, selector.bits);
  Vals selected;
  for (const unsigned part : selector.parts) {
    selected.push_back(parts[part].withSign(isSigned(e.operand(position).type)).resize(width).asSigned());
  }
  return selected;
}

Val shift(const Emitter& e, Val a, Val count) {
  count = e.has("clamp") ? min(count, 32) : count & 31;
  // Shifted by 32, a larger number would reach the sign bit, and only its saturation can show.
  return e.is("vshr") ? a >> count : select(count == 32, min(a, 0x7FFFFFFF), a) << count;
}

Val operate(const Emitter& e, Val a, Val b) {
  const std::string_view opcode = e.spelling().opcode;
  if (opcode.starts_with("vadd")) return a + b;
  if (opcode.starts_with("vsub")) return a - b;
  if (opcode.starts_with("vabsdiff")) return abs(a - b);
  if (opcode.starts_with("vmin")) return min(a, b);
  if (opcode.starts_with("vmax")) return max(a, b);
  if (opcode.starts_with("vavrg")) return (a + b + (a + b >= 0).resize(a.width())) >> 1;
  if (opcode.starts_with("vset")) return compareBy(e.spelling(), a, b).resize(a.width()).asSigned();
  return shift(e, a, b);
}

void emitVideo(Emitter& e) {
  const bool simd = ptx::videoLanes(e.spelling().opcode) > 1;
  const unsigned width = simd ? 32 : 64;
  const Vals a = readSelected(e, 1, width);
  const Vals b = readSelected(e, 2, width);
  const ptx::VideoSelector target = selectorOf(e, 0);
  const Val c = e.isPresent(3) ? e.source(3) : e.integer(32, 0);
  const std::string_view second = e.spelling().oneOf({"add", "min", "max"});
  Vals merged = regroup({c}, target.bits);
  Val total = c.resize(width).asSigned();
  for (const unsigned part : target.parts) {
    const std::size_t lane = simd ? part : 0;
    Val value = operate(e, a[lane], b[lane]);
    if (e.has("sat")) value = saturateTo(value, target.bits, isSigned(e.operand(0).type));
    if (second.empty()) merged[part] = value.resize(target.bits);
    if (second == "add") total = total + value;
    if (second == "min") total = min(total, value);
    if (second == "max") total = max(total, value);
  }
  e.result(second.empty() ? join(merged) : total);
}

void emitMultiplyAdd(Emitter& e) {
  const bool negatesProduct = e.operand(1).minus != e.operand(2).minus;
  const bool negatesAddend = e.operand(3).minus;
  const bool signedFactor = isSigned(e.type(1)) || isSigned(e.type(2));
  const bool signedResult = signedFactor || negatesProduct || negatesAddend;
  Val product = readSelected(e, 1, 64)[0] * readSelected(e, 2, 64)[0];
  // Anything larger saturates, and this leaves room for the sign and the addend.
  if (e.has("sat")) product = min(product.withSign(signedFactor), std::int64_t{1} << 62).asSigned();
  if (e.has("sat") && signedFactor) product = max(product, -(std::int64_t{1} << 62));
  const Val addend = e.source(3).withSign(signedResult).resize(64);
  Val sum =
      (negatesProduct ? -product : product) + (negatesAddend ? -addend : addend) + (e.has("po") ? 1 : 0);
  if (e.has("shr7") || e.has("shr15")) sum = sum >> (e.has("shr7") ? 7 : 15);
  e.result(e.has("sat") ? saturateTo(sum, 32, signedResult) : sum);
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"vmad", emitMultiplyAdd},
    {"vadd|vsub|vabsdiff|vmin|vmax|vshl|vshr|vset", emitVideo},
    {"vadd2|vsub2|vavrg2|vabsdiff2|vmin2|vmax2|vset2", emitVideo},
    {"vadd4|vsub4|vavrg4|vabsdiff4|vmin4|vmax4|vset4", emitVideo},
});

}  // namespace

std::span<const Handler> videoHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
