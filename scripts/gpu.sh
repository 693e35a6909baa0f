#!/usr/bin/env bash
# Builds, benchmarks, tests and tunes on this machine's GPU, offline, and writes everything to a
# folder. Time on a GPU may be short, so the steps go by what they tell, each has a time limit, a
# failure stops no later step, and output is written as it comes.
set -uo pipefail
out=$(realpath -m "${1:?usage: gpu.sh FOLDER}")
python=${PYTHON:-python3}
cd "$(dirname "$0")/.." || exit
export PYTHONUNBUFFERED=1 CPLX_KERNELS_REQUIRED=1

# step NAME SECONDS COMMAND...: the output goes to NAME.txt, and the outcome to steps.txt.
step() {
  local name=$1 limit=$(($2 * ${PATIENCE:-1})) start=$SECONDS status outcome
  shift 2
  timeout --kill-after 10 "$limit" "$@" >"$out/$name.txt" 2>&1 </dev/null
  status=$?
  case $status in
    0) outcome=passed ;;
    124 | 137) outcome="FAILED (out of time)" ;;
    *) outcome="FAILED (status $status)" ;;
  esac
  echo "$name: $outcome after $((SECONDS - start)) s" | tee -a "$out/steps.txt"
  return $status
}

require() {
  step "$@" || { cat "$out/$1.txt" >&2 && exit 1; }
}

run_tests() {
  OMP_NUM_THREADS=2 step "tests/${1//\//-}" 420 "$python" -m pytest --verbose -p no:cacheprovider "$@"
}

mkdir -p "$out/tests" && : >"$out/steps.txt" || exit
require device 60 "$python" -c \
  'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no GPU here")'
require install 600 "$python" -m pip install --no-index --no-build-isolation --no-deps --editable .
require import 300 "$python" -c "import cplx_kernels"

# One shape for each route, beside native. The benchmark checks each result before it times it.
step first-benchmark 240 "$python" -m cplx_kernels bench --seconds 0.05 \
  --shape 128,207,207 --shape 16384,256,256 --shape 4096,4096,4096
cat "$out/first-benchmark.txt"

# Compiling kernels takes most of the time, so each file gets a process; they share Triton's cache.
for file in tests/ops/product/test_{linear,precision,batched,autograd}.py tests/nn/test_linear.py \
  tests/ops/activation/test_values.py tests/ops/conv/test_{values,precision}.py tests/ops/norm/test_{values,batch}.py; do
  run_tests "$file" -k triton &
done
for file in tests/ops/product/test_large.py tests/gpu/test_*.py; do
  # Compiling for other chips needs no GPU, and is left to `make test`.
  [[ $file == *test_compiled* ]] || run_tests "$file" &
done
step check 420 "$python" -m cplx_kernels check &
wait

step suite 420 "$python" bench/suite.py --device cuda --quick --seconds 0.1 --out "$out" ||
  step tables 60 "$python" bench/report.py "$out" # of the sections that were finished
step convolutions 300 "$python" bench/convolutions.py --device cuda --seconds 0.1 --out "$out"
step whole-models 300 "$python" bench/whole_models.py --device cuda --seconds 1 --out "$out"
# Last, so that all the figures above are those of the built-in rule.
step tune 600 "$python" -m cplx_kernels tune --seconds 0.1 --out "$out/tune.json"
! grep -q FAILED "$out/steps.txt"
