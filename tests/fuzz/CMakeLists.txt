# libFuzzer targets. The parsers have coverage and the sanitizers only in the `asan` preset, which `make fuzz` uses.
find_package(nlohmann_json REQUIRED)
add_custom_target(fuzzers)
add_dependencies(tests fuzzers)

function(nogpu_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "" "SOURCES;LAYERS")
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE ${_LAYERS})
  target_compile_options(fuzz_${name} PRIVATE -O1 -fsanitize=fuzzer)
  # libFuzzer links libstdc++ first, where a shared sanitizer must be.
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer $<$<BOOL:${NOGPU_SANITIZER}>:-static-libsan>)
  add_dependencies(fuzzers fuzz_${name})
  if(_SOURCES)
    # These belong to another target too, and lint reads that one's flags.
    list(TRANSFORM _SOURCES PREPEND "${CMAKE_SOURCE_DIR}/src/")
    add_library(fuzzed_${name} OBJECT EXCLUDE_FROM_ALL ${_SOURCES})
    set_target_properties(fuzzed_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    target_compile_options(fuzzed_${name} PRIVATE -Og -fsanitize=fuzzer)
    target_link_libraries(fuzzed_${name} PRIVATE ${_LAYERS})
    target_link_libraries(fuzz_${name} PRIVATE fuzzed_${name})
  endif()
endfunction()

nogpu_add_fuzzer(ptx LAYERS nogpu_ptx)
nogpu_add_fuzzer(fatbin LAYERS nogpu_image)
nogpu_add_fuzzer(tile LAYERS nogpu_tile)
nogpu_add_fuzzer(mps LAYERS nogpu_mps_daemon)
nogpu_add_fuzzer(cache LAYERS nogpu_codegen)
nogpu_add_fuzzer(record LAYERS nogpu_support nlohmann_json::nlohmann_json
  SOURCES cli/output.cpp cli/records/record_file.cpp cli/evidence/comparison.cpp)
nogpu_add_fuzzer(settings LAYERS nogpu_machine SOURCES check/suppressions.cpp toolchain/arguments.cpp)

add_test(NAME fuzz COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/fuzzing.py" "${CMAKE_BINARY_DIR}" short)
set_tests_properties(fuzz PROPERTIES TIMEOUT 900)
