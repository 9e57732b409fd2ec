PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test install

demo: install
	$(BIN)/lexmill run argctrl ray=always --out runs/demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	@echo "Installing Lexmill into .venv. This takes a few minutes, once."
	PYTHON=$(BIN)/python sh platform/install.sh --editable '.[dev]'
	touch $@
