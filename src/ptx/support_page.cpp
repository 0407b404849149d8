#include "ptx/support_page.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "ptx/forms.hpp"

namespace nogpu::ptx {
namespace {

constexpr std::string_view kIntroduction = R"(# PTX support

<!-- Generated from src/ptx/forms. To update it, run build/tests/ptx/ptx_text_tests with NOGPU_UPDATE_DOCS=1. -->

nogpu reads PTX up to ISA 9.5. [numerics.md](numerics.md) says what the arithmetic gives.

| The module has | Result |
|---|---|
| Malformed PTX, or an instruction that its `.target` or `.version` lacks | Loading fails with error 218, the line and the reason |
| A `.version` newer than the driver's | Loading fails with error 222 |
| An instruction or register marked refused below | It loads. A kernel that can reach it fails to launch with error 801, which names it; other kernels run |

Only `.address_size 64` is supported. A `.param` array of no size, and `st.param` through a register, are refused.

)";

constexpr std::string_view kRefusedOperands = R"(
Supported forms also give error 801 with these operands:

| Instructions | Operand | Why |
|---|---|---|
| `tex`, `tld4` | A depth to compare with | No CUDA call makes a depth texture or sets its comparison |
| `tex.grad` | Integer coordinates | The ISA does not say how they combine with gradients |
| Texture and surface instructions | A `.texref` or `.surfref` variable | CUDA 12 removed the runtime's references. Use objects |
| Tensor copies | A map of an interleaved tensor | Neither the ISA nor `cuda.h` says which dimension counts the slices of channels, or in what unit |
| Tensor copies with `.im2col::w::128` | A halo | The ISA's text does not say where it lands. No plain target has the mode |
| `tensormap.replace` | The 96-byte swizzle | Not built. Only sm_103a has it |
)";

constexpr std::string_view kNotation = R"(
## Forms

`a|b` is one of the words, `[a|b]` at most one, and `n<8:32:8>` is n8 to n32 in steps of 8. `$name` is a group,
listed below its table or at the end. `word@90/78` needs sm_90 and ISA 7.8. An `f` target stands for the `a` and
`f` targets of its family, from that one on.
)";

// In a table, even a code span must escape its bars.
std::string code(std::string_view text) {
  return text.empty() ? "" : fmt::format("`{}`", fmt::join(split(text, '|'), "\\|"));
}

std::string describe(const Needs& needs) {
  std::vector<std::string> parts;
  if (!needs.only.empty()) {
    parts.push_back(fmt::format("sm_{}", fmt::join(split(needs.only, ' '), ", sm_")));
  } else if (needs.sm != 0) {
    parts.push_back(fmt::format("sm_{}", needs.sm));
  }
  if (needs.isa != 0) parts.push_back(fmt::format("ISA {}.{}", needs.isa / 10, needs.isa % 10));
  if (needs.retiredIn != 0)
    parts.push_back(fmt::format("ISA before {}.{}", needs.retiredIn / 10, needs.retiredIn % 10));
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string instructionTable() {
  struct Status {
    std::set<std::string_view> families;
    std::vector<std::string_view> refusals;
  };
  std::map<std::string_view, Status> byOpcode;
  for (const Family* family : families()) {
    for (const Form& form : family->forms) {
      for (const std::string_view opcode : split(form.opcodes, '|'))
        byOpcode[opcode].families.insert(family->title);
    }
  }
  for (const RefusedForm& form : refusedForms()) {
    for (const std::string_view opcode : split(form.opcodes, '|')) {
      byOpcode[opcode].refusals.push_back(form.feature);
    }
  }
  std::string text =
      "## Instructions\n\n| Instruction | Status | Forms under | Refused |\n|---|---|---|---|\n";
  for (const auto& [opcode, status] : byOpcode) {
    const char* verdict = status.refusals.empty() ? "supported" : "partly supported";
    text += fmt::format("| `{}` | {} | {} | {} |\n", opcode, status.families.empty() ? "refused" : verdict,
                        fmt::join(status.families, "; "), fmt::join(status.refusals, "; "));
  }
  return text;
}

std::string refusalTable() {
  std::string text =
      "\n## Refused forms\n\n| Instructions | With | Feature | Needs | Why |\n|---|---|---|---|---|\n";
  for (const RefusedForm& form : refusedForms()) {
    text += fmt::format("| {} | {} | {} | {} | {} |\n", code(form.opcodes), code(form.marker), form.feature,
                        describe(form.needs), form.reason);
  }
  return text + std::string(kRefusedOperands);
}

std::string registerTable() {
  std::string text = "\n## Special registers\n\nAll are supported.\n\n| Register | Needs |\n|---|---|\n";
  for (const SpecialRegister& special : specialRegisters()) {
    text += fmt::format("| `{}` | {} |\n", special.name.substr(0, special.name.find('.')),
                        describe(special.needs));
  }
  return text;
}

std::string groupTable(std::span<const ModifierGroup> groups) {
  std::string text = groups.empty() ? "" : "\n| Group | Words |\n|---|---|\n";
  for (const ModifierGroup& group : groups)
    text += fmt::format("| `${}` | {} |\n", group.name, code(group.alternatives));
  return text;
}

std::string formTable(const Family& family) {
  std::string text = fmt::format(
      "\n### {}\n\n| Instructions | Modifiers and types | Needs |\n|---|---|---|\n", family.title);
  for (const Form& form : family.forms) {
    text += fmt::format("| {} | {} | {} |\n", code(form.opcodes), code(form.modifiers), describe(form.needs));
  }
  return text + groupTable(family.groups);
}

}  // namespace

std::string supportPage() {
  std::string text = fmt::format("{}{}{}{}{}", kIntroduction, instructionTable(), refusalTable(),
                                 registerTable(), kNotation);
  for (const Family* family : families()) text += formTable(*family);
  return text + "\n### Common groups\n" + groupTable(commonGroups());
}

}  // namespace nogpu::ptx
