// Cache entries, and the kernels in them and in precompiled code. A checksum would stop nearly every input,
// so each is also tried with a right one.

#include "machine/cache.hpp"
#include "codegen/kernel_object.hpp"
#include "support/hash.hpp"
#include "target.hpp"

using namespace nogpu;

void fuzz(std::string_view bytes) {
  if (const auto contents = machine::unsealEntry("key", bytes))
    require(machine::sealEntry("key", *contents) == bytes);
  std::string sealed = machine::sealEntry("key", bytes);
  require(machine::unsealEntry("key", sealed) == bytes);
  require(!machine::unsealEntry("another key", sealed));
  require(!machine::unsealEntry("key", std::string_view(sealed).substr(0, shortHash(bytes) % sealed.size())));
  sealed[shortHash(bytes) % sealed.size()] ^= 1;
  require(!machine::unsealEntry("key", sealed));

  codegen::deserialize(bytes);
  if (const auto object = codegen::deserialize(contentHash(bytes).append(bytes))) {
    const auto again = codegen::deserialize(codegen::serialize(*object));
    require(again && again->elf == object->elf && again->sites == object->sites &&
            again->declined == object->declined);
  }
}
