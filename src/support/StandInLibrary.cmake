# Makes the shared library `target` export exactly the functions given after `version`, which may be empty.
# Its sources can include "exported_functions.inc", which says NOGPU_FUNCTION(name) for each.
function(nogpu_export_functions target version)
  set(out "${CMAKE_CURRENT_BINARY_DIR}/${target}-generated")
  list(TRANSFORM ARGN REPLACE "(.+)" "NOGPU_FUNCTION(\\1)\n" OUTPUT_VARIABLE lines)
  list(FILTER lines EXCLUDE REGEX "\\((__|nogpu)")
  string(JOIN "" lines ${lines})
  file(CONFIGURE OUTPUT "${out}/exported_functions.inc" CONTENT "${lines}")
  file(CONFIGURE OUTPUT "${out}/exports.map" CONTENT "${version} { global: ${ARGN}; local: *; };\n")
  target_include_directories(${target} PRIVATE "${out}")
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET default LINK_DEPENDS "${out}/exports.map")
  target_link_options(${target} PRIVATE "LINKER:--version-script=${out}/exports.map" LINKER:-Bsymbolic
    LINKER:-z,defs LINKER:-z,nodelete LINKER:--gc-sections LINKER:--as-needed)
endfunction()
