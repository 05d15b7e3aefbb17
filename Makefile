PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
export DAGSTER_DISABLE_TELEMETRY := 1

.PHONY: demo ui test test-slow test-spark test-engine test-secure test-ui lint benchmark lock

demo: $(VENV)/runtime.done
	@$(BIN)/hdfs-assets demo

ui: $(VENV)/runtime.done
	@$(BIN)/hdfs-assets sandbox --ui

test: $(VENV)/dev.done
	$(BIN)/pytest -m "not (slow or spark or engine or secure or ui)"

test-slow test-spark test-secure test-ui: test-%: $(VENV)/dev.done
	$(BIN)/pytest -m $*

# Once on the locked Spark 3.5, and once with Spark 4 in front of it.
test-engine: $(VENV)/dev.done $(VENV)/spark4.done
	$(BIN)/pytest -m engine
	PYTHONPATH=$(abspath $(VENV))/spark4 $(BIN)/pytest -m engine

lint: $(VENV)/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/dev.done
	$(MAKE) VENV=$(VENV)-plain $(VENV)-plain/runtime.done
	PLAIN_PYTHON=$(VENV)-plain/bin/python $(BIN)/python -m benchmarks $(SUITES)

COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
	pyproject.toml --extra ui --extra hive --extra postgres

lock:
	$(COMPILE) --extra spark --group dev --output-file requirements-dev.txt
	$(COMPILE) --constraint requirements-dev.txt --output-file requirements.txt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/runtime.done: requirements.txt pyproject.toml | $(BIN)/python
	@echo "Installing into $(VENV), which takes a minute or two the first time."
	@$(PIP) --requirement requirements.txt
	@$(PIP) --no-deps --editable .
	@touch $@

$(VENV)/dev.done: requirements-dev.txt $(VENV)/runtime.done
	$(PIP) --requirement requirements-dev.txt
	@touch $@

$(VENV)/spark4.done: requirements-spark4.txt | $(BIN)/python
	$(PIP) --no-deps --upgrade --target $(VENV)/spark4 --requirement requirements-spark4.txt
	@touch $@
