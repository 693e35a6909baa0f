#!/usr/bin/env bash
# Runs the tests of compiled code, launches and replays under another Triton, which goes in a folder
# of its own: tests/gpu/other_triton.sh [VERSION [PYTEST ARGUMENTS...]]
set -euo pipefail
cd "$(dirname "$0")/../.."
version=${1:-3.6} python=${PYTHON:-.venv/bin/python}
folder=$PWD/build/triton-$version
[[ -d $folder/triton ]] || "$python" -m pip install --quiet --no-deps --target "$folder" "triton==$version.*"
export PYTHONPATH=$folder${PYTHONPATH:+:$PYTHONPATH}
"$python" -c 'import triton; print("Triton", triton.__version__)'
"$python" -m pytest --quiet tests/gpu/test_{compiled,layer,trust}.py "${@:2}"
