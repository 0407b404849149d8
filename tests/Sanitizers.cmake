# Builds for `make test-asan`, `make test-tsan` and `make fuzz`.
set(NOGPU_SANITIZER "" CACHE STRING "Build with a sanitizer: asan (with UBSan, and coverage for libFuzzer) or tsan")
if(NOGPU_SANITIZER STREQUAL "asan")
  # vptr and function need type information that LLVM and generated code lack.
  set(flags -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all)
  # A fiber's frames must be on its own stack, which is copied.
  add_compile_options(-fsanitize-address-use-after-return=never -fsanitize-address-outline-instrumentation)
elseif(NOGPU_SANITIZER STREQUAL "tsan")
  set(flags -fsanitize=thread)
elseif(NOGPU_SANITIZER)
  message(FATAL_ERROR "NOGPU_SANITIZER must be asan, tsan or empty, not '${NOGPU_SANITIZER}'")
endif()

if(NOGPU_SANITIZER)
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libclang_rt.${NOGPU_SANITIZER}-x86_64.so
                  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  cmake_path(GET runtime PARENT_PATH runtime_folder)
  # For LD_PRELOAD, since the programs that load the libraries are not built with it.
  file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}")
  file(CREATE_LINK "${runtime}" "${CMAKE_BINARY_DIR}/libclang_rt.${NOGPU_SANITIZER}.so" SYMBOLIC)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -fno-omit-frame-pointer")
  add_compile_options(${flags} -Wno-pass-failed)
  add_link_options(${flags} -shared-libsan "LINKER:-rpath,${runtime_folder}")
endif()

# Call it once the layers' targets exist.
function(nogpu_tune_sanitized_layers)
  if(NOGPU_SANITIZER STREQUAL "asan")
    foreach(layer machine image ptx tile codegen mps_wire mps_daemon)
      target_compile_options(nogpu_${layer} PRIVATE -fsanitize=fuzzer-no-link)
    endforeach()
  elseif(NOGPU_SANITIZER STREQUAL "tsan")
    # A fiber stays on one thread but may never return, so its calls would overflow TSan's own stack of them.
    target_compile_options(nogpu_device PRIVATE "SHELL:-mllvm -tsan-instrument-func-entry-exit=0")
  endif()
endfunction()
