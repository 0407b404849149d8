#pragma once

// Handles and descriptors are pointers. These functions tell the live ones from null, stale and wild ones.

#include <typeinfo>

#include "libs/common/entry.hpp"

namespace nogpu::libs {

void addObject(const void* object, const std::type_info& type);
void removeObject(const void* object);
void requireObject(const void* object, const std::type_info& type, const char* name, Fault fault);

template <typename T>
T& live(T* object, const char* name, Fault fault = Fault::InvalidValue) {
  requireObject(object, typeid(T), name, fault);
  return *object;
}

template <typename T>
void createObject(T** result, std::remove_const_t<T> value = {}) {
  T*& slot = deref(result);
  slot = new T(std::move(value));
  addObject(slot, typeid(T));
}

template <typename T>
void destroyObject(T* object, const char* name, Fault fault = Fault::InvalidValue) {
  removeObject(&live(object, name, fault));
  delete object;
}

// For the functions that, like free(), accept null.
template <typename T>
void destroyUnlessNull(T* object) {
  if (object != nullptr) destroyObject(object, "the object");
}

}  // namespace nogpu::libs
