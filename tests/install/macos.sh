#!/usr/bin/env bash
# Cross-compiles the kernel library for macOS on 64-bit Arm, with the Clang in the ziglang package.
# It shows that the library compiles and links there. Nothing is run.
set -euo pipefail
cd "$(dirname "$0")/../.."
build=$PWD/build/macos

"${PYTHON:-python3}" -m venv "$build/tools"
"$build/tools/bin/pip" install --quiet ziglang 'cmake>=3.24' ninja
PATH=$build/tools/bin:$PATH
printf '#!/bin/sh\nexec "%s" -m ziglang c++ -target aarch64-macos.11.0 "$@"\n' \
  "$build/tools/bin/python" >"$build/c++"
chmod +x "$build/c++"

cmake -G Ninja -S . -B "$build" -DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_SYSTEM_PROCESSOR=arm64 \
  -DCMAKE_CXX_COMPILER="$build/c++" >/dev/null
cmake --build "$build"
echo "built $(ls "$build"/libcplx_cpu.dylib)"
