#!/usr/bin/env bash
# Builds a source distribution and a wheel into dist/, installs them outside the checkout, and runs
# their self-check: the wheel's under every given torch, and the source's under the first. This
# downloads several GB, so CI does not run it. The environments stay in FOLDER for the next run.
#
#   tests/install/release_check.sh FOLDER TORCH_VERSION...
set -euo pipefail

(($# > 1)) || { echo "usage: $0 FOLDER TORCH_VERSION..." >&2 && exit 2; }
root=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "$1" "$root/dist"
cd "$1" # outside the checkout, whose package would shadow the installed one
shift
unset PYTHONPATH CPLX_KERNELS_BACKEND

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CPLX_KERNELS_CACHE=$scratch/cache # one for all versions, as after an upgrade of torch

# Only what git tracks: the leavings of an earlier build could hide a file that the release lacks.
mkdir "$scratch/source"
git -C "$root" ls-files -z | tar -C "$root" --null --files-from - -c | tar -C "$scratch/source" -x
"${PYTHON:-python3}" -m venv "$scratch/builder"
"$scratch/builder/bin/pip" install --quiet build
"$scratch/builder/bin/python" -m build --outdir "$scratch/dist" "$scratch/source" >"$scratch/log" 2>&1 ||
    { cat "$scratch/log" && exit 1; }
cp "$scratch"/dist/* "$root/dist"

failed=()
check() {
    local package=$1 bin=torch-$2/bin title
    title="$(basename "$1") on torch $2"
    echo "== $title"
    "${PYTHON:-python3}" -m venv "torch-$2"
    "$bin/pip" uninstall --quiet --quiet --yes cplx-kernels
    "$bin/pip" install --quiet --no-cache-dir "torch==$2" "$package"
    { "$bin/python" -m cplx_kernels check && "$bin/cplx-mlp" --help >/dev/null; } || failed+=("$title")
}

check "$scratch"/dist/*.tar.gz "$1"
for version in "$@"; do
    check "$scratch"/dist/*.whl "$version"
done

if ((${#failed[@]})); then
    printf 'failed: %s\n' "${failed[@]}"
    exit 1
fi
echo "passed on torch $*"
