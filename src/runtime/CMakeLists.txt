nogpu_add_api_library(cudart runtime 13 nogpu_record cuda)
target_precompile_headers(nogpu_runtime PRIVATE <cuda.h> <cuda_runtime_api.h> <algorithm> <memory> <vector>)

add_custom_target(api_support_page
  COMMAND Python3::Interpreter "${NOGPU_API_GENERATOR}" page "${CMAKE_SOURCE_DIR}/docs/api-support.md"
          "${CMAKE_CURRENT_BINARY_DIR}/generated/support.md" "${CMAKE_BINARY_DIR}/src/driver/generated/support.md"
  VERBATIM)
add_dependencies(api_support_page cudart)
