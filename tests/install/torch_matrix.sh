#!/usr/bin/env bash
# Builds one wheel, and runs its self-check under each supported torch. This downloads several GB,
# so CI does not run it. The environments stay in FOLDER, and the next run uses them again.
#
#   tests/install/torch_matrix.sh FOLDER [TORCH_VERSION...]
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "${1:?usage: $0 FOLDER [TORCH_VERSION...]}"
cd "$1" # outside the checkout, whose package would shadow the wheel's
shift
(($#)) || set -- 2.11.0 2.13.0 2.14.1
unset PYTHONPATH

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CPLX_KERNELS_CACHE=$scratch/cache # one for all versions, as after an upgrade of torch
python3 -m pip wheel --quiet --no-deps --wheel-dir "$scratch" "$root"

failed=()
for version in "$@"; do
    echo "== torch $version"
    python3 -m venv "torch-$version"
    python=torch-$version/bin/python
    "$python" -m pip install --quiet "torch==$version" numpy
    "$python" -m pip install --quiet --no-deps --force-reinstall "$scratch"/*.whl
    "$python" -m cplx_kernels check || failed+=("$version")
done

if ((${#failed[@]})); then
    echo "failed on torch ${failed[*]}"
    exit 1
fi
echo "passed on torch $*"
