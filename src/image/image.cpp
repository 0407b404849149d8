#include "image/image.hpp"

#include "image/bytes.hpp"
#include "image/choice.hpp"
#include "image/elf_file.hpp"
#include "image/fatbin.hpp"
#include "image/tile_bytecode.hpp"

namespace nogpu::image {
namespace {

constexpr std::uint32_t kWrapperMagic = 0x466243B1;
constexpr std::uint32_t kLinkedWrapperVersion = 2;

struct Wrapper {
  std::uint32_t magic;
  std::uint32_t version;
  const void* fatbin;
  const void* const* parts;  // of a linked image; ends with a null pointer
};

// A linked image as copyImage() stores it: this header, then the linked fatbin and those of its parts.
struct Bundle {
  std::uint32_t magic;
  std::uint32_t padding;
  std::uint64_t size;
};
constexpr std::uint32_t kBundleMagic = 0xB0D1E5FF;

bool isWrapper(std::string_view bytes) { return bytes.starts_with(bytesOf(kWrapperMagic)); }
bool isBundle(std::string_view bytes) { return bytes.starts_with(bytesOf(kBundleMagic)); }

std::string_view measure(const void* image) {
  // No magic number holds a zero byte, so this shows the kind without passing the end of a short text.
  const std::string_view text = readableText(image);
  if (isFatbin(text)) return measureFatbin(image);
  if (ElfFile::isElf(text)) return ElfFile::measure(image);
  if (isTileBytecode(text)) return measureTileBytecode(image);
  if (isWrapper(text)) return readableBytes(image, sizeof(Wrapper));
  if (isBundle(text))
    return readableBytes(image, readAt<Bundle>(readableBytes(image, sizeof(Bundle)), 0).size);
  return text;
}

// An image with a size has come from a file, whose pointers lead nowhere.
std::string_view bytesAt(const void* image, std::optional<std::size_t> size) {
  if (!size) return measure(image);
  const std::string_view bytes(static_cast<const char*>(image), *size);
  if (isWrapper(bytes)) failDamaged("it holds a fatbin's wrapper, and not the fatbin");
  return bytes;
}

// The wrapper's own fatbin comes first.
std::vector<std::string_view> fatbinsOf(const Wrapper& wrapper) {
  std::vector<std::string_view> fatbins{measureFatbin(wrapper.fatbin)};
  if (wrapper.version != kLinkedWrapperVersion) return fatbins;
  for (const void* const* part = wrapper.parts; part != nullptr; ++part) {
    const auto* fatbin = readAt<const void*>(readableBytes(static_cast<const void*>(part), sizeof(void*)), 0);
    if (fatbin == nullptr) break;
    fatbins.push_back(measureFatbin(fatbin));
  }
  return fatbins;
}

std::vector<std::string_view> fatbinsOf(std::string_view bundle) {
  std::vector<std::string_view> fatbins;
  std::string_view rest = slice(bundle, sizeof(Bundle), readAt<Bundle>(bundle, 0).size - sizeof(Bundle));
  do {
    fatbins.push_back(firstFatbin(rest));
    rest.remove_prefix(fatbins.back().size());
  } while (!rest.empty());
  return fatbins;
}

Selection chooseFromLinked(const std::vector<std::string_view>& fatbins, Machine machine) {
  return chooseFromLinked(fatbins.front(), {fatbins.begin() + 1, fatbins.end()}, machine);
}

}  // namespace

Selection select(const void* image, std::optional<std::size_t> size, const machine::GpuProfile& gpu,
                 const machine::DriverProfile& driver) {
  const Machine machine{gpu, driver};
  const std::string_view bytes = bytesAt(image, size);
  if (isFatbin(bytes)) return chooseFromFatbin(bytes, machine);
  if (ElfFile::isElf(bytes)) return chooseFromCubin(bytes, machine);
  if (isTileBytecode(bytes)) return chooseFromTile(bytes, machine);
  if (isBundle(bytes)) return chooseFromLinked(fatbinsOf(bytes), machine);
  if (isWrapper(bytes)) {
    const auto wrapper = readAt<Wrapper>(bytes, 0);
    const auto fatbins = fatbinsOf(wrapper);
    return wrapper.version == kLinkedWrapperVersion ? chooseFromLinked(fatbins, machine)
                                                    : chooseFromFatbin(fatbins.front(), machine);
  }
  if (!looksLikeText(bytes)) failDamaged("it is not PTX text, Tile bytecode, a fatbin or a cubin");
  return chooseFromPtx(beforeNull(bytes), machine);
}

std::string_view imageBytes(const void* image, std::optional<std::size_t> size) {
  const std::string_view bytes = bytesAt(image, size);
  if (isBundle(bytes)) return fatbinsOf(bytes).front();
  return isWrapper(bytes) ? measureFatbin(readAt<Wrapper>(bytes, 0).fatbin) : bytes;
}

std::string copyImage(const void* image) {
  const std::string_view bytes = measure(image);
  if (!isWrapper(bytes)) return std::string(bytes);
  const auto wrapper = readAt<Wrapper>(bytes, 0);
  std::string fatbins;
  for (const std::string_view fatbin : fatbinsOf(wrapper)) fatbins += fatbin;
  if (wrapper.version != kLinkedWrapperVersion) return fatbins;
  return std::string(bytesOf(Bundle{kBundleMagic, 0, sizeof(Bundle) + fatbins.size()})) + fatbins;
}

}  // namespace nogpu::image
