# By its version if possible, since an old .venv may be active.
PYTHON ?= $(shell command -v python3.15 || echo python3)
BIN := .venv/bin
INSTALL := pip install --quiet --only-binary :all:
NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 15))

ifneq ($(wildcard ../shared/data),)
export STEADYLIFT_DATA ?= $(abspath ../shared/data)
endif

.PHONY: book pdf test lint lab bench peers pins

book: .venv/.book
	@$(BIN)/steadylift book $(ARGS)

pdf: .venv/.book
	$(BIN)/$(INSTALL) --constraint requirements-dev.txt --editable ".[pdf]"
	@$(BIN)/steadylift book --pdf $(ARGS)

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy --num-workers 2

lab: .venv/.book
	$(BIN)/pip install --quiet --constraint requirements.txt --editable ".[lab]"
	$(BIN)/jupyter lab notebooks

bench: .venv/.dev
	$(BIN)/python benchmarks/speed.py $(ARGS)

# The peer libraries have no wheels for 3.15. Even on 3.14, causalml needs a C++ compiler.
peers:
	python3.14 -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --group peers

# Needs uv.
pins:
	uv pip compile pyproject.toml $(PIN) --extra dev --output-file requirements-dev.txt
	uv pip compile pyproject.toml $(PIN) --constraint requirements-dev.txt --output-file requirements.txt
PIN := --quiet --upgrade --universal --python-version 3.15 --no-annotate --custom-compile-command "make pins"

# A .venv that an older Python made is out of date, however new its files are.
ifneq ($(shell $(BIN)/python -c 'import pip; $(NEW_ENOUGH)' 2>/dev/null && echo usable),usable)
.PHONY: .venv/pyvenv.cfg
endif

.venv/pyvenv.cfg:
	@$(PYTHON) -c '$(NEW_ENOUGH)' || { echo "Steadylift needs Python 3.15. Install it, or set PYTHON."; exit 2; }
	$(PYTHON) -m venv --clear .venv

.venv/.book: .venv/pyvenv.cfg requirements.txt pyproject.toml
	@echo "Installing the pinned packages into .venv"
	$(BIN)/$(INSTALL) --requirement requirements.txt --editable .
	@touch $@

.venv/.dev: .venv/.book requirements-dev.txt
	$(BIN)/$(INSTALL) --requirement requirements-dev.txt
	@touch $@
