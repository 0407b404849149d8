#include "libs/common/objects.hpp"

#include <mutex>
#include <unordered_map>

namespace nogpu::libs {
namespace {

struct Registry {
  std::mutex mutex;
  std::unordered_map<const void*, const std::type_info*> types;
};

Registry& registry() {
  static auto* const instance = new Registry;  // never destroyed: a program's globals may hold handles
  return *instance;
}

}  // namespace

void addObject(const void* object, const std::type_info& type) {
  const std::scoped_lock lock(registry().mutex);
  registry().types[object] = &type;
}

void removeObject(const void* object) {
  const std::scoped_lock lock(registry().mutex);
  registry().types.erase(object);
}

void requireObject(const void* object, const std::type_info& type, const char* name, Fault fault) {
  if (object == nullptr) refuse(fault, "{} is null", name);
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().types.find(object);
  if (found == registry().types.end() || *found->second != type) {
    refuse(fault, "{} was never created, or has been destroyed", name);
  }
}

}  // namespace nogpu::libs
