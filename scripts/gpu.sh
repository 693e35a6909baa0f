#!/usr/bin/env bash
# Builds, tests and benchmarks on this machine's GPU, offline, and writes everything to a folder.
set -euo pipefail
out=$(realpath -m "${1:?usage: gpu.sh FOLDER}")
python=${PYTHON:-python3}
cd "$(dirname "$0")/.."

"$python" -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no GPU here")'
mkdir -p "$out/tests"
"$python" -m pip install --quiet --no-index --no-build-isolation --no-deps --editable .
"$python" -c "import cplx_kernels"

# Compiling kernels takes most of the time, so each file gets a process; they share Triton's cache.
run_tests() {
  local log
  log="$out/tests/$(echo "$1" | tr / -).txt"
  OMP_NUM_THREADS=2 "$python" -m pytest --quiet -p no:cacheprovider "$@" >"$log" 2>&1 ||
    { echo "FAILED: see $log"; return 1; }
  echo "$1: $(tail -n 1 "$log")"
}
jobs=()
for file in tests/test_{linear,precision,activations,batched,autograd}.py tests/nn/test_linear.py; do
  run_tests "$file" -k triton &
  jobs+=($!)
done
for file in tests/test_{cuda,large}.py tests/gpu/test_*.py; do
  # Compiling for other chips needs no GPU, and is left to `make test`.
  [[ $file == *test_compil* ]] && continue
  run_tests "$file" &
  jobs+=($!)
done
"$python" -m cplx_kernels check >"$out/check.txt" 2>&1 &
jobs+=($!)
status=0
for job in "${jobs[@]}"; do wait "$job" || status=1; done
cat "$out/check.txt"

"$python" bench/suite.py --device cuda --quick --seconds 0.1 --out "$out"
exit $status
