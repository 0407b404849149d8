include(ApiLibrary.cmake)
nogpu_add_api_library(cuda driver 1 nogpu_mps nogpu_device nogpu_check nogpu_image nogpu_record)
# With these, cuda.h declares every version of a function under its own symbol.
target_compile_definitions(nogpu_driver PUBLIC __CUDA_API_VERSION_INTERNAL __CUDA_API_VERSION_INTERNAL_ODR)
target_precompile_headers(nogpu_driver PRIVATE <cuda.h> <fmt/core.h> <algorithm> <chrono> <condition_variable>
  <deque> <filesystem> <functional> <map> <memory> <set> <shared_mutex> <unordered_map> <variant>)
