#!/usr/bin/env bash
# Cross-compiles the kernel library for 64-bit Arm, and checks its values under emulation.
set -euo pipefail
cd "$(dirname "$0")/../.."

for tool in aarch64-linux-gnu-g++ qemu-aarch64 cmake ninja; do
  if ! command -v $tool >/dev/null; then
    echo "$tool is missing. On Debian, install what this check needs with:" >&2
    echo "  apt-get install g++-aarch64-linux-gnu qemu-user cmake ninja-build" >&2
    exit 1
  fi
done

cmake -G Ninja -S tests/arm -B build/arm --toolchain "$PWD/tests/arm/toolchain.cmake" >/dev/null
cmake --build build/arm

# The first Graviton's core has only the first version of the instruction set, so an instruction
# from a later one is a crash.
qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu build/arm/check_kernels
