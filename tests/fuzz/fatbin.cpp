// Fatbins, cubins, host objects and archives, as the driver, the linker, `inspect` and `prune` read them.

#include "image/cubin.hpp"
#include "image/inventory.hpp"
#include "image/link_inputs.hpp"
#include "image/origins.hpp"
#include "image/rewrite.hpp"
#include "target.hpp"

using namespace nogpu;
using namespace nogpu::image;

namespace {

void readEntries(const Unit& unit) {
  EntryReader reader;
  for (const FatbinEntry& entry : unit.entries) {
    codeName(entry);
    isAdded(entry);
    const std::string_view contents = reader.contents(entry);
    for (const std::string& kernel : kernelsOf(entry.kind, contents)) {
      if (entry.kind == FatbinEntry::Kind::Cubin) cubinResources(contents, kernel);
    }
  }
}

std::string storeAgain(const Unit& unit) {
  std::string entries;
  for (const FatbinEntry& entry : unit.entries) entries += storeEntry(entry, entry.identifier);
  return joinEntries(entries);
}

}  // namespace

void fuzz(std::string_view bytes) {
  const machine::GpuProfile& hopper = machine::gpuProfiles()[3];
  accepts([&] { select(bytes.data(), bytes.size(), hopper, machine::driverProfiles().back()); });
  accepts([&] { readLinkInput(bytes, {.sm = hopper.sm}, bytes.size() % 2 == 0); });
  accepts([&] { takeInventory(bytes, {.unit = readEntries}); });
  accepts([&] { rewriteFatbins(bytes, storeAgain); });
  accepts([&] { detachSource(bytes); });
}
