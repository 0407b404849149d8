#pragma once

#include <pthread.h>

namespace nogpu {

// The calling thread's own T. Unlike a thread_local object it survives into exit(), where the destructors of
// a program's globals still call CUDA.
template <typename T>
T& perThread() {
  thread_local T* instance = nullptr;
  if (instance == nullptr) {
    static const pthread_key_t key = [] {
      pthread_key_t created{};
      pthread_key_create(&created, [](void* state) {
        instance = nullptr;
        delete static_cast<T*>(state);
      });
      return created;
    }();
    instance = new T;
    pthread_setspecific(key, instance);
  }
  return *instance;
}

}  // namespace nogpu
