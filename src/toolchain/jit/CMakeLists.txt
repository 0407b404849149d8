# A library with the soname, symbol version and documented functions of NVIDIA's lib<name>.so.13.
# It defines a few of them itself, and forwarding.cpp passes the rest on.
function(nogpu_add_wrapper name internal_error)
  find_file(NOGPU_REAL_${name} lib${name}.so.13 PATHS "${NOGPU_TOOLKIT}" PATH_SUFFIXES lib lib64 NO_DEFAULT_PATH REQUIRED)
  execute_process(COMMAND "${CMAKE_NM}" -D --defined-only "${NOGPU_REAL_${name}}" OUTPUT_VARIABLE symbols
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " T (${name}[A-Za-z]+|__${name}[A-Za-z]+_13_[0-9]+)" functions "${symbols}")
  list(TRANSFORM functions REPLACE "^ T " "")

  add_library(${name} SHARED forwarding.cpp ${ARGN})
  target_link_libraries(${name} PRIVATE nogpu_jit_common)
  target_compile_definitions(${name} PRIVATE NOGPU_SONAME="lib${name}.so.13" NOGPU_INTERNAL_ERROR=${internal_error})
  set_target_properties(${name} PROPERTIES SOVERSION 13)
  nogpu_export_functions(${name} lib${name}.so.13 ${functions} nogpuForwardTo)
  # nvJitLink.h calls each function by a name that holds the toolkit's version.
  foreach(function IN LISTS functions)
    if(function MATCHES "^__(.*)_13_[0-9]+$")
      target_link_options(${name} PRIVATE "LINKER:--defsym=${function}=${CMAKE_MATCH_1}")
    endif()
  endforeach()
endfunction()

add_library(nogpu_jit_common STATIC nvidia_library.cpp)
target_link_libraries(nogpu_jit_common PUBLIC nogpu_toolchain)
nogpu_add_wrapper(nvrtc 11 nvrtc.cpp)
nogpu_add_wrapper(nvJitLink 6 nvjitlink.cpp lto_to_ptx.cpp)
