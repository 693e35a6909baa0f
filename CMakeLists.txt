# Builds the CPU kernels as a plain shared library. It needs no torch: the binding in csrc/ops is
# compiled on first import, against the torch that is then running.
cmake_minimum_required(VERSION 3.24)
project(cplx_kernels LANGUAGES CXX)

option(CPLX_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Contraction is off so that only the fused multiply-adds in the source are fused.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
# Nothing reads errno or traps, and without them conditions compile to selects.
add_compile_options(-fno-math-errno -fno-trapping-math)
if(CPLX_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
else()
  add_compile_options(-O3)
endif()

add_library(cplx_cpu SHARED
  csrc/cpu/double.cpp csrc/cpu/driver.cpp csrc/cpu/elementwise.cpp csrc/cpu/machine.cpp)
set_target_properties(cplx_cpu PROPERTIES SUFFIX ".so")

function(add_instruction_set name)
  add_library(kernels_${name} OBJECT csrc/cpu/kernels.cpp)
  target_compile_definitions(kernels_${name} PRIVATE CPLX_ISA=${name})
  target_compile_options(kernels_${name} PRIVATE ${ARGN})
  target_link_libraries(cplx_cpu PRIVATE kernels_${name})
endfunction()

add_instruction_set(generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 -mavx2 -mfma)
  # The bfloat16 instructions are reached only behind a check of their own.
  add_instruction_set(avx512 -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512bf16)
endif()
