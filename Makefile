PYTHON ?= python3
BIN := .venv/bin
ifeq ($(OS),Windows_NT)
PYTHON := python
BIN := .venv/Scripts
endif

.PHONY: run test test-fast lint

run: .venv/installed
	$(BIN)/python -m gcm app

test: .venv/installed-test
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

test-fast: .venv/installed-test
	$(BIN)/python -m pytest -m "not slow and not browser"

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements.txt
	@echo done > $@

.venv/installed-test: .venv/installed
	$(BIN)/python -m pip install -e ".[test]"
	$(BIN)/python -m scripts.browser
	@echo done > $@
