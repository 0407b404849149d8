# The cache and the loader are free of LLVM, so a run with a warm cache never maps it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(nogpu_codegen STATIC ${sources})
target_link_libraries(nogpu_codegen PUBLIC nogpu_machine nogpu_ptx nogpu_tile)

find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19/lib/cmake/llvm)
llvm_map_components_to_libnames(llvm_libraries passes x86codegen)

# LLVM is linked statically and hidden, because the process may hold another copy.
file(GLOB_RECURSE compiler_sources CONFIGURE_DEPENDS llvm/*.cpp)
add_library(nogpu_compiler MODULE ${compiler_sources})
set_target_properties(nogpu_compiler PROPERTIES OUTPUT_NAME nogpu-compiler)
target_include_directories(nogpu_compiler SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_compile_definitions(nogpu_compiler PRIVATE NDEBUG)
target_precompile_headers(nogpu_compiler PRIVATE <llvm/IR/IRBuilder.h> <llvm/IR/Module.h> <fmt/core.h>)
target_compile_options(nogpu_compiler PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
target_link_libraries(nogpu_compiler PRIVATE nogpu_codegen ${llvm_libraries})
target_link_options(nogpu_compiler PRIVATE LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--gc-sections LINKER:--as-needed
  LINKER:-Bsymbolic LINKER:-z,defs LINKER:--build-id=sha1)

# The SIMT functions that Tile kernels call.
set(tile_library "${CMAKE_BINARY_DIR}/lib/nogpu.tilelib")
add_custom_command(
  OUTPUT "${tile_library}"
  COMMAND "${NOGPU_TOOLKIT}/bin/nvcc" -std=c++20 -ptx -rdc=true -arch=compute_80 "-I${NOGPU_TOOLKIT}/include"
          "${CMAKE_CURRENT_SOURCE_DIR}/llvm/tile/library.cu" -o "${tile_library}"
  DEPENDS llvm/tile/library.cu
  VERBATIM)
target_sources(nogpu_compiler PRIVATE "${tile_library}")
