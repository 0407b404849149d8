#include <algorithm>
#include <array>

#include "tile/tables.hpp"
#include "tile/verify.hpp"

namespace nogpu::tile {
namespace {

constexpr unsigned kDeepestRegion = 200;

class BodyReader {
 public:
  BodyReader(Cursor body, const Tables& tables, Kernel& kernel, std::uint64_t debugIndex)
      : in_(body), tables_(tables), kernel_(kernel), debugIndex_(debugIndex) {}

  void read(const Type& signature) {
    for (const Type& parameter : signature.parameters) kernel_.body.arguments.push_back(newValue(parameter));
    visible_ = kernel_.body.arguments;
    while (!in_.atEnd()) kernel_.body.operations.push_back(readOperation());
  }

 private:
  using FieldReader = void (*)(BodyReader&, Operation&);

  ValueId newValue(const Type& type) {
    if (type.kind == Type::Kind::Element || type.kind == Type::Kind::Function)
      in_.reject("a value cannot have the type {}", describe(type));
    kernel_.types.push_back(&type);
    return kernel_.types.size() - 1;
  }

  ValueId newValue() { return newValue(tables_.readType(in_)); }
  ValueId value() { return in_.pick(visible_, "value"); }
  bool truth() { return in_.choice(true, "truth value"); }

  // Program order satisfies every token, so tokens are checked and dropped.
  void token() {
    if (kernel_.types[value()]->kind != Type::Kind::Token) in_.reject("a token was expected");
  }

  template <typename Read>
  void repeat(const Read& read) {
    for (std::size_t left = in_.count(); left > 0; --left) read();
  }

  Region region() {
    Region result;
    const std::uint64_t blocks = in_.varint();
    if (blocks > 1) in_.reject("a region has {} blocks", blocks);
    if (blocks == 0) return result;
    if (++depth_ > kDeepestRegion) in_.reject("regions are nested more than {} deep", kDeepestRegion);
    const std::size_t outside = visible_.size();
    repeat([&] { visible_.push_back(result.arguments.emplace_back(newValue())); });
    repeat([&] { result.operations.push_back(readOperation()); });
    visible_.resize(outside);
    --depth_;
    return result;
  }

  static FieldReader readerOf(std::string_view field) {
    using R = BodyReader;
    using O = Operation;
    static constexpr auto kReaders = std::to_array<std::pair<std::string_view, FieldReader>>({
        {"type", [](R& r, O& o) { o.results.push_back(r.newValue()); }},
        {"value", [](R& r, O& o) { o.operands.push_back(r.value()); }},
        {"flags", [](R& r, O& o) { o.flags = r.in_.varint(); }},
        {"types", [](R& r, O& o) { r.repeat([&] { o.results.push_back(r.newValue()); }); }},
        {"values", [](R& r, O& o) { r.repeat([&] { o.operands.push_back(r.value()); }); }},
        {"indices", [](R& r, O& o) { r.repeat([&] { o.indices.push_back(r.value()); }); }},
        {"view", [](R& r, O& o) { o.view = r.value(); }},
        {"mask", [](R& r, O& o) { o.mask = r.value(); }},
        {"padding", [](R& r, O& o) { o.padding = r.value(); }},
        {"token", [](R& r, O&) { r.token(); }},
        {"tokens", [](R& r, O&) { r.repeat([&] { r.token(); }); }},
        {"regions", [](R& r, O& o) { r.repeat([&] { o.regions.push_back(r.region()); }); }},
        {"rounding", [](R& r, O& o) { o.rounding = r.in_.choice(Rounding::NearestAway, "rounding mode"); }},
        {"overflow", [](R& r, O&) { r.in_.choice(3, "overflow promise"); }},
        {"signed", [](R& r, O& o) { o.isSigned = r.truth(); }},
        {"signed2", [](R& r, O& o) { o.secondIsSigned = r.truth(); }},
        {"ordered", [](R& r, O& o) { o.ordered = r.truth(); }},
        {"reverse", [](R& r, O& o) { o.reverse = r.truth(); }},
        {"predicate",
         [](R& r, O& o) { o.predicate = r.in_.choice(Predicate::GreaterOrEqual, "comparison"); }},
        {"order", [](R& r, O& o) { o.order = r.in_.choice(MemoryOrder::AcquireRelease, "memory order"); }},
        {"scope", [](R& r, O& o) { o.scope = r.in_.choice(Scope::System, "memory scope"); }},
        {"mode", [](R& r, O& o) { o.mode = r.in_.choice(AtomicMode::Exchange, "atomic operation"); }},
        {"reduction", [](R& r, O& o) { o.reduction = r.in_.choice(MultimemReduction::UMax, "reduction"); }},
        {"number", [](R& r, O& o) { o.numbers.push_back(r.in_.varint()); }},
        {"permutation", [](R& r, O& o) { o.numbers = r.in_.list(4); }},
        {"inbounds", [](R& r, O& o) { o.inbounds = r.in_.list(1); }},
        {"text", [](R& r, O& o) { o.text = r.tables_.readString(r.in_); }},
        {"constant", [](R& r, O& o) { o.text = r.tables_.readConstant(r.in_); }},
        {"hints", [](R& r, O&) { r.tables_.skipDictionary(r.in_); }},
        {"attribute", [](R& r, O&) { r.tables_.readAttribute(r.in_); }},
        {"attributes",
         [](R& r, O& o) { r.repeat([&] { o.attributes.push_back(r.tables_.readAttribute(r.in_)); }); }},
    });
    const auto* found = std::ranges::find(kReaders, field, [](const auto& row) { return row.first; });
    if (found == kReaders.end()) internalError(fmt::format("Tile IR has no field '{}'", field));
    return found->second;
  }

  void readField(std::string_view field, Operation& operation) {
    const std::size_t mark = field.find_first_of("@?");
    if (mark != std::string_view::npos) {
      const int number = field.back() - '0';
      if (field[mark] == '@' ? tables_.minorVersion < number : !operation.hasFlag(number)) return;
    }
    readerOf(field.substr(0, mark))(*this, operation);
  }

  Operation readOperation() {
    Operation operation{.offset = in_.offset(), .location = tables_.debug.locate(debugIndex_, ++position_)};
    const std::uint64_t code = in_.varint();
    const auto info = std::ranges::find(operations(), code, &OperationInfo::code);
    if (info == operations().end())
      rejectAt(operation.offset, fmt::format("{:#x} is not a known operation", code));
    if (info->since > tables_.minorVersion)
      rejectAt(operation.offset, fmt::format("{} needs version 13.{}", info->name, info->since));
    operation.info = &*info;
    for (std::string_view fields = info->fields; !fields.empty();) {
      const std::string_view field = fields.substr(0, fields.find(' '));
      readField(field, operation);
      fields.remove_prefix(std::min(fields.size(), field.size() + 1));
    }
    visible_.insert(visible_.end(), operation.results.begin(), operation.results.end());
    kernel_.callsLibrary = kernel_.callsLibrary || info->opcode == Opcode::Call;
    return operation;
  }

  Cursor in_;
  const Tables& tables_;
  Kernel& kernel_;
  std::uint64_t debugIndex_;
  std::size_t position_ = 0;
  unsigned depth_ = 0;
  std::vector<ValueId> visible_;  // by the bytecode's numbers
};

}  // namespace

Kernel readKernel(Cursor& section, const Tables& tables, const Module& module) {
  constexpr std::uint64_t kEntryFlag = 2;
  constexpr std::uint64_t kHintsFlag = 4;
  const std::size_t offset = section.offset();
  Kernel kernel{.name = tables.readString(section), .offset = offset};
  const Type& signature = tables.readType(section);
  const std::uint64_t flags = section.fixed(1);
  if ((flags & kEntryFlag) == 0 || signature.kind != Type::Kind::Function)
    rejectAt(offset,
             fmt::format("'{}' is not a kernel, and only a tile library may hold others", kernel.name));
  const std::uint64_t debugIndex = section.varint();
  if (tables.minorVersion >= 5 || (flags & kHintsFlag) != 0) tables.readAttribute(section);
  if (tables.minorVersion >= 5) tables.readAttribute(section);  // of the arguments
  BodyReader(section.take(section.varint()), tables, kernel, debugIndex).read(signature);
  verify(kernel, module);
  return kernel;
}

}  // namespace nogpu::tile
