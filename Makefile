PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint docs gpu-check

demo: .venv/installed
	$(BIN)/bestow demo

# One thread a worker: the workers already fill the cores.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed-dev
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs

# To use an environment that has CUDA already and install nothing, and to run
# only some parts:
#   make gpu-check CUDA_PYTHON=/path/to/python PARTS='step fit'
gpu-check: RUN := $(or $(CUDA_PYTHON),$(BIN)/python)
gpu-check: $(if $(CUDA_PYTHON),,.venv/installed-dev)
	@$(RUN) -m benchmarks.gpu_check $(if $(PARTS),--parts $(PARTS))

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: setup.cfg constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev,catboost,dask,delta,duckdb,excel,gpu,ogb,serve,sql,text]'
	touch $@ .venv/installed
