PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Bytecode is compiled at install, because without it every command starts three times as slowly.
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt
# One worker more than two cores, because flow tests spend much of their time waiting for servers.
PYTEST := $(BIN)/pytest -n 3 --dist loadgroup

.PHONY: install demo test test-slow test-latest lint bench reference

install: $(VENV)/.installed

demo: install
	$(BIN)/fitmill demo

test: lint
	$(PYTEST)

test-slow: $(VENV)/.dev
	$(PYTEST) -m slow

# What `pip install .` gives today: the newest Python on the PATH, and no pins.
NEWEST_PYTHON ?= $(shell for minor in $$(seq 40 -1 15); do command -v python3.$$minor && break; done)
LATEST := $(VENV)/latest
test-latest: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(or $(NEWEST_PYTHON),$(PYTHON)) $(LATEST)
	$(BIN)/uv pip install --quiet --python $(LATEST) --compile-bytecode --upgrade --editable '.[dev]'
	$(LATEST)/bin/pytest -n 2 --dist loadgroup tests/test_internals.py tests/test_contract.py \
		tests/loans/test_models.py tests/reading/test_files.py tests/flows/test_loans.py tests/flows/test_serve.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.peers
	$(BIN)/python -m benchmarks $(PARTS)

reference: install
	$(BIN)/python docs/reference.py

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt uv

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	$(BIN)/python -m compileall -q fitmill flows tasks
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(INSTALL) --editable '.[dev]'
	touch $@

# LIBMF's default build is less than half as fast as it can be.
LIBMF_FLAGS := -O3 -march=native -DUSEAVX -DUSEOMP -fopenmp
$(VENV)/.peers: $(VENV)/.dev
	IMPLICIT_DISABLE_CUDA=1 $(INSTALL) cmfrec implicit lightgbm myfm
	-$(INSTALL) --only-binary catboost catboost  # Only loans-accuracy needs it.
	CFLAGS="$(LIBMF_FLAGS)" CXXFLAGS="$(LIBMF_FLAGS)" LDFLAGS=-fopenmp $(INSTALL) --no-cache --no-binary libmf libmf
	touch $@
