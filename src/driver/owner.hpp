#pragma once

#include <memory>

#include "driver/context.hpp"

namespace nogpu::driver {

// The context that an object belongs to, and ends with.
class Owner {
 public:
  explicit Owner(Context& context) : context_(context.weak_from_this()), id_(context.id()) {}

  std::uint64_t id() const { return id_; }

  std::shared_ptr<Context> context() const {
    auto context = context_.lock();
    require(context != nullptr, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    return context;
  }

 private:
  std::weak_ptr<Context> context_;
  std::uint64_t id_;
};

}  // namespace nogpu::driver
