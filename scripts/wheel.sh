#!/usr/bin/env bash
# Builds a source distribution and a wheel for this Python into dist/. The wheel holds a binding for
# each given torch. Those are installed in FOLDER, which takes several GB each, and stay there.
#
#   scripts/wheel.sh FOLDER TORCH_VERSION...
set -euo pipefail

(($# > 1)) || { echo "usage: $0 FOLDER TORCH_VERSION..." >&2 && exit 2; }
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
mkdir -p "$1" "$root/dist"
matrix=$(cd "$1" && pwd)
shift
unset PYTHONPATH

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tools=$scratch/tools/bin
quietly() { "$@" >"$scratch/log" 2>&1 || { cat "$scratch/log" >&2 && exit 1; }; }

# Only what git tracks: the leavings of an earlier build could hide a file that the release lacks.
mkdir "$scratch/source"
git -C "$root" ls-files -z | tar -C "$root" --null --files-from - -c | tar -C "$scratch/source" -x
"$python" -m venv "$scratch/tools"
quietly "$tools/pip" install auditwheel build patchelf wheel
echo "== the kernel library"
CPLX_KERNELS_REQUIRED=1 quietly "$tools/python" -m build --outdir "$scratch/plain" "$scratch/source"
quietly "$tools/wheel" unpack --dest "$scratch/unpacked" "$scratch"/plain/*.whl

for version in "$@"; do
  echo "== the binding for torch $version"
  "$python" -m venv "$matrix/torch-$version"
  quietly "$matrix/torch-$version/bin/pip" install "torch==$version"
  (cd "$scratch"/unpacked/* && CPLX_KERNELS_BACKEND=reference quietly \
    "$matrix/torch-$version/bin/python" -B -c \
    "from cplx_kernels._runtime import binding, compiler; compiler.build(binding.in_wheel())")
done

cd "$scratch"
quietly "$tools/wheel" pack unpacked/*
read -r python_tag abi_tag < <("$tools/python" -c \
  "from packaging.tags import sys_tags; tag = next(sys_tags()); print(tag.interpreter, tag.abi)")
quietly "$tools/wheel" tags --remove --python-tag "$python_tag" --abi-tag "$abi_tag" ./*.whl
# Torch's libraries and the kernel library are loaded before a binding is.
PATH=$tools:$PATH quietly auditwheel repair --strip --wheel-dir repaired \
  --exclude 'libtorch*' --exclude 'libc10*' --exclude libcplx_cpu.so ./*.whl
cp plain/*.tar.gz repaired/*.whl "$root/dist"
echo "built dist/$(basename plain/*.tar.gz) and dist/$(basename repaired/*.whl)"
