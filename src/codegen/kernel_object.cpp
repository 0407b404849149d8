#include "codegen/kernel_object.hpp"

#include "support/fields.hpp"
#include "support/hash.hpp"

namespace nogpu::codegen {
namespace {

// The form is a checksum and then fields, each after its length. The cache key covers the build, so it needs
// no version.
constexpr std::size_t kChecksumLength = 32;

static_assert(std::has_unique_object_representations_v<KernelTraits>, "its bytes are stored");

}  // namespace

std::string serialize(const KernelObject& object) {
  std::string bytes;
  appendField(bytes, object.declined);
  appendField(bytes, {reinterpret_cast<const char*>(&object.traits), sizeof object.traits});
  appendField(bytes, object.elf);
  for (const std::string& site : object.sites) appendField(bytes, site);
  return contentHash(bytes) + bytes;
}

std::optional<KernelObject> deserialize(std::string_view bytes) {
  if (bytes.size() <= kChecksumLength || !bytes.starts_with(contentHash(bytes.substr(kChecksumLength)))) {
    return std::nullopt;
  }
  bytes.remove_prefix(kChecksumLength);
  KernelObject object;
  object.declined = takeField(bytes);
  takeField(bytes).copy(reinterpret_cast<char*>(&object.traits), sizeof object.traits);
  object.elf = takeField(bytes);
  while (!bytes.empty()) object.sites.emplace_back(takeField(bytes));
  return object;
}

}  // namespace nogpu::codegen
