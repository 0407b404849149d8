find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(MINIZIP_LIBRARY minizip REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(nogpu ${sources})
target_link_libraries(nogpu PRIVATE nogpu_toolchain nogpu_record nogpu_check nogpu_codegen nogpu_tile CLI11::CLI11
                                    nlohmann_json::nlohmann_json ${MINIZIP_LIBRARY})
target_compile_definitions(nogpu PRIVATE NOGPU_VERSION="${PROJECT_VERSION}")
# Little of its time is spent in its own code, and the JSON library is slow to optimise.
target_compile_options(nogpu PRIVATE -O1 -fno-inline-functions "SHELL:-Xclang -fno-pch-timestamp")
target_precompile_headers(nogpu PRIVATE <cuda.h> <fmt/format.h> <filesystem> <nlohmann/json.hpp>)
set_target_properties(nogpu PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
# Makes build/cuda, which the tests and the linter use by its path.
add_custom_command(TARGET nogpu POST_BUILD COMMAND env -i "PATH=$ENV{PATH}" "$<TARGET_FILE:nogpu>" toolkit VERBATIM)
foreach(shell bash zsh fish)
  configure_file(completion/nogpu.${shell} "${CMAKE_BINARY_DIR}/completion/nogpu.${shell}" COPYONLY)
endforeach()
