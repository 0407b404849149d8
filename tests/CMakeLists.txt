set(test_cache "NOGPU_CACHE_DIR=${CMAKE_BINARY_DIR}/test-cache")
add_custom_target(tests)
nogpu_tune_sanitized_layers()

find_package(GTest REQUIRED)
find_library(MPFR_LIBRARY mpfr REQUIRED)
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests EXCLUDE_FROM_ALL ${unit_sources})
target_link_libraries(unit_tests PRIVATE GTest::gtest_main ${MPFR_LIBRARY})
foreach(layer image ptx codegen device mps_daemon toolchain)
  target_link_libraries(unit_tests PRIVATE $<TARGET_NAME_IF_EXISTS:nogpu_${layer}>)
endforeach()
add_dependencies(unit_tests nogpu)
add_dependencies(tests unit_tests)
add_test(NAME unit COMMAND unit_tests)
set_tests_properties(unit PROPERTIES ENVIRONMENT "${test_cache}" TIMEOUT 900)

add_subdirectory(fuzz)
add_subdirectory(ptx)

# In C++, so that `make test-tsan` can build it with the sanitizer.
add_executable(thread_mix EXCLUDE_FROM_ALL stress/thread_mix.cpp)
target_link_libraries(thread_mix PRIVATE GTest::gtest_main cudart cuda)
target_include_directories(thread_mix SYSTEM PRIVATE "${NOGPU_TOOLKIT}/include")
add_dependencies(thread_mix nogpu_compiler)
add_dependencies(tests thread_mix)
foreach(engine exact vector)
  add_test(NAME thread_mix.${engine} COMMAND thread_mix)
  set_tests_properties(thread_mix.${engine} PROPERTIES ENVIRONMENT "NOGPU_ENGINE=${engine};NOGPU_THREADS=4;${test_cache}" TIMEOUT 900)
endforeach()

# The target conformance_NAME builds conformance/NAME.cu, and the tests NAME.exact and NAME.vector run it.
function(nogpu_add_conformance_program source)
  cmake_path(GET source STEM name)
  set(program "${CMAKE_CURRENT_BINARY_DIR}/conformance/${name}")
  # nogpu is named by its path, not its target, so that relinking it does not recompile every program.
  set(nogpu "${CMAKE_BINARY_DIR}/bin/nogpu")
  set(compile "${CMAKE_CURRENT_SOURCE_DIR}/conformance/compile.sh")
  add_custom_command(
    OUTPUT "${program}"
    COMMAND "${compile}" "${CMAKE_BINARY_DIR}/cuda/bin/nvcc" sm_90 "${source}" "${program}" -MD -MF "${program}.d"
    DEPENDS "${source}" "${compile}"
    DEPFILE "${program}.d"
    COMMENT "Building conformance program ${name}"
    VERBATIM)
  add_custom_target(conformance_${name} DEPENDS "${program}")
  foreach(needed nogpu nogpu_compiler cuda cudart)
    if(TARGET ${needed})
      add_dependencies(conformance_${name} ${needed})
    endif()
  endforeach()
  add_dependencies(tests conformance_${name})
  foreach(engine exact vector)
    add_test(NAME ${name}.${engine} COMMAND "${nogpu}" run "${program}")
    set_tests_properties(${name}.${engine} PROPERTIES ENVIRONMENT "NOGPU_ENGINE=${engine};${test_cache}" TIMEOUT 900)
  endforeach()
endfunction()

file(GLOB conformance_sources CONFIGURE_DEPENDS conformance/*.cu)
foreach(source IN LISTS conformance_sources)
  nogpu_add_conformance_program("${source}")
endforeach()
add_dependencies(conformance_libraries libraries)

# Rubin has unequal locality domains.
add_test(NAME green_contexts.rubin COMMAND nogpu run --gpu rubin "${CMAKE_CURRENT_BINARY_DIR}/conformance/green_contexts")
set_tests_properties(green_contexts.rubin PROPERTIES ENVIRONMENT "${test_cache}" TIMEOUT 900)

# --check must be silent on right programs. The others leak, or make mistakes on purpose.
foreach(name async_copies clusters cooperative_groups cub_core device_code tensor_copies)
  add_test(NAME ${name}.checked COMMAND nogpu run --check "${CMAKE_CURRENT_BINARY_DIR}/conformance/${name}")
  set_tests_properties(${name}.checked PROPERTIES ENVIRONMENT "SKIP_LARGE_SIZES=1;${test_cache}" TIMEOUT 900)
endforeach()

# Under a seed, asynchronous copies take another path: they land late.
foreach(name async_copies clusters tensor_copies blackwell_copies)
  foreach(engine exact vector)
    add_test(NAME ${name}.${engine}.seeded COMMAND nogpu run --seed 1 "${CMAKE_CURRENT_BINARY_DIR}/conformance/${name}")
    set_tests_properties(${name}.${engine}.seeded PROPERTIES ENVIRONMENT "NOGPU_ENGINE=${engine};${test_cache}" TIMEOUT 900)
  endforeach()
endforeach()
