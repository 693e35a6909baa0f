PYTHON ?= python3
VENV ?= .venv
OUT ?= results
# The versions of torch that the wheel has a binding for, oldest first, and where their environments stay.
TORCH ?= 2.11.0 2.13.0 2.14.1
# One that the wheel has no binding for.
OTHER_TORCH ?= 2.12.1
MATRIX ?= $(or $(TMPDIR),/tmp)/torch-matrix
BIN := $(VENV)/bin
CXX_SOURCES := $(shell find csrc bench tests -name '*.h' -o -name '*.cpp')

.PHONY: demo quick test lint sanitize sanitized-library races bench gpu other-triton
.PHONY: docs oldest-torch wheel release-check macos

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "cmake>=3.24" ninja

$(VENV)/.installed: pyproject.toml setup.py CMakeLists.txt $(filter csrc/cpu/%,$(CXX_SOURCES)) | $(BIN)/python
	CPLX_KERNELS_REQUIRED=1 $(BIN)/pip install --quiet --editable .
	$(BIN)/python -c "import cplx_kernels"
	touch $@

$(VENV)/.tools: tests/requirements.txt tests/peers.txt | $(VENV)/.installed
	$(BIN)/pip install --quiet --requirement tests/requirements.txt
	$(BIN)/pip install --quiet --no-deps --requirement tests/peers.txt
	touch $@

demo: $(VENV)/.installed
	$(BIN)/python -m cplx_kernels bench
	$(BIN)/cplx-mlp train --data quadrants --out runs/demo-$$(date +%Y%m%d-%H%M%S)

test: $(VENV)/.tools
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

# The layers' values on AVX2 and the reference path, and the files of earlier releases.
QUICK := $(patsubst %,tests/ops/product/test_%.py,linear batched misuse) \
	$(patsubst %,tests/ops/%/test_values.py,activation conv norm) tests/nn tests/released
QUICK_OPTIONS := --quiet --numprocesses auto --maxprocesses 4 -k "not triton and not generic and not avx512"
quick: $(VENV)/.tools
	OMP_NUM_THREADS=1 $(BIN)/pytest $(QUICK_OPTIONS) $(QUICK)

OLDEST := $(MATRIX)/torch-$(firstword $(TORCH))
$(OLDEST)/.tools: pyproject.toml tests/requirements.txt tests/peers.txt
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/python -c "import sys, tomllib; \
		print(*tomllib.load(sys.stdin.buffer)['project']['dependencies'], sep='\n')" \
		< pyproject.toml > $(OLDEST)/requirements.txt
	$(OLDEST)/bin/pip install --quiet torch==$(firstword $(TORCH)) \
		--requirement $(OLDEST)/requirements.txt --requirement tests/requirements.txt
	$(OLDEST)/bin/pip install --quiet --no-deps --requirement tests/peers.txt
	touch $@

# The quick tests on the oldest torch, and those of the code that relies on torch's private functions.
oldest-torch: $(VENV)/.installed $(OLDEST)/.tools
	CI=true OMP_NUM_THREADS=1 PYTHONPATH=$(CURDIR):$(CURDIR)/python $(OLDEST)/bin/pytest $(QUICK_OPTIONS) $(QUICK) \
		tests/pytorch/test_transforms.py tests/pytorch/test_derivatives.py tests/adapt/test_api.py

wheel:
	PYTHON=$(PYTHON) scripts/wheel.sh $(MATRIX) $(TORCH)

release-check: wheel
	PYTHON=$(PYTHON) tests/install/release_check.sh $(MATRIX) $(OTHER_TORCH) $(TORCH)

macos:
	PYTHON=$(PYTHON) tests/install/macos.sh

docs: $(VENV)/.tools
	$(BIN)/mkdocs build --strict

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

# A target of its own, so that it can be built while pip is still installing.
sanitized-library: | $(BIN)/python
	unset MAKEFLAGS; PATH="$(abspath $(BIN)):$$PATH"; cmake -G Ninja -S . -B build/sanitize -DCPLX_SANITIZE=ON >/dev/null \
		&& cmake --build build/sanitize

sanitize: sanitized-library $(VENV)/.tools
	PATH="$(abspath $(BIN)):$$PATH" scripts/sanitize.sh

races: $(VENV)/.tools
	PATH="$(abspath $(BIN)):$$PATH" scripts/races.sh

bench: $(VENV)/.tools
	$(BIN)/python bench/suite.py --out $(OUT)
	$(BIN)/python bench/convolutions.py --out $(OUT)
	$(BIN)/python bench/whole_models.py --out $(OUT)
	$(BIN)/python bench/odd_convolutions.py --out $(OUT)
	$(BIN)/python bench/layers.py --out $(OUT)/layers.json
	$(BIN)/python bench/peak.py --out $(OUT)/peak.json
	$(BIN)/python -m bench.tiny --out $(OUT)/tiny.json
	$(BIN)/python -m bench.streaming --out $(OUT)/streaming.json
	$(BIN)/python -m bench.activations --out $(OUT)/activations.json
	$(BIN)/python -m bench.derivatives --out $(OUT)/derivatives.json
	$(BIN)/python -m bench.sequences --out $(OUT)/sequences.json

# The GPU route under the oldest Triton that it supports. `make test` has only the newest.
other-triton: $(VENV)/.tools
	PYTHON=$(BIN)/python tests/gpu/other_triton.sh 3.6

# Uses the Python that is there, with its torch and Triton, and needs no network.
MINUTES ?= 8
DEVICE ?= cuda
gpu:
	$(PYTHON) -m scripts.gpu.run $(STAGES) --out "$(OUT)" --minutes $(MINUTES) --device $(DEVICE)

# The kernels' values on 64-bit Arm, cross-compiled and emulated.
.PHONY: arm
arm:
	tests/arm/run.sh
