# The kernel library as it is shipped, and a program that checks its values without torch.
cmake_minimum_required(VERSION 3.24)
project(cplx_kernels_arm LANGUAGES CXX)

add_subdirectory(../.. library)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(check_kernels ${sources})
target_compile_features(check_kernels PRIVATE cxx_std_20)
target_compile_options(check_kernels PRIVATE -O1 -Wall -Wextra -Wno-missing-field-initializers)
target_include_directories(check_kernels PRIVATE ../../csrc)
target_link_libraries(check_kernels PRIVATE cplx_cpu Threads::Threads)
