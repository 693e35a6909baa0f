# Builds the CPU kernels as a plain shared library. It needs no torch: the binding in csrc/ops is
# compiled apart from it, once for each torch.
cmake_minimum_required(VERSION 3.24)
project(cplx_kernels LANGUAGES CXX)

if(WIN32 OR NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "The kernels need GCC or Clang, on Linux or macOS")
endif()

option(CPLX_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(CPLX_FIND_RACES "Build with ThreadSanitizer" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Contraction is off so that only the fused multiply-adds in the source are fused.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
add_compile_options($<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-undefined-var-template>)
# Nothing reads errno or traps, and without them conditions compile to selects.
add_compile_options(-fno-math-errno -fno-trapping-math)
if(CPLX_SANITIZE)
  add_compile_options(-Og -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
elseif(CPLX_FIND_RACES)
  add_compile_options(-Og -g1 -fsanitize=thread -DCPLX_FIND_RACES)
  add_link_options(-fsanitize=thread)
else()
  add_compile_options(-O3)
endif()

# A folder's kernels.cpp is compiled for each instruction set and each width of number. All other
# sources are compiled once, and run on any processor.
file(GLOB kernels CONFIGURE_DEPENDS csrc/cpu/*/kernels.cpp)
file(GLOB portable CONFIGURE_DEPENDS csrc/cpu/*/*.cpp)
list(REMOVE_ITEM portable ${kernels})
add_library(cplx_cpu SHARED ${portable})

# The library carries a hash of its api.h files, so that a binding for other ones never calls it.
file(GLOB_RECURSE interfaces CONFIGURE_DEPENDS csrc/cpu/api.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${interfaces})
set(hashes)
foreach(header IN LISTS interfaces)
  file(SHA256 ${header} hash)
  list(APPEND hashes ${hash})
endforeach()
list(SORT hashes)
string(SHA256 interface "${hashes}")
set_source_files_properties(csrc/cpu/runtime/machine.cpp PROPERTIES
  COMPILE_DEFINITIONS CPLX_INTERFACE="${interface}")

# Adds the set of csrc/cpu/simd/<name>.h. It is used on x86 processors that have all features in
# NEEDS, or always if there are none. The features in MAY_USE are behind checks of their own.
# OPTIONS are further ones for the compiler.
set(set_count 0)
function(add_instruction_set name)
  cmake_parse_arguments(PARSE_ARGV 1 set "" "" "NEEDS;MAY_USE;OPTIONS")
  set(supported true)
  foreach(feature IN LISTS set_NEEDS)
    string(APPEND supported " && __builtin_cpu_supports(\"${feature}\")")
  endforeach()
  set(flags ${set_NEEDS} ${set_MAY_USE})
  list(TRANSFORM flags PREPEND -m)
  set(reals float double)
  set(widths 4 8)
  foreach(real bytes IN ZIP_LISTS reals widths)
    set(unit ${name}_${real})
    add_library(${unit} OBJECT ${kernels})
    target_compile_definitions(${unit} PRIVATE CPLX_UNIT=${unit}
      CPLX_REAL=${real} CPLX_REAL_BYTES=${bytes} CPLX_SET=${set_count} CPLX_SET_HEADER="${name}.h")
    target_compile_options(${unit} PRIVATE ${flags} ${set_OPTIONS})
    target_link_libraries(cplx_cpu PRIVATE ${unit})
  endforeach()
  math(EXPR set_count "${set_count} + 1")
  set(set_count ${set_count} PARENT_SCOPE)
  set(sets "${sets}{\"${name}\", ${supported}}," PARENT_SCOPE)
endfunction()

# From the slowest to the fastest.
add_instruction_set(generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 NEEDS avx2 fma)
  if(CPLX_SANITIZE OR CPLX_FIND_RACES)  # Such a build is only run where it is made.
    include(CheckCXXSourceRuns)
    check_cxx_source_runs("int main() { return !!__builtin_cpu_supports(\"avx512f\"); }" NO_AVX512)
  endif()
  if(NOT NO_AVX512)
    add_instruction_set(avx512 NEEDS fma avx512f avx512dq avx512bw avx512vl MAY_USE avx512bf16)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # GCC's early scheduling moves a step's loads to its front, and so spills the tile of sums.
  add_instruction_set(neon OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()
target_compile_definitions(cplx_cpu PRIVATE CPLX_SET_COUNT=${set_count} "CPLX_SETS=${sets}")
