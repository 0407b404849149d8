#include "tile/types.hpp"

#include <fmt/core.h>

#include <array>

namespace nogpu::tile {
namespace {

// In the order of Scalar.
constexpr auto kScalars = std::to_array<ScalarInfo>({
    {Scalar::I1, "i1", 0, 1, 1, 80},
    {Scalar::I4, "i4", 22, 4, 3, 80},
    {Scalar::I8, "i8", 1, 8, 1, 80},
    {Scalar::I16, "i16", 2, 16, 1, 80},
    {Scalar::I32, "i32", 3, 32, 1, 80},
    {Scalar::I64, "i64", 4, 64, 1, 80},
    {Scalar::F16, "f16", 5, 16, 1, 80},
    {Scalar::Bf16, "bf16", 6, 16, 1, 80},
    {Scalar::F32, "f32", 7, 32, 1, 80},
    {Scalar::F64, "f64", 9, 64, 1, 80},
    {Scalar::Tf32, "tf32", 8, 32, 1, 80},
    {Scalar::E4m3, "f8E4M3FN", 10, 8, 1, 89},
    {Scalar::E5m2, "f8E5M2", 11, 8, 1, 89},
    {Scalar::E8m0, "f8E8M0FNU", 18, 8, 2, 100},
    {Scalar::E2m1, "f4E2M1FN", 19, 4, 3, 100},
    {Scalar::E5m3, "f8E5M3FNU", 130, 8, 4, 107},
});

}  // namespace

std::span<const ScalarInfo> scalars() { return kScalars; }

const ScalarInfo& info(Scalar scalar) { return kScalars[static_cast<std::size_t>(scalar)]; }

std::uint64_t countOf(std::span<const std::int64_t> shape) {
  std::uint64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

std::string describe(const Type& type) {
  static constexpr std::array kKinds{
      "element", "token", "tile", "tensor_view", "partition_view", "strided_view", "gather_scatter_view",
      "function"};
  static constexpr std::array kPointerKinds{"", ", unicast", ", multicast"};
  const char* kind = kKinds.at(static_cast<std::size_t>(type.kind));
  if (type.kind == Type::Kind::Token || type.kind == Type::Kind::Function) return kind;
  std::string shape;
  for (const std::int64_t extent : type.kind == Type::Kind::TensorView ? type.extents : type.shape)
    shape += extent == kDynamic ? "?x" : fmt::format("{}x", extent);
  const std::string element = fmt::format("{}{}", info(type.element.scalar).name,
                                          kPointerKinds.at(static_cast<std::size_t>(type.element.kind)));
  return fmt::format("{}<{}{}>", kind, shape, type.element.isPointer ? "ptr<" + element + ">" : element);
}

}  // namespace nogpu::tile
