# Tests that write PTX text themselves, which is far quicker than compiling CUDA.
add_library(ptx_spellings STATIC EXCLUDE_FROM_ALL spellings.cpp)
target_link_libraries(ptx_spellings PUBLIC nogpu_ptx GTest::gtest_main)

# Parsing, validation and linking.
file(GLOB text_sources CONFIGURE_DEPENDS text/*.cpp)
add_executable(ptx_text_tests EXCLUDE_FROM_ALL ${text_sources})
target_link_libraries(ptx_text_tests PRIVATE ptx_spellings)
target_compile_definitions(ptx_text_tests PRIVATE NOGPU_PTXAS="${NOGPU_TOOLKIT}/bin/ptxas" NOGPU_DOCS="${CMAKE_SOURCE_DIR}/docs")
add_test(NAME ptx_text COMMAND ptx_text_tests)

# What instructions compute, through the Driver API.
file(GLOB run_sources CONFIGURE_DEPENDS run/*.cpp)
add_executable(ptx_run_tests EXCLUDE_FROM_ALL ${run_sources})
target_link_libraries(ptx_run_tests PRIVATE ptx_spellings cuda ${MPFR_LIBRARY})
target_compile_definitions(ptx_run_tests PRIVATE NOGPU_CLANG="${CMAKE_CXX_COMPILER}")
add_dependencies(ptx_run_tests nogpu_compiler)
foreach(engine exact vector)
  # Between them, these run every architecture-specific form.
  foreach(gpu h100 b200 rubin rtx5090)
    add_test(NAME ptx_run.${gpu}.${engine} COMMAND ptx_run_tests)
    set_tests_properties(ptx_run.${gpu}.${engine} PROPERTIES
      ENVIRONMENT "NOGPU_GPU=${gpu};NOGPU_ENGINE=${engine};${test_cache}" TIMEOUT 900)
  endforeach()
endforeach()

add_dependencies(tests ptx_text_tests ptx_run_tests)
