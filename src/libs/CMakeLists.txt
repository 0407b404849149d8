find_package(JPEG REQUIRED)
find_package(hwy REQUIRED)
find_library(GLOO_LIBRARY gloo REQUIRED)
# The build without threads, because the device's workers supply those, and with 64-bit sizes.
find_library(OPENBLAS_LIBRARY libopenblas64.a PATH_SUFFIXES openblas64-serial REQUIRED)

# Complex products as BLAS computes them, with no library call to recover infinities.
add_compile_options(-Wno-deprecated-declarations -fcx-fortran-rules "SHELL:-Xclang -fno-pch-timestamp")
add_compile_definitions(DISABLE_CUSPARSE_DEPRECATED)
# The export lists hide the rest.
set(CMAKE_CXX_VISIBILITY_PRESET default)

function(nogpu_add_library_part folder kind)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(nogpu_${folder} ${kind} ${sources})
  target_link_libraries(nogpu_${folder} PUBLIC ${ARGN})
  if(folder STREQUAL common)
    target_precompile_headers(nogpu_common PRIVATE <cuda.h> <fmt/core.h> <algorithm> <atomic> <complex>
      <functional> <memory> <mutex> <span> <vector>)
  else()
    target_precompile_headers(nogpu_${folder} REUSE_FROM nogpu_common)
  endif()
endfunction()

set(generator "${CMAKE_SOURCE_DIR}/scripts/generate_library.py")
add_custom_target(libraries)

# The shared library `name`: the sources in its folder, and the entries that the generator adds.
function(nogpu_add_api_library name soversion)
  string(TOLOWER ${name} folder)
  nogpu_add_library_part(${folder} OBJECT ${ARGN})
  set(out "${CMAKE_CURRENT_BINARY_DIR}/generated/${name}")
  add_custom_command(
    OUTPUT "${out}/entries.cpp" "${out}/exports.map" "${out}/support.md"
    COMMAND Python3::Interpreter -B "${generator}" lib${name}.so.${soversion} "${out}"
            $<TARGET_OBJECTS:nogpu_${folder}> --include "${NOGPU_TOOLKIT}/include" --compiler "${CMAKE_CXX_COMPILER}"
    DEPENDS "${generator}" $<TARGET_OBJECTS:nogpu_${folder}>
    COMMENT "Generating the entries of ${name}"
    COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${name} SHARED "${out}/entries.cpp")
  target_compile_options(${name} PRIVATE -O1 -g0 -Wno-unused-parameter)
  target_link_libraries(${name} PRIVATE nogpu_${folder})
  set_target_properties(${name} PROPERTIES SOVERSION ${soversion} LINK_DEPENDS "${out}/exports.map")
  target_link_options(${name} PRIVATE "LINKER:--version-script=${out}/exports.map" LINKER:-Bsymbolic
    LINKER:-z,defs LINKER:-z,nodelete LINKER:--gc-sections LINKER:--as-needed)
  add_dependencies(libraries ${name})
  set(sections ${sections} "${out}/support.md" PARENT_SCOPE)
endfunction()

nogpu_add_library_part(common STATIC nogpu_machine cuda cudart)
nogpu_add_library_part(blas STATIC nogpu_common "${OPENBLAS_LIBRARY}")
# See blas/openblas.cpp.
target_link_options(nogpu_blas INTERFACE LINKER:--wrap=blas_memory_alloc,--wrap=blas_memory_free,--wrap=getenv)

nogpu_add_api_library(cublas 13 nogpu_blas)
nogpu_add_api_library(cublasLt 13 nogpu_blas)
nogpu_add_api_library(cusparse 12 nogpu_common hwy::hwy)
nogpu_add_api_library(nvjpeg 13 nogpu_common JPEG::JPEG)
nogpu_add_api_library(nccl 2 nogpu_common "${GLOO_LIBRARY}")

add_custom_target(library_support_page
  COMMAND Python3::Interpreter -B "${generator}" page "${CMAKE_SOURCE_DIR}/docs/library-support.md" ${sections}
  VERBATIM)
add_dependencies(library_support_page libraries)
