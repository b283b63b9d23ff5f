# Needs only Python 3.11 or later, git and make. Everything else is installed into .venv.
PYTHON ?= $(firstword $(foreach name,python3 python3.14 python3.13 python3.12 python3.11,\
	$(shell $(name) -c 'import sys; sys.version_info >= (3, 11) and print("$(name)")' 2>/dev/null)))
BIN := .venv/bin
RUNTIME := .venv/.runtime
TOOLS := .venv/.tools
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: help install demo test test-slow test-install test-agents test-github test-sandbox test-cluster lint check bench night soak screenshots

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

install: $(TOOLS) ## Install Tower and the development tools into .venv

demo: $(RUNTIME) ## Open the demo; needs no key, model or network
	$(BIN)/tower demo

test: $(TOOLS) ## Run the tests
	$(BIN)/python -m pytest -n 2 -m 'not slow'

test-slow: $(TOOLS) ## Run the tests that crash engines, drive whole scenarios or press random keys
	$(BIN)/python -m pytest -n 2 -m slow

test-install: $(TOOLS) ## Install from a wheel and from a git URL, and fly the demo from each
	TOWER_INSTALL_TESTS=1 $(BIN)/python -m pytest tests/e2e/test_install.py

test-agents: $(TOOLS) ## Test against the real agent CLIs, which npm installs into .cache
	sh tests/agents/run -n 3 --dist worksteal

test-github: $(TOOLS) ## Test sources and pull requests with the real gh, against a stand-in for GitHub
	sh tests/github/run -n 2 --dist worksteal

test-sandbox: $(TOOLS) ## Install packages in the sandbox with the real pip, uv, npm, pnpm, cargo and go
	sh tests/installs/run -n 2 --dist worksteal

test-cluster: $(TOOLS) ## Test runs on other hosts, which are namespaces of this machine, over real Dask
	sh tests/cluster/run -n 3 --dist worksteal

lint: $(TOOLS) ## Check style, types and the contracts between packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

check: lint test ## Lint and test

bench: $(TOOLS) ## Measure Tower beside its peers
	$(BIN)/python -m tests.bench $(BENCH)

night: $(TOOLS) ## Work 30 tasks on two real projects with the real CLIs, then check the morning's screen
	sh tests/night/run -n 2

soak: $(TOOLS) ## Crash the engine over and over under load
	TOWER_SOAK=1 $(BIN)/python -m pytest -s tests/engine/crashes/test_chaos.py tests/engine/crashes/test_task_chaos.py

screenshots: $(TOOLS) ## Remake screenshots/ from the running demo
	$(BIN)/python -m scripts.screenshots

$(BIN)/pip:
	$(if $(PYTHON),,$(error Tower needs Python 3.11 or later; install it, or set PYTHON=/path/to/python))
	$(PYTHON) -m venv .venv

$(RUNTIME): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Tower into .venv"
	@$(INSTALL) --editable .
	@touch $@

$(TOOLS): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Tower and the development tools into .venv"
	@$(INSTALL) --editable '.[dev]'
	@touch $(RUNTIME) $@
