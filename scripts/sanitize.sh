#!/usr/bin/env bash
# Runs the CPU kernels' tests, on every instruction set, under AddressSanitizer and UBSan.
# `make sanitize` builds the library, and then calls this.
set -euo pipefail
cd "$(dirname "$0")/.."

# Preloaded, the instrumented library takes the place of the installed one. The sanitizer must come
# first, and needs the C++ runtime at start-up to intercept exceptions.
runtime() { "${CXX:-c++}" -print-file-name="$1"; }
LD_PRELOAD="$(runtime libasan.so) $(runtime libstdc++.so) $PWD/build/sanitize/libcplx_cpu.so" \
  OMP_NUM_THREADS=1 ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 \
  python -m pytest --quiet --capture=sys --numprocesses auto --maxprocesses 4 \
  -k "(cpu- or any_layer or raw_op) and not (same_bits and generic)" tests/ops/product/test_{linear,batched,precision}.py \
  tests/ops/conv tests/ops/{activation,norm,pool,recurrence}/test_values.py tests/ops/test_sharing.py
