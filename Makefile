# Each target sets up what it needs in .venv. Give pytest more arguments with ARGS="-k sweep".
PYTHON ?= $(shell command -v python3.11 || echo python3)
VENV ?= .venv
JOBS ?= 3
PINS := constraints.txt

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check
INSTALL := $(PIP) install --quiet --constraint $(PINS) --editable
EVERYTHING := '.[dev,bigquery,clickhouse,delta,iceberg,msk,protobuf,snowflake,spark,trino]'
RUNTIME := $(VENV)/.runtime
DEVELOPMENT := $(VENV)/.development

# Tests and benchmarks start the program many times, and each start would compile it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-fast lint bench soak servers dashboards pins side-pins

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12

demo: $(RUNTIME) ## Run the daemon on an embedded pipeline that loses rows
	$(BIN)/reconciler demo $(ARGS)

test: servers ## Run every test, on real servers
	$(BIN)/python -m pytest --numprocesses $(JOBS) --dist loadfile $(ARGS)

test-fast: $(DEVELOPMENT) ## Run the tests that need no server
	$(BIN)/python -m pytest -m "not stack and not slow" $(ARGS)

lint: $(DEVELOPMENT) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: servers ## Measure speed and memory; wants the machine to itself
	$(BIN)/python -m tests.benchmarks $(ARGS)

soak: $(DEVELOPMENT) ## Run the simulation on 10,000 seeds
	$(BIN)/python -m tests.simulation --seeds 10000 $(ARGS)

servers: $(DEVELOPMENT) ## Fetch the test servers
	$(BIN)/python -m tests.stack install

dashboards: $(DEVELOPMENT) ## Generate the dashboards, and copy them and the alert rules into the chart
	$(BIN)/python -m grafana
	cp grafana/dashboards/*.json deploy/prometheus/rules.yml deploy/helm/cdc-reconciler/files/

pins: | $(BIN)/python ## Pin the versions in .venv; to upgrade a package, upgrade it there first
	$(PIP) install --quiet --editable $(EVERYTHING)
	{ echo "# The versions that development and CI use. Written by 'make pins'."; \
	  $(PIP) list --format=freeze --exclude cdc-reconciler --exclude pip --exclude setuptools; } > $(PINS).new
	mv $(PINS).new $(PINS)

side-pins: $(DEVELOPMENT) ## Pin the emulators' and peers' own environments again; ARGS names some
	$(BIN)/python -m tests.stack pin $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
	  || { echo "$(PYTHON) is not Python 3.11 or later; name one with PYTHON=" >&2; exit 2; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 2; }

$(RUNTIME): pyproject.toml $(PINS) | $(BIN)/python
	$(INSTALL) .
	@touch $@

$(DEVELOPMENT): pyproject.toml $(PINS) | $(BIN)/python
	$(INSTALL) $(EVERYTHING)
	@touch $@ $(RUNTIME)
