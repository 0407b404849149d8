#include "cli/smi/fields.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <vector>

#include "support/numbers.hpp"
#include "toolchain/arguments.hpp"

namespace nogpu::cli {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;

template <typename T>
FieldValue text(const T& value) {
  return fmt::format("{}", value);
}

FieldValue unknown(const Subject& /*subject*/) { return std::nullopt; }
FieldValue disabled(const Subject& /*subject*/) { return "Disabled"; }
FieldValue name(const Subject& subject) { return text(subject.gpu.profile().name); }
FieldValue uuid(const Subject& subject) { return subject.gpu.uuid(); }
FieldValue busId(const Subject& subject) { return subject.gpu.busId(); }
FieldValue migMode(const Subject& subject) { return subject.gpu.hasMig() ? disabled(subject) : std::nullopt; }
FieldValue maxClock(const Subject& subject) { return text(subject.gpu.profile().clockKilohertz / 1000); }

FieldValue eccMode(const Subject& subject) {
  return subject.gpu.attribute(CU_DEVICE_ATTRIBUTE_ECC_ENABLED) != 0 ? text("Enabled") : std::nullopt;
}

FieldValue timestamp(const Subject& /*subject*/) {
  using std::chrono::system_clock;
  const auto now = system_clock::now();
  const auto milliseconds =
      std::chrono::floor<std::chrono::milliseconds>(now).time_since_epoch().count() % 1000;
  return fmt::format("{:%Y/%m/%d %H:%M:%S}.{:03}", fmt::localtime(system_clock::to_time_t(now)),
                     milliseconds);
}

template <CUdevice_attribute Attribute, int Digits>
FieldValue hexadecimal(const Subject& subject) {
  return fmt::format("0x{:0{}X}", static_cast<unsigned>(subject.gpu.attribute(Attribute)), Digits);
}

std::uint64_t totalMiB(const Subject& subject) { return subject.gpu.profile().memoryBytes / kMiB; }
std::uint64_t usedMiB(const Subject& subject) {
  return std::min(divideRoundingUp(subject.gpu.usedBytes(), kMiB), totalMiB(subject));
}

}  // namespace

std::span<const Field> gpuFields() {
  using S = const Subject&;
  static const std::vector<Field> fields{
      {"timestamp", "", "", timestamp},
      {"driver_version", "", "", [](S) { return text(machine::settings().driver->release); }},
      {"count", "", "", [](S) { return text(machine::settings().gpuCount); }},
      {"index", "", "", [](S s) { return text(s.gpu.index()); }},
      {"name", "gpu_name", "", name},
      {"uuid", "gpu_uuid", "", uuid},
      {"compute_cap", "", "",
       [](S s) { return text(fmt::format("{}.{}", s.gpu.profile().sm / 10, s.gpu.profile().sm % 10)); }},
      {"pci.bus_id", "gpu_bus_id", "", busId},
      {"pci.domain", "", "", hexadecimal<CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 4>},
      {"pci.bus", "", "", hexadecimal<CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 2>},
      {"pci.device", "", "", hexadecimal<CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 2>},
      {"pci.device_id", "", "", hexadecimal<CU_DEVICE_ATTRIBUTE_GPU_PCI_DEVICE_ID, 8>},
      {"pci.sub_device_id", "", "", hexadecimal<CU_DEVICE_ATTRIBUTE_GPU_PCI_SUBSYSTEM_ID, 8>},
      {"memory.total", "", "MiB", [](S s) { return text(totalMiB(s)); }},
      {"memory.reserved", "", "MiB", [](S) { return text(0); }},
      {"memory.used", "", "MiB", [](S s) { return text(usedMiB(s)); }},
      {"memory.free", "", "MiB", [](S s) { return text(totalMiB(s) - usedMiB(s)); }},
      {"compute_mode", "", "", [](S) { return text("Default"); }},
      {"persistence_mode", "", "", disabled},
      {"display_mode", "", "", disabled},
      {"display_active", "", "", disabled},
      {"accounting.mode", "", "", disabled},
      {"ecc.mode.current", "", "", eccMode},
      {"ecc.mode.pending", "", "", eccMode},
      {"mig.mode.current", "", "", migMode},
      {"mig.mode.pending", "", "", migMode},
      {"clocks.max.graphics", "clocks.max.gr", "MHz", maxClock},
      {"clocks.max.sm", "", "MHz", maxClock},
      {"clocks.max.memory", "clocks.max.mem", "MHz",
       [](S s) { return text(s.gpu.profile().memoryClockKilohertz / 1000); }},
      {"clocks.current.graphics", "clocks.gr", "MHz", unknown},
      {"clocks.current.sm", "clocks.sm", "MHz", unknown},
      {"clocks.current.memory", "clocks.mem", "MHz", unknown},
      {"utilization.gpu", "", "%", unknown},
      {"utilization.memory", "", "%", unknown},
      {"utilization.encoder", "", "%", unknown},
      {"utilization.decoder", "", "%", unknown},
      {"temperature.gpu", "", "", unknown},
      {"temperature.memory", "", "", unknown},
      {"fan.speed", "", "%", unknown},
      {"pstate", "", "", unknown},
      {"power.draw", "", "W", unknown},
      {"power.limit", "", "W", unknown},
      {"power.max_limit", "", "W", unknown},
      {"enforced.power.limit", "", "W", unknown},
      {"pcie.link.gen.current", "", "", unknown},
      {"pcie.link.gen.max", "", "", unknown},
      {"pcie.link.width.current", "", "", unknown},
      {"pcie.link.width.max", "", "", unknown},
      {"serial", "gpu_serial", "", unknown},
      {"vbios_version", "", "", unknown},
  };
  return fields;
}

std::span<const Field> processFields() {
  using S = const Subject&;
  static const std::vector<Field> fields{
      {"timestamp", "", "", timestamp},
      {"gpu_name", "", "", name},
      {"gpu_bus_id", "", "", busId},
      {"gpu_serial", "", "", unknown},
      {"gpu_uuid", "", "", uuid},
      {"pid", "", "", [](S s) { return text(s.process.pid); }},
      // Another program chose its name, so that must not break the lines, the columns or the terminal.
      {"process_name", "name", "",
       [](S s) {
         std::string shown = s.process.name;
         std::ranges::replace_if(
             shown, [](unsigned char c) { return std::iscntrl(c) != 0 || c == ','; }, '?');
         return text(shown);
       }},
      {"used_gpu_memory", "used_memory", "MiB",
       [](S s) { return text(divideRoundingUp(s.process.bytes, kMiB)); }},
  };
  return fields;
}

const Field* findField(std::span<const Field> fields, std::string_view name) {
  const auto found = std::ranges::find_if(fields, [&](const Field& field) {
    return field.name == name || std::ranges::count(toolchain::split(field.aliases, ','), name) > 0;
  });
  return found == fields.end() ? nullptr : &*found;
}

}  // namespace nogpu::cli
