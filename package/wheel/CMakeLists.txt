# The project that scikit-build-core runs. It packs a build tree: NOGPU_BUILT, or else one that it makes.
cmake_minimum_required(VERSION 3.25)
project(nogpu_wheel LANGUAGES NONE)

set(NOGPU_BUILT "" CACHE PATH "A finished build of nogpu")
cmake_path(SET source NORMALIZE "${CMAKE_CURRENT_SOURCE_DIR}/../..")
find_package(Python REQUIRED COMPONENTS Interpreter)

set(needed patchelf dpkg-query)
if(NOT NOGPU_BUILT)
  list(APPEND needed clang++-19 ccache ninja g++)
endif()
foreach(program IN LISTS needed)
  find_program(FOUND_${program} ${program})
  if(NOT FOUND_${program})
    file(STRINGS "${source}/scripts/debian-packages.txt" lines)
    list(FIND lines "# Tests and lint" end)
    list(SUBLIST lines 0 ${end} packages)
    list(FILTER packages EXCLUDE REGEX "^#")
    list(JOIN packages " " packages)
    message(FATAL_ERROR "Building nogpu needs ${program}. On Debian 12, as root:\n  apt-get install ${packages}")
  endif()
endforeach()

if(NOT NOGPU_BUILT)
  # Beside build/ and laid out like it, so that ccache can share objects between the two.
  set(NOGPU_BUILT "${source}build-wheel")
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import nvidia.cu13; print(nvidia.cu13.__path__[0], end='')"
    OUTPUT_VARIABLE packages COMMAND_ERROR_IS_FATAL ANY)
  # NCCL's header is apart from the others. The links are made afresh, as pip removes what they lead to.
  set(toolkit "${NOGPU_BUILT}/toolkit/nvidia/cu13")
  file(REMOVE_RECURSE "${NOGPU_BUILT}/toolkit")
  file(COPY "${packages}/include" "${packages}/../nccl/include" DESTINATION "${toolkit}")
  foreach(folder bin lib nvvm)
    file(CREATE_LINK "${packages}/${folder}" "${toolkit}/${folder}" SYMBOLIC)
  endforeach()
  add_custom_target(nogpu ALL
    COMMAND "${CMAKE_COMMAND}" --fresh --preset default -B "${NOGPU_BUILT}" -DNOGPU_TESTS=OFF
    COMMAND "${CMAKE_COMMAND}" --build "${NOGPU_BUILT}"
    WORKING_DIRECTORY "${source}" USES_TERMINAL VERBATIM)
endif()

# pip puts the wheel's data folder at the environment's prefix.
install(CODE "
  execute_process(COMMAND [==[${CMAKE_COMMAND}]==] --install [==[${NOGPU_BUILT}]==] --strip
                  --prefix [==[${SKBUILD_DATA_DIR}]==] OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND [==[${Python_EXECUTABLE}]==] [==[${CMAKE_CURRENT_SOURCE_DIR}/bundle.py]==]
                  [==[${SKBUILD_DATA_DIR}]==] COMMAND_ERROR_IS_FATAL ANY)")
install(FILES "${source}/src/toolchain/nogpu.py" DESTINATION .)
