#include "ptx/matrix.hpp"

#include <algorithm>
#include <charconv>

namespace nogpu::ptx {
namespace {

struct Shape {
  unsigned m = 0;
  unsigned n = 0;
  unsigned k = 0;
};

Shape shapeOf(const Spelling& spelling) {
  const std::string_view word = *std::ranges::find_if(spelling.modifiers, [](std::string_view text) {
    return text.size() > 4 && text[0] == 'm' && text[1] <= '9';
  });
  Shape shape;
  const char* letter = word.data();
  for (unsigned* extent : {&shape.m, &shape.n, &shape.k}) {
    letter = std::from_chars(letter + 1, word.data() + word.size(), *extent).ptr;
  }
  return shape;
}

Fragment fragmentOf(const Spelling& spelling, Type type, unsigned rows, unsigned columns) {
  const bool padded = !spelling.oneOf({"kind::f8f6f4", "kind::mxf8f6f4"}).empty();
  const unsigned bits = std::max(bitsOf(type), padded ? 8U : 1U);
  return {type, rows, columns, bits, rows * columns * bits / 32 / std::max(bits, 32U)};
}

Fragment factorOf(const Spelling& spelling, Type type, unsigned rows, unsigned columns) {
  Fragment fragment = fragmentOf(spelling, type, rows, columns);
  // The size that they had on sm_70, whatever the shape.
  if (spelling.opcode == "wmma" && type == Type::F16) fragment.registers = 8;
  return fragment;
}

}  // namespace

MatrixProduct productOf(const Spelling& spelling) {
  auto [m, n, k] = shapeOf(spelling);
  const auto& types = spelling.types;
  const bool halvesImplied = types[2] == Type::None;
  const Type a = halvesImplied ? Type::F16 : types[1];
  const Type b = halvesImplied ? Type::F16 : types[2];
  Type c = halvesImplied ? types[1] : types[3];
  if (spelling.opcode == "wgmma") {
    m /= 4;
    c = types[0];
  }
  MatrixProduct product;
  product.sparse = !spelling.oneOf({"sp", "sp::ordered_metadata"}).empty();
  product.quadPairs = k == 4 && a == Type::F16;
  const unsigned products = product.quadPairs ? 4 : 1;
  product.d = fragmentOf(spelling, types[0], products * m, n);
  product.a = factorOf(spelling, a, products * m, product.sparse ? k / 2 : k);
  product.b = factorOf(spelling, b, k, products * n);
  product.c = fragmentOf(spelling, c, products * m, n);
  const auto layout = std::ranges::find_if(
      spelling.modifiers, [](std::string_view word) { return word == "row" || word == "col"; });
  if (layout != spelling.modifiers.end()) {
    product.aIsRowMajor = *layout == "row";
    product.bIsRowMajor = std::find(layout + 1, spelling.modifiers.end(), "row") != spelling.modifiers.end();
  }
  return product;
}

Fragment transferredFragment(const Spelling& spelling) {
  const auto [m, n, k] = shapeOf(spelling);
  if (spelling.has("a")) return factorOf(spelling, spelling.types[0], m, k);
  if (spelling.has("b")) return factorOf(spelling, spelling.types[0], k, n);
  return fragmentOf(spelling, spelling.types[0], m, n);
}

}  // namespace nogpu::ptx
