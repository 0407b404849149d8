# What clients and the daemon both use.
add_library(nogpu_mps_wire STATIC message.cpp socket.cpp values.cpp)
target_link_libraries(nogpu_mps_wire PUBLIC nogpu_machine)

add_library(nogpu_mps STATIC client.cpp)
target_link_libraries(nogpu_mps PUBLIC nogpu_mps_wire nogpu_device)

file(GLOB daemon_sources CONFIGURE_DEPENDS daemon/*.cpp)
add_library(nogpu_mps_daemon STATIC ${daemon_sources})
target_link_libraries(nogpu_mps_daemon PUBLIC nogpu_mps_wire)
# It mostly sleeps, so its build time matters more than its speed.
target_compile_options(nogpu_mps_daemon PRIVATE -Og "SHELL:-Xclang -fno-pch-timestamp")
target_precompile_headers(nogpu_mps_daemon PRIVATE <cuda.h> <fmt/format.h> <algorithm> <bitset> <chrono>
  <filesystem> <functional> <map> <set> <span>)

add_executable(nvidia-cuda-mps-control control/main.cpp)
target_link_libraries(nvidia-cuda-mps-control PRIVATE nogpu_mps_daemon)
set_target_properties(nvidia-cuda-mps-control PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
