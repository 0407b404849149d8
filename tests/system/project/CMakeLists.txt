# A project that knows nothing of nogpu.
cmake_minimum_required(VERSION 3.24)
set(CMAKE_CUDA_ARCHITECTURES native)
project(example LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)
set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)

add_library(maths STATIC twice.cu polynomial.cu)
add_executable(app main.cu)
target_link_libraries(app PRIVATE maths)

add_executable(host host.cpp)
target_link_libraries(host PRIVATE CUDA::cudart_static CUDA::cuda_driver)

enable_testing()
add_test(NAME app COMMAND app)
add_test(NAME host COMMAND host)
