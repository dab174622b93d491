PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint

install: .venv/installed
	@sh .ci/system-libraries $(BIN)/python

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/recon demo

# Two processes share the cores, so a thread that waits must not spin.
test: install
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
