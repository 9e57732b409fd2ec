PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-ray test-rest test-gpu install

demo: install
	$(BIN)/lexmill run argctrl ray=always --out runs/demo

test: install
	CUDA_VISIBLE_DEVICES= $(MAKE) --jobs=3 --keep-going lint test-ray test-rest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The tests on Ray wait much of the time, so the others take the cores that they leave idle.
test-ray: install
	RAY_worker_niceness=0 $(BIN)/pytest -q -m ray

test-rest: install
	OMP_NUM_THREADS=1 nice -n 19 $(BIN)/pytest -q -m 'not ray' -p no:cacheprovider

test-gpu: install
	$(BIN)/pytest -q tests/test_gpu.py

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	@echo "Installing Lexmill into .venv. This takes a few minutes, once."
	PYTHON=$(BIN)/python sh platform/install.sh --editable '.[dev]'
	touch $@
