PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
PYTEST = OMP_WAIT_POLICY=passive .venv/bin/pytest --numprocesses 2

.PHONY: report squad test test-quick lint drift

report: .venv/installed
	.venv/bin/qa sweep

squad: .venv/installed
	.venv/bin/qa sweep --profile cpu

test: .venv/installed
	$(PYTEST) --dist loadfile

test-quick: .venv/installed
	$(PYTEST) -m 'not slow'

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

drift: .venv/installed
	@.venv/bin/qa drift

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "Python 3.14 or newer is needed: make PYTHON=/path/to/python")'
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
