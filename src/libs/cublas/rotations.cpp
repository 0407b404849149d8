// The routines that construct rotations. All their arguments are scalars.

#include <span>

#include "libs/cublas/handle.hpp"

namespace nogpu::libs::blas {
NOGPU_BLAS_ROUTINE(kRotmg, srotmg, drotmg, srotmg, drotmg);  // NOLINT(readability-identifier-naming)
}

namespace nogpu::libs::api {
using namespace blas;
namespace {

struct ScalarArgument {
  const void* pointer;
  Index bytes;
};

// Runs at once on scalars of the host, and in stream order on those of the device.
void withScalars(Handle handle, const std::vector<ScalarArgument>& arguments,
                 const std::function<void(std::span<void* const>)>& work) {
  const Session& context = session(handle);
  for (const ScalarArgument& argument : arguments)
    require(argument.pointer != nullptr, "a scalar's pointer is null");
  const auto run = [=](const Memory* memory) {
    std::vector<void*> reached;
    reached.reserve(arguments.size());
    for (const auto& [pointer, bytes] : arguments) {
      reached.push_back(memory != nullptr ? memory->reach(pointer, 1, bytes, "a scalar")
                                          : const_cast<void*>(pointer));
    }
    work(reached);
  };
  if (!context.scalarsOnDevice) return run(nullptr);
  launch(context.stream, 1, [run](const Memory& memory, Index) { run(&memory); });
}

struct Rotation {
  Number r, z, c, s;
};

Rotation realRotation(double a, double b) {
  if (b == 0) return {a, 0, 1, 0};
  const bool aLeads = std::abs(a) > std::abs(b);
  const double r = std::copysign(std::hypot(a, b), aLeads ? a : b);
  return {r, aLeads ? b / r : (a != 0 ? r / a : 1), a / r, b / r};
}

Rotation complexRotation(Number a, Number b) {
  if (a == 0.0) return {b, b, 0, 1};
  const double length = std::hypot(std::abs(a), std::abs(b));
  const Number phase = a / std::abs(a);
  return {phase * length, b, std::abs(a) / length, phase * std::conj(b) / length};
}

}  // namespace

void rotg(Type type, Handle handle, void* a, void* b, void* c, void* s) {
  const Index size = sizeOf(type);
  withScalars(handle, {{a, size}, {b, size}, {c, sizeOf(realOf(type))}, {s, size}},
              [type](std::span<void* const> at) {
                const Number x = load(type, at[0]);
                const Number y = load(type, at[1]);
                const Rotation rotation =
                    isComplex(type) ? complexRotation(x, y) : realRotation(x.real(), y.real());
                store(type, at[0], rotation.r);
                store(type, at[1], rotation.z);
                store(realOf(type), at[2], rotation.c);
                store(type, at[3], rotation.s);
              });
}

void rotmg(Type type, Handle handle, void* d1, void* d2, void* x1, const void* y1, void* param) {
  const Index size = sizeOf(type);
  withScalars(handle, {{d1, size}, {d2, size}, {x1, size}, {y1, size}, {param, 5 * size}},
              [type](std::span<void* const> at) { call(kRotmg, type, at[0], at[1], at[2], at[3], at[4]); });
}

}  // namespace nogpu::libs::api
