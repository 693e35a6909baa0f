#!/usr/bin/env bash
# Installs what `make wheel` left in dist/ outside the checkout, and runs its self-check. This
# downloads several GB, so CI does not run it. The environments stay in FOLDER for the next run.
#
#   tests/install/release_check.sh FOLDER OTHER_TORCH TORCH_OF_THE_WHEEL...
set -euo pipefail

(($# > 2)) || { echo "usage: $0 FOLDER OTHER_TORCH TORCH_OF_THE_WHEEL..." >&2 && exit 2; }
root=$(cd "$(dirname "$0")/../.." && pwd)
newest() { ls -t "$@" | sed -n 1p; }
wheel=$(newest "$root"/dist/*.whl) source=$(newest "$root"/dist/*.tar.gz) other=$2
mkdir -p "$1"
cd "$1" # outside the checkout, whose package would shadow the installed one
shift 2
unset PYTHONPATH CPLX_KERNELS_BACKEND CPLX_KERNELS_REQUIRED

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "failed: $title" >&2' ERR
set -o errtrace
export CPLX_KERNELS_CACHE=$scratch/cache

# install PACKAGE TORCH_VERSION REMARK
install() {
  title="$(basename "$1") on torch $2, $3" bin=$PWD/torch-$2/bin
  echo "== $title"
  "${PYTHON:-python3}" -m venv "torch-$2"
  "$bin/pip" uninstall --quiet --quiet --yes cplx-kernels
  "$bin/pip" install --verbose --no-cache-dir "torch==$2" "$1" >"$scratch/log" 2>&1 ||
    { cat "$scratch/log" && false; }
}

# No program can be found, and not even root can write below this home.
bare() { env -i PATH=/dev/null HOME=/dev/null/home "$@"; }

for version in "$@"; do
  install "$wheel" "$version" "with no compiler, headers or writable home"
  bare "$bin/python" "$root/tests/install/bare_import.py"
  bare "$bin/python" -m cplx_kernels check
  bare "$bin/cplx-mlp" --help >/dev/null
done

install "$wheel" "$other" "for which it has to build the binding"
"$bin/python" -m cplx_kernels check
ls "$CPLX_KERNELS_CACHE"/*/*.so >/dev/null

CXX=no-such-compiler install "$source" "$other" "with no compiler"
grep "plain torch" "$scratch/log"
"$bin/cplx-mlp" train --epochs 1 --device cpu --out "$scratch/run" | grep "on reference"

install "$source" "$other" "with a compiler"
"$bin/python" -m cplx_kernels check
echo "passed on torch $* and $other"
