PYTHON ?= python3
VENV ?= .venv
INSTALL = $(VENV)/bin/uv pip install -q --python $(VENV)/bin/python

.PHONY: demo torch test test-thorough lint

demo: $(VENV)/.core
	$(VENV)/bin/einpgm marginals asia examples/patients.csv -t lung -t tub

torch: $(VENV)/.dev  # whose tests are otherwise skipped
	$(INSTALL) --no-cache "torch>=2.16"

test: $(VENV)/.dev
	$(VENV)/bin/pytest -q -n 2

test-thorough: $(VENV)/.dev  # every seed on JAX too, which takes hours
	EINPGM_THOROUGH=1 $(VENV)/bin/pytest -q -n auto

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(VENV)/pyvenv.cfg
	$(VENV)/bin/pip install -q -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(VENV)/pyvenv.cfg
	$(VENV)/bin/pip install -q uv
	$(INSTALL) -e ".[dev]" "pgmpy>=1.1.2"  # a peer in the tests; it declares Python 3.14 at most, which uv lets pass
	touch $@
