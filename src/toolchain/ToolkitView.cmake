# build/cuda is the toolkit as builds under nogpu see it: links to NVIDIA's files, except that some tools
# are links to the nogpu command, which acts on the name it is called by. The real tools are in libexec.
set(view "${CMAKE_BINARY_DIR}/cuda")
file(MAKE_DIRECTORY "${view}/bin" "${view}/libexec" "${view}/lib/stubs")

function(nogpu_view_link name target)
  set(current "")
  if(IS_SYMLINK "${view}/${name}")
    file(READ_SYMLINK "${view}/${name}" current)
  endif()
  # Builds that use the view may be running, so a link that is right stays.
  if(NOT current STREQUAL target)
    file(CREATE_LINK "${target}" "${view}/${name}" SYMBOLIC)
  endif()
endfunction()

nogpu_view_link(include "${NOGPU_TOOLKIT}/include")
nogpu_view_link(lib64 lib)

# For -dlto, nvlink loads libnvvm from nvvm/lib64, a folder that the PyPI packages lack.
if(EXISTS "${NOGPU_TOOLKIT}/nvvm/lib64")
  nogpu_view_link(nvvm "${NOGPU_TOOLKIT}/nvvm")
else()
  file(MAKE_DIRECTORY "${view}/libexec/nvvm")
  nogpu_view_link(libexec/nvvm/bin "${NOGPU_TOOLKIT}/nvvm/bin")
  nogpu_view_link(libexec/nvvm/libdevice "${NOGPU_TOOLKIT}/nvvm/libdevice")
  nogpu_view_link(libexec/nvvm/lib64 ../../lib)
  nogpu_view_link(nvvm libexec/nvvm)
endif()

set(wrapped nvcc ptxas fatbinary __nvcc_device_query ld)
# A wrapper for a linker that is not installed would mislead builds that look for one.
foreach(linker ld.bfd ld.gold ld.lld ld.mold)
  find_program(NOGPU_FOUND_${linker} ${linker})
  if(NOGPU_FOUND_${linker})
    list(APPEND wrapped ${linker})
  endif()
endforeach()
foreach(tool IN LISTS wrapped)
  nogpu_view_link(bin/${tool} ../../bin/nogpu)
endforeach()

file(GLOB tools RELATIVE "${NOGPU_TOOLKIT}/bin" "${NOGPU_TOOLKIT}/bin/*")
list(REMOVE_ITEM tools nvcc.profile __nvcc_device_query)
foreach(tool IN LISTS tools)
  nogpu_view_link(libexec/${tool} "${NOGPU_TOOLKIT}/bin/${tool}")
  if(NOT tool IN_LIST wrapped)
    nogpu_view_link(bin/${tool} "${NOGPU_TOOLKIT}/bin/${tool}")
  endif()
endforeach()
nogpu_view_link(libexec/__nvcc_device_query ../../bin/nogpu)
configure_file(nvcc.profile "${view}/libexec/nvcc.profile" COPYONLY)
configure_file(nvcc.profile "${view}/bin/nvcc.profile" COPYONLY)

file(GLOB libraries "${NOGPU_TOOLKIT}/lib/lib*" "${NOGPU_TOOLKIT}/lib64/lib*")
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  # Programs link against NVIDIA's runtime, so that they stay ordinary CUDA binaries, but load nogpu's.
  if(NOT name MATCHES "^libcudart")
    nogpu_view_link(lib/${name} "${library}")
  endif()
  if(name MATCHES "^(.*\\.so)\\.[0-9]+$")
    nogpu_view_link(lib/${CMAKE_MATCH_1} "${library}")
  endif()
endforeach()
nogpu_view_link(lib/libcudart.so.13 ../../lib/libcudart.so.13)
nogpu_view_link(lib/stubs/libcuda.so ../../../lib/libcuda.so.1)
# A linker script, for the links that do not pass through the ld wrapper.
file(CONFIGURE OUTPUT "${view}/lib/libcudart_static.a" CONTENT "INPUT(\"${view}/lib/libcudart.so\")\n")
