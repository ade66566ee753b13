PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: run test lint faults bench reproduce

run: .venv/.core  ## A whole sweep on the synthetic cohort; ARGS="key=value ..." changes it
	$(BIN)/python sweeps/rlmil_pareto.py $(ARGS)

test: .venv/.extras
	$(BIN)/pytest $(ARGS)

lint: .venv/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults: .venv/.extras  ## Seeded random kills of workers, nodes and drivers on a local cluster
	$(BIN)/python -m benchmarks.engine.faults $(ARGS)

bench: .venv/.extras  ## Rewrites the figures in docs/benchmarks.md; ARGS=--help lists the parts
	$(BIN)/python -m benchmarks $(ARGS)

reproduce: .venv/.extras  ## results/reference/, from DATA=FOLDER
	$(BIN)/python -m benchmarks.reproduce $(DATA) $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/.extras: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[text,s3,peers,test]'
	touch $@ .venv/.core
