#pragma once

namespace nogpu::libs::blas {

struct StatusText {
  const char* name;
  const char* meaning;
};

StatusText describeStatus(int status);

}  // namespace nogpu::libs::blas
