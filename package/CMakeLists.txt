# One layout serves `cmake --install`, the .deb and the wheel. lib/nogpu is laid out as the build tree is, and is
# private, so that nogpu's libcuda.so.1 is never in the way of a real one.
set(root lib/nogpu)
set(programs nogpu nvidia-cuda-mps-control)
set(libraries cuda cudart nvidia-ml nvrtc nvJitLink cublas cublasLt cusparse nvjpeg nccl nogpu_compiler nogpu-nvtx
  nogpu-recorder)
# The same paths in the build tree, so that its tests cover them. For $ORIGIN/nogpu, see toolkit_view.cpp.
set_target_properties(${programs} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../lib")
set_target_properties(${libraries} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN;$ORIGIN/nogpu")
install(TARGETS ${programs} ${libraries} RUNTIME DESTINATION ${root}/bin LIBRARY DESTINATION ${root}/lib NAMELINK_SKIP)
install(FILES "${CMAKE_BINARY_DIR}/lib/nogpu.tilelib" DESTINATION ${root}/lib)

add_executable(nogpu_launcher launcher.cpp)
set_target_properties(nogpu_launcher PROPERTIES OUTPUT_NAME nogpu)
install(TARGETS nogpu_launcher RUNTIME DESTINATION bin)

foreach(file __init__.py machines.py worker.py)
  configure_file(pytest_nogpu/${file} "${CMAKE_BINARY_DIR}/python/pytest_nogpu/${file}" COPYONLY)
endforeach()
install(DIRECTORY "${CMAKE_BINARY_DIR}/python" "${CMAKE_BINARY_DIR}/completion" DESTINATION ${root}
  PATTERN __pycache__ EXCLUDE)
set(completion "${CMAKE_BINARY_DIR}/completion/nogpu")
install(FILES "${completion}.bash" DESTINATION share/bash-completion/completions RENAME nogpu)
install(FILES "${completion}.zsh" DESTINATION share/zsh/site-functions RENAME _nogpu)
install(FILES "${completion}.fish" DESTINATION share/fish/vendor_completions.d)

include(CMakePackageConfigHelpers)
set(cmake_package "${CMAKE_BINARY_DIR}/lib/cmake/nogpu")
configure_file(nogpuConfig.cmake "${cmake_package}/nogpuConfig.cmake" COPYONLY)
write_basic_package_version_file("${cmake_package}/nogpuConfigVersion.cmake" COMPATIBILITY SameMajorVersion
  ARCH_INDEPENDENT)
install(DIRECTORY "${cmake_package}" DESTINATION lib/cmake)

install(FILES ../README.md DESTINATION share/doc/nogpu)
install(DIRECTORY ../docs DESTINATION share/doc/nogpu)
# The code of these Debian packages is inside the binaries. The wheel adds the licences of its shared libraries.
foreach(package libboost-context-dev libcli11-dev libfmt-dev libgloo-dev libhwy-dev libopenblas64-serial-dev
        libtomlplusplus-dev libxxhash-dev llvm-19-dev nlohmann-json3-dev)
  file(GLOB notices "/usr/share/doc/${package}/copyright")
  if(package MATCHES boost)
    file(GLOB notices "/usr/share/doc/libboost-context[0-9]*-dev/copyright")
  endif()
  if(NOT notices)
    install(CODE "message(WARNING \"Add the licence of ${package} before you distribute this installation.\")")
    continue()
  endif()
  list(GET notices -1 notice)
  file(REAL_PATH "${notice}" notice)
  install(FILES "${notice}" DESTINATION share/doc/nogpu/licences RENAME ${package}.txt)
  # Debian keeps the full text of the common licences apart.
  file(READ "${notice}" text)
  string(REGEX MATCHALL "/usr/share/common-licenses/[-+.A-Za-z0-9]*[A-Za-z0-9]" named "${text}")
  foreach(licence IN LISTS named)
    file(REAL_PATH "${licence}" licence)
    install(FILES "${licence}" DESTINATION share/doc/nogpu/licences OPTIONAL)
  endforeach()
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DIRECTORY "${CMAKE_BINARY_DIR}/dist")
set(CPACK_PACKAGE_CONTACT "The nogpu project" CACHE STRING "The Maintainer field of the .deb")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "CUDA platform for machines with no GPU")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Runs CUDA programs on the CPU, for development and testing.
Compiling them needs NVIDIA's CUDA 13 toolkit, which is not in this package.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS g++)
include(CPack)
