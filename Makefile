# `make lab` and `make test` need only Python 3.11+ and make. Everything goes into .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The newest CUDA that the NVIDIA driver supports, if there is a driver. `make lab CUDA=` installs no CuPy.
CUDA ?= $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Za-z ]*Version: *\([0-9]*\).*/\1/p' | head -n 1)
GPU_EXTRA = $(shell if [ "0$(CUDA)" -ge 13 ]; then echo cuda13; elif [ "0$(CUDA)" -eq 12 ]; then echo cuda12; fi)

.PHONY: lab test lint screenshots

lab: $(VENV)/has-$(or $(GPU_EXTRA),base)
	$(BIN)/coopviz lab $(ARGS)

test: $(VENV)/has-test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

screenshots: $(VENV)/has-dev
	$(BIN)/python docs/screenshots.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "coopviz needs Python 3.11 or later: set PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

# A stamp for each set of extras that is installed.
$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check -e ".$(if $(filter base,$*),,[$*])"
	@touch $@
