#include <algorithm>
#include <map>
#include <set>

#include "cli/binaries/binary_file.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/table.hpp"
#include "image/cubin.hpp"
#include "image/origins.hpp"
#include "support/demangle.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace nogpu::cli {
namespace {

using image::FatbinEntry;
using Kind = FatbinEntry::Kind;

// Naming kernels means decompressing every image, so a file with more device code gives them only when asked.
constexpr std::uint64_t kMostBytesReadUnasked = 64 << 20;

const char* kindName(Kind kind) {
  constexpr std::array kNames{"ptx", "cubin", "lto", "tile", "native", "other"};
  return kNames.at(static_cast<std::size_t>(kind));
}

struct Place {
  const std::string& part;
  std::size_t fatbin;  // from 1, through the whole file
  const image::Unit& unit;
};

void forEachImage(const InspectOptions& options,
                  const std::function<void(const Place&, const FatbinEntry&, image::EntryReader&)>& visit,
                  const std::function<void(std::string_view)>& beforeFile = {}) {
  const auto wanted = machine::parseTarget(normalized(options.architecture));
  if (!options.architecture.empty() && !wanted)
    fail(CUDA_ERROR_INVALID_VALUE, "'{}' is not an architecture such as sm_90", options.architecture);
  std::size_t fatbin = 0;
  const auto visitUnit = [&](const std::string& part, const image::Unit& unit) {
    image::EntryReader reader;
    ++fatbin;
    for (const FatbinEntry& entry : unit.entries) {
      if (!wanted || entry.target == *wanted) visit({part, fatbin, unit}, entry, reader);
    }
  };
  visitBinary(options.file, {.unit = visitUnit, .file = beforeFile});
}

// It stops early, so that it never maps much of a large file.
bool holdsLittleCode(std::string_view file) {
  struct TooMuch {};
  std::uint64_t bytes = 0;
  try {
    image::takeInventory(file, {[&](const image::Unit& unit) {
                           for (const FatbinEntry& entry : unit.entries) bytes += entry.size;
                           if (bytes > kMostBytesReadUnasked) throw TooMuch{};
                         }});
  } catch (const TooMuch&) {
    return false;
  }
  return true;
}

Json describe(const Place& place, const FatbinEntry& entry) {
  constexpr std::array kCompressions{"none", "lz4", "zstd"};
  const bool hasVersion = entry.kind == Kind::Ptx || entry.kind == Kind::Tile;
  return {{"member", place.part},
          {"fatbin", place.fatbin},
          {"kind", kindName(entry.kind)},
          {"target", entry.target.sm != 0 ? Json(codeName(entry)) : Json()},
          {"version", hasVersion ? Json(versionText(entry.version)) : Json()},
          {"bytes", entry.size},
          {"stored_bytes", entry.isInGroup ? Json() : Json(entry.payload.stored.size())},
          {"compression", kCompressions.at(static_cast<std::size_t>(entry.payload.compression))},
          {"relocatable", place.unit.isRelocatable},
          {"stands_for_cubin", isAdded(entry)},
          {"kernels", nullptr}};
}

std::string textOr(const Json& value) { return value.is_string() ? value.get<std::string>() : "-"; }

Table::Row rowOf(const Json& image) {
  std::vector<std::string> notes;
  if (!textOf(image["member"]).empty()) notes.push_back(image["member"]);
  if (image["relocatable"]) notes.emplace_back("relocatable");
  if (image["stands_for_cubin"]) notes.emplace_back("only stands for a cubin");
  return {{image["fatbin"].dump(), image["kind"], textOr(image["target"]), textOr(image["version"]),
           bytesText(image["bytes"]),
           image["stored_bytes"].is_null() ? "shared" : bytesText(image["stored_bytes"]),
           image["kernels"].is_null() ? "-" : std::to_string(image["kernels"].size()), listOf(notes)}};
}

void printListing(const Json& images) {
  if (images.empty()) return fmt::print("It holds no device code.\n");
  Table listing{{">Fatbin", "Kind", "Target", "Version", ">Size", ">Stored", ">Kernels", "Notes"}};
  std::map<std::array<std::string, 3>, std::pair<std::uint64_t, std::uint64_t>> totals;
  std::set<std::string> kernels;
  bool hasUnread = false;
  for (const Json& image : images) {
    const auto& cells = listing.rows.emplace_back(rowOf(image)).cells;
    auto& [count, bytes] = totals[{cells[1], cells[2], cells[3]}];
    ++count;
    bytes += image["bytes"].get<std::uint64_t>();
    for (const Json& name : image["kernels"]) kernels.insert(name.get<std::string>());
    hasUnread = hasUnread || image["kernels"].is_null();
  }
  printTable(listing);
  if (!kernels.empty()) fmt::print("\nKernels\n");
  for (const std::string& name : kernels) fmt::print("  {}\n", printable(demangle(name)));

  Table summary{{"Kind", "Target", "Version", ">Images", ">Size"}};
  for (const auto& [code, total] : totals)
    summary.rows.push_back(
        {{code[0], code[1], code[2], std::to_string(total.first), bytesText(total.second)}});
  fmt::print("\n");
  printTable(summary);
  if (hasUnread)
    fmt::print("\nThere is much device code, so its kernels were not read. --kernels reads them.\n");
}

// Tile bytecode of a later version is still listed.
Json kernelsIfKnown(const FatbinEntry& entry, std::string_view contents) {
  try {
    return kernelsIn(entry, contents);
  } catch (const Error& error) {
    if (error.code() != CUDA_ERROR_UNSUPPORTED_PTX_VERSION) throw;
    logLineOnce(error.what());
    return Json::array();
  }
}

void listImages(const InspectOptions& options) {
  Json images = Json::array();
  bool readsKernels = false;
  forEachImage(
      options,
      [&](const Place& place, const FatbinEntry& entry, image::EntryReader& reader) {
        images.push_back(describe(place, entry));
        if (readsKernels) images.back()["kernels"] = kernelsIfKnown(entry, reader.contents(entry));
      },
      [&](std::string_view file) { readsKernels = options.kernels || holdsLittleCode(file); });
  if (!options.json) return printListing(images);
  printJson({{"format", "nogpu-inspection"},
             {"version", 1},
             {"file", options.file.string()},
             {"images", std::move(images)}});
}

void extractPtx(const InspectOptions& options) {
  Json extracted = Json::array();
  const auto extract = [&](const Place& place, machine::Target target, std::string_view ptx) {
    // Named by number, because a name from the file could lead out of the folder.
    const std::string name = fmt::format("{}.{}.{}.ptx", options.file.stem().string(), extracted.size() + 1,
                                         image::virtualName(target));
    extracted.push_back(
        {{"member", place.part}, {"fatbin", place.fatbin}, {"target", image::virtualName(target)}});
    if (!options.folder.empty()) {
      writeOutput(options.folder / name, ptx);
      extracted.back()["file"] = (options.folder / name).string();
      if (!options.json) fmt::print("{}\n", (options.folder / name).string());
    } else if (options.json) {
      extracted.back()["ptx"] = ptx;
    } else {
      fmt::print("// {}\n{}\n", printable(name), printable(ptx, "\t\r\n"));
    }
  };
  forEachImage(options, [&](const Place& place, const FatbinEntry& entry, image::EntryReader& reader) {
    if (entry.kind == Kind::Ptx) extract(place, entry.target, reader.contents(entry));
    if (entry.kind != Kind::Cubin || !entry.header.empty()) return;
    const auto source = image::attachedSource(reader.contents(entry)).value_or(image::CubinSource{});
    for (const std::string& ptx : source.ptx) extract(place, entry.target, ptx);
  });
  if (extracted.empty())
    fail(CUDA_ERROR_NOT_FOUND, "{} holds no PTX{}", options.file.string(),
         options.architecture.empty() ? "" : " for " + options.architecture);
  if (options.json) printJson({{"format", "nogpu-ptx"}, {"version", 1}, {"images", std::move(extracted)}});
}

std::string nameOf(int value, std::initializer_list<std::pair<int, const char*>> names, const char* unknown) {
  const auto* found = std::ranges::find(names, value, &std::pair<int, const char*>::first);
  return found != names.end() ? found->second : unknown;
}

// The names are cuobjdump's.
std::array<std::string, 3> columnsOf(const image::CubinSymbol& symbol) {
  return {nameOf(symbol.type,
                 {{STT_NOTYPE, "STT_NOTYPE"},
                  {STT_OBJECT, "STT_OBJECT"},
                  {STT_FUNC, "STT_FUNC"},
                  {STT_FILE, "STT_FILE"},
                  {10, "STT_CUDA_TEXTURE"},
                  {11, "STT_CUDA_SAMPLER"},
                  {12, "STT_CUDA_SURFACE"},
                  {13, "STT_CUDA_OBJECT"}},
                 "STT_?"),
          nameOf(symbol.binding,
                 {{STB_LOCAL, "STB_LOCAL"}, {STB_GLOBAL, "STB_GLOBAL"}, {STB_WEAK, "STB_WEAK"}}, "STB_?"),
          nameOf(symbol.other,
                 {{STV_DEFAULT, "STV_DEFAULT"},
                  {STV_INTERNAL, "STV_INTERNAL"},
                  {STV_HIDDEN, "STV_HIDDEN"},
                  {STV_PROTECTED, "STV_PROTECTED"},
                  {0x10, "STO_ENTRY"},
                  {0x20, "STO_GLOBAL"},
                  {0x40, "STO_SHARED"},
                  {0x60, "STO_LOCAL"},
                  {0x80, "STO_CONSTANT"},
                  {0xA0, "STO_RESERVED_SHARED"}},
                 "STO_?")};
}

void listSymbols(const InspectOptions& options) {
  Json images = Json::array();
  forEachImage(options, [&](const Place& place, const FatbinEntry& entry, image::EntryReader& reader) {
    if (entry.kind != Kind::Cubin) return;
    if (!options.json)
      fmt::print("\nFatbin {}, {}{}\nsymbols:\n", place.fatbin, codeName(entry),
                 place.part.empty() ? "" : ", in " + printable(place.part));
    Json symbols = Json::array();
    const std::vector<image::CubinSymbol> table = image::cubinSymbols(reader.contents(entry));
    for (const image::CubinSymbol& symbol : table) {
      if (&symbol == table.data() || symbol.type == STT_SECTION) continue;  // ELF's first symbol is a blank
      const auto [type, binding, visibility] = columnsOf(symbol);
      if (options.json) {
        symbols.push_back({{"type", type},
                           {"binding", binding},
                           {"visibility", visibility},
                           {"name", symbol.name},
                           {"defined", symbol.isDefined}});
      } else {
        fmt::print("{:<16} {:<10} {:<12} {} {}\n", type, binding, visibility, symbol.isDefined ? ' ' : 'U',
                   printable(symbol.name));
      }
    }
    images.push_back({{"member", place.part},
                      {"fatbin", place.fatbin},
                      {"target", codeName(entry)},
                      {"symbols", std::move(symbols)}});
  });
  if (options.json)
    return printJson({{"format", "nogpu-symbols"}, {"version", 1}, {"images", std::move(images)}});
  if (images.empty()) fmt::print("It holds no cubin, and only cubins have symbols.\n");
}

}  // namespace

void inspect(const InspectOptions& options) {
  if (options.ptx) return extractPtx(options);
  if (options.symbols) return listSymbols(options);
  listImages(options);
}

}  // namespace nogpu::cli
