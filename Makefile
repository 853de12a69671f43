PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo test integration check format reference constraints

# Where Python writes no bytecode, each process that a test starts would compile the source anew.
install: $(VENV)/.developer
	@$(BIN)/python -m compileall -q eval_pipeline

$(VENV)/.user: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11+ is needed: make PYTHON=python3.11")'
	@echo "Installing eval-pipeline into $(VENV). This happens once, and takes a minute or two."
	@$(PYTHON) -m venv $(VENV)
	@$(PIP) --editable .
	@touch $@

$(VENV)/.developer: $(VENV)/.user
	@echo "Adding the test and lint tools to $(VENV)."
	@$(PIP) --editable '.[dev]'
	@touch $@

demo: $(VENV)/.user
	@echo "Evaluating the sample handbook (corpus/, assets/suite.yaml) against its baseline."
	$(BIN)/eval-pipeline run

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m 'not integration'

# Needs Chromium on PATH (or in $CHROMIUM), Redis, PostgreSQL, git, a package index and Hugging Face's hub.
# These tests often wait for a server or a download, so three workers keep two cores busy.
integration: install
	@$(PIP) --editable '.[local]'
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m integration

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

reference: install
	$(BIN)/eval-pipeline checks --format md > docs/catalogue.md
	$(BIN)/eval-pipeline checks --format schema > docs/suite.schema.json

# Pins what pyproject.toml newly needs. UPGRADE=--upgrade also moves the existing pins.
constraints:
	$(BIN)/uv pip compile pyproject.toml --extra dev --extra local --extra rerank --universal --python-version 3.11 \
		--no-header --no-annotate --quiet $(UPGRADE) --output-file constraints.txt
