file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(nogpu_toolchain STATIC ${sources})
target_link_libraries(nogpu_toolchain PUBLIC nogpu_image nogpu_tile)
add_subdirectory(jit)
configure_file(sitecustomize.py "${CMAKE_BINARY_DIR}/python/sitecustomize.py" COPYONLY)
configure_file(nogpu.py "${CMAKE_BINARY_DIR}/python/nogpu.py" COPYONLY)
# See machine/toolkit.cpp. This file is not installed.
file(GENERATE OUTPUT "${CMAKE_BINARY_DIR}/lib/toolkit-path" CONTENT "${NOGPU_TOOLKIT}")
