# Needs only Python 3.11 to 3.13 and make. `make PYTHON=/path/to/python install` picks the interpreter.
SUITABLE = import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c '$(SUITABLE)' 2>/dev/null && echo $$python && break; done)
BIN = .venv/bin

.PHONY: install demo test test-loops lint soak bench quality
.NOTPARALLEL:

install: .venv/.installed

demo: .venv/.installed
	$(BIN)/stream-app demo $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

# The compiled loops as plain Python, and with every index checked. A cached loop would skip that check.
test-loops: .venv/.installed-dev
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest -q tests/model tests/ranking & plain=$$!; \
	cache=$$(mktemp -d); NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$$cache $(BIN)/pytest -q tests/model tests/ranking; \
	checked=$$?; rm -r $$cache; wait $$plain && exit $$checked

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/.installed-dev
	$(BIN)/pytest -m soak
	$(BIN)/python -m tests.faults.soak $(ARGS)

bench: .venv/.installed-dev .venv/.installed-peers
	$(BIN)/python -m benchmarks.speed $(ARGS)

quality: .venv/.installed-peers
	$(BIN)/python -m benchmarks.quality $(ARGS)

$(BIN)/pip:
	$(or $(PYTHON),$(error Python 3.11 to 3.13 is needed; name one with PYTHON=/path/to/python)) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv, which takes a minute the first time"
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	@echo "Installing the $* extra into .venv, which takes a minute the first time"
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch .venv/.installed $@
