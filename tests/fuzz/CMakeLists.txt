# The reader is compiled again, with coverage and the sanitizers. Its objects stay out of the list that lint reads.
file(GLOB reader_sources CONFIGURE_DEPENDS "${CMAKE_SOURCE_DIR}/src/tile/*.cpp")
add_library(fuzzed_tile OBJECT EXCLUDE_FROM_ALL ${reader_sources})
set_target_properties(fuzzed_tile PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(fuzzed_tile PUBLIC nogpu_support)
target_compile_definitions(fuzzed_tile PUBLIC _GLIBCXX_ASSERTIONS)
target_compile_options(fuzzed_tile PUBLIC -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_link_options(fuzzed_tile PUBLIC -fsanitize=fuzzer,address,undefined)

add_executable(fuzz_tile_reader EXCLUDE_FROM_ALL tile_reader.cpp)
target_link_libraries(fuzz_tile_reader PRIVATE fuzzed_tile)
