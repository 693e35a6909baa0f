#!/usr/bin/env bash
# Runs the tests that use several threads under ThreadSanitizer.
set -euo pipefail
cd "$(dirname "$0")/.."

cmake -G Ninja -S . -B build/races -DCPLX_FIND_RACES=ON >/dev/null
cmake --build build/races

# As in sanitize.sh. Torch's own threads are left out, since its code is not instrumented.
runtime() { "${CXX:-c++}" -print-file-name="$1"; }
python="$(command -v python)"
setarch --addr-no-randomize env OMP_NUM_THREADS=1 \
  LD_PRELOAD="$(runtime libtsan.so) $(runtime libstdc++.so) $PWD/build/races/libcplx_cpu.so" \
  TSAN_OPTIONS="halt_on_error=1 ignore_noninstrumented_modules=1" \
  "$python" -m pytest --quiet --capture=sys -k "thread and not triton" tests/ops "$@"
