// spcompress and spdecompress.

#include <array>

#include "codegen/llvm/lower/families.hpp"
#include "ptx/float_formats.hpp"
#include "ptx/sparse_layout.hpp"

namespace nogpu::codegen::lower {
namespace {

// Each field is an i32.
Vals readFields(Emitter& e, std::size_t operand, unsigned bits) {
  Vals fields;
  for (const Val word : e.readParts(e.operand(operand))) {
    for (unsigned position = 0; position < 32; position += bits)
      fields.push_back((word >> position) & ((1U << bits) - 1));
  }
  return fields;
}

void writeFields(Emitter& e, std::size_t operand, const Vals& fields, unsigned bits) {
  Vals words(e.operand(operand).elements.size(), e.integer(32, 0));
  for (unsigned index = 0; index < fields.size(); ++index) {
    Val& word = words[index * bits / 32];
    word = word | (fields[index] << (index * bits % 32));
  }
  e.writeParts(e.operand(operand), words);
}

// Ranks elements as spcompress's descriptor asks: the higher, the sooner it is kept.
class Preference {
 public:
  Preference(Emitter& e, Val descriptor, unsigned elementBits)
      : byMagnitude_((descriptor & 1) != 0),
        prefersLeast_((descriptor & 2) != 0),
        signBit_(like(descriptor, 0)),
        greatestNumber_(signBit_),
        isTwosComplement_(e.integer(1, 0)) {
    // By the descriptor's number for them.
    static constexpr std::array kBytes{Type::U8, Type::S8, Type::E5m2, Type::E4m3, Type::E3m2, Type::E2m3};
    static constexpr std::array kHalves{Type::F16, Type::Bf16};
    const auto types = elementBits == 8 ? llvm::ArrayRef<Type>(kBytes) : llvm::ArrayRef<Type>(kHalves);
    const Val number = (descriptor >> 2) & 7;
    e.trapIf(number >= types.size(), TrapCause::Trap);
    for (unsigned index = 0; index < types.size(); ++index) adoptIf(number == index, types[index]);
  }

  Val of(Val element) const {
    constexpr int kAboveAll = 1 << 20;
    const Val isNegative = (element & signBit_) != 0;
    const Val rest = element & (signBit_ - 1);
    // Negative floats run the other way, and -0 is below +0.
    const Val value = select(isNegative, select(isTwosComplement_, rest - signBit_, ~rest), rest).asSigned();
    const Val key = select(byMagnitude_, select(isTwosComplement_, abs(value), rest), value);
    return select(rest > greatestNumber_, kAboveAll, select(prefersLeast_, -key, key)).asSigned();
  }

 private:
  void adoptIf(Val chosen, Type type) {
    int signBit = type == Type::U8 ? 0x100 : 0x80;
    int greatest = 0xFF;
    if (!isInteger(type)) {
      const ptx::FloatFormat& format = ptx::floatFormat(type);
      signBit = 1 << format.signPosition();
      greatest = format.largest + (format.hasInfinity ? 1 : 0);
    }
    signBit_ = select(chosen, signBit, signBit_);
    greatestNumber_ = select(chosen, greatest, greatestNumber_);
    if (type == Type::S8) isTwosComplement_ = chosen;
  }

  Val byMagnitude_;
  Val prefersLeast_;
  Val signBit_;
  Val greatestNumber_;  // the magnitudes above it are NaNs
  Val isTwosComplement_;
};

void emitCompress(Emitter& e) {
  const ptx::SparseLayout layout = sparseLayout(e.spelling());
  const Preference preference(e, e.source(3), layout.elementBits);
  const Vals dense = readFields(e, 2, layout.elementBits);
  Vals indexes;
  Vals kept;
  for (unsigned first = 0; first < dense.size(); first += 4) {
    // The low bits hold the index, inverted so that the first of equal elements wins.
    const auto key = [&](unsigned index) { return (preference.of(dense[first + index]) << 2) | (3 - index); };
    const std::array keys{key(0), key(1), key(2), key(3)};
    const Val left = max(keys[0], keys[1]);
    const Val right = max(keys[2], keys[3]);
    const Val best = ~max(left, right) & 3;
    const Val second = ~max(min(left, right), max(min(keys[0], keys[1]), min(keys[2], keys[3]))) & 3;
    for (const Val index : {min(best, second), max(best, second)}) {
      indexes.push_back(index);
      kept.push_back(select(index < 2, select(index == 0, dense[first], dense[first + 1]),
                            select(index == 2, dense[first + 2], dense[first + 3])));
    }
  }
  writeFields(e, 0, indexes, layout.indexBits);
  writeFields(e, 1, kept, layout.elementBits);
}

void emitDecompress(Emitter& e) {
  const ptx::SparseLayout layout = sparseLayout(e.spelling());
  const Vals indexes = readFields(e, 1, layout.indexBits);
  const Vals kept = readFields(e, 2, layout.elementBits);
  Vals dense(layout.groups * layout.dense, e.integer(32, 0));
  for (unsigned source = 0; source < layout.groups * layout.kept; ++source) {
    for (unsigned place = 0; place < layout.dense; ++place) {
      Val& element = dense[(source / layout.kept * layout.dense) + place];
      element = select(indexes[source] == place, kept[source], element);
    }
  }
  writeFields(e, 0, dense, layout.elementBits);
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"spcompress", emitCompress, Guarding::Branch},
    {"spdecompress", emitDecompress},
});

}  // namespace

std::span<const Handler> sparseHandlers() { return kHandlers; }

}  // namespace nogpu::codegen::lower
