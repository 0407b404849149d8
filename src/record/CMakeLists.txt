file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(nogpu_record STATIC ${sources})
target_link_libraries(nogpu_record PUBLIC nogpu_image)

add_library(nogpu-nvtx MODULE nvtx/injection.cpp)
target_link_libraries(nogpu-nvtx PRIVATE nogpu_record)
nogpu_export_functions(nogpu-nvtx "" InitializeInjectionNvtx2)

# The recorder takes the name libcuda.so.1, and needs a library that `run --real` links to the real driver. So
# whatever it does not define is found there. This empty one only supplies that name to the linker.
set(out "${CMAKE_CURRENT_BINARY_DIR}/generated")
file(CONFIGURE OUTPUT "${out}/empty.c" CONTENT "typedef int Nothing;\n")
add_library(nogpu-real-driver SHARED "${out}/empty.c")
set_target_properties(nogpu-real-driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${out}")

set(scripts "${CMAKE_SOURCE_DIR}/scripts")
add_custom_command(
  OUTPUT "${out}/wrappers.cpp" "${out}/exports.map"
  COMMAND Python3::Interpreter -B "${scripts}/generate_recorder.py" "${CMAKE_CURRENT_SOURCE_DIR}/real/hooks.hpp" "${out}"
          --include "${NOGPU_TOOLKIT}/include" --compiler "${CMAKE_CXX_COMPILER}"
  DEPENDS "${scripts}/generate_recorder.py" "${scripts}/generate_api.py" real/hooks.hpp
  COMMENT "Generating the recorder's entries"
  VERBATIM)
set_source_files_properties("${out}/wrappers.cpp" PROPERTIES COMPILE_OPTIONS -O0)
add_library(nogpu-recorder MODULE real/real_call.cpp real/timing.cpp "${out}/wrappers.cpp")
target_compile_definitions(nogpu-recorder PRIVATE __CUDA_API_VERSION_INTERNAL __CUDA_API_VERSION_INTERNAL_ODR)
target_compile_options(nogpu-recorder PRIVATE -Wno-deprecated-declarations)
target_link_libraries(nogpu-recorder PRIVATE nogpu_record nogpu-real-driver)
target_link_options(nogpu-recorder PRIVATE LINKER:-Bsymbolic LINKER:-z,defs LINKER:-z,nodelete LINKER:--gc-sections
  LINKER:-soname,libcuda.so.1
  "LINKER:--version-script=${out}/exports.map")
set_target_properties(nogpu-recorder PROPERTIES CXX_VISIBILITY_PRESET default SKIP_BUILD_RPATH ON
                                                LINK_DEPENDS "${out}/exports.map")
