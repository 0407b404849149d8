set(NOGPU_API_GENERATOR "${CMAKE_SOURCE_DIR}/scripts/generate_api.py" CACHE INTERNAL "")

# The shared library `name`: the sources under the current folder, and what the generator adds to them.
# The object library nogpu_<api> takes the compiler's settings.
function(nogpu_add_api_library name api soversion)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(nogpu_${api} OBJECT ${sources})
  target_link_libraries(nogpu_${api} PUBLIC ${ARGN})
  # An entry whose parameters differ from the header's would silently be a C++ overload.
  target_compile_options(nogpu_${api} PRIVATE -Wmissing-prototypes "SHELL:-Xclang -fno-pch-timestamp"
                                      PUBLIC -Wno-deprecated-declarations)

  set(out "${CMAKE_CURRENT_BINARY_DIR}/generated")
  set(generated "${out}/entries.cpp" "${out}/twins.cpp")
  if(api STREQUAL "driver")
    # own.o is the objects with their functions renamed, so that exported.cpp can stand in front of them.
    list(APPEND generated "${out}/exported.cpp" "${out}/own.o")
  else()
    set(objects $<TARGET_OBJECTS:nogpu_${api}>)
  endif()
  add_custom_command(
    OUTPUT ${generated} "${out}/exports.map" "${out}/support.md"
    COMMAND Python3::Interpreter "${NOGPU_API_GENERATOR}" ${api} "${out}" $<TARGET_OBJECTS:nogpu_${api}>
            --include "${NOGPU_TOOLKIT}/include" --compiler "${CMAKE_CXX_COMPILER}"
    DEPENDS "${NOGPU_API_GENERATOR}" $<TARGET_OBJECTS:nogpu_${api}>
    COMMENT "Generating the ${api} API's entries"
    COMMAND_EXPAND_LISTS VERBATIM)

  add_library(${name} SHARED ${generated} ${objects})
  # Through an interface, an object library gives its settings and not its objects.
  add_library(nogpu_${api}_settings INTERFACE)
  target_link_libraries(nogpu_${api}_settings INTERFACE nogpu_${api})
  target_link_libraries(${name} PRIVATE nogpu_${api}_settings)
  # The export list hides the rest.
  set_target_properties(${name} nogpu_${api} PROPERTIES CXX_VISIBILITY_PRESET default)
  set_target_properties(${name} PROPERTIES SOVERSION ${soversion} LINK_DEPENDS "${out}/exports.map")
  # nodelete: its threads and its state outlive a dlclose.
  target_link_options(${name} PRIVATE "LINKER:--version-script=${out}/exports.map" LINKER:-Bsymbolic
    LINKER:-z,defs LINKER:-z,nodelete LINKER:--gc-sections LINKER:--as-needed)
endfunction()
