cmake_minimum_required(VERSION 3.25)
project(nogpu VERSION 0.1.0 LANGUAGES C CXX)

set(NOGPU_TOOLKIT "${CMAKE_BINARY_DIR}/toolkit/nvidia/cu13" CACHE PATH "Root of a CUDA 13.x toolkit")
if(NOT EXISTS "${NOGPU_TOOLKIT}/include/cuda.h")
  message(FATAL_ERROR "No CUDA toolkit in ${NOGPU_TOOLKIT}. Run `make setup`, or set NOGPU_TOOLKIT.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# The libraries share processes with other copies of LLVM and fmt, so they export only their API.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/lib")
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -ffp-contract=off)
add_link_options(-fuse-ld=lld)
include(tests/Sanitizers.cmake)

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# One static library from every source file under the current folder.
function(nogpu_add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(nogpu_${name} STATIC ${sources})
  target_link_libraries(nogpu_${name} PUBLIC ${ARGN})
endfunction()

# Lowest layer first: a layer includes only those before it.
foreach(layer support machine image ptx tile codegen record device check mps driver nvml runtime libs toolchain cli)
  if(EXISTS "${CMAKE_SOURCE_DIR}/src/${layer}/CMakeLists.txt")
    add_subdirectory(src/${layer})
  endif()
endforeach()

add_subdirectory(package)

option(NOGPU_TESTS "Define the tests, which need GoogleTest and MPFR" ON)
enable_testing()
if(NOGPU_TESTS)
  add_subdirectory(tests)
endif()
