PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# A process for each core is quicker than threads, on models this small.
# Plug-ins are named, since pytest would otherwise recompile every installed package that has one.
# The empty -m brings back the slow tests, which plain pytest leaves out.
PYTEST := OMP_NUM_THREADS=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -p xdist -p hypothesispytest \
	--numprocesses auto --maxprocesses 4 --dist worksteal -m ""
DEV_EXTRAS := dev,local,bbob,benepar,dask,dspy,gepa,litellm,promptolution
BUILD_SITE := $(BIN)/python -m zensical build --strict --clean

.PHONY: demo test test-plain test-oldest lint docs site constraints

demo: $(VENV)/.installed
	$(BIN)/optikit compare demo

test: $(VENV)/.installed-dev
	PATH="$(BIN):$$PATH" $(PYTEST)

# It installs the wheel, with no extra and so with no torch. An earlier build's files would join the wheel.
test-plain: $(VENV)/.installed-dev
	rm -rf build
	$(PYTHON) -m venv --clear --without-pip $(VENV)/plain
	$(BIN)/uv pip install --quiet --python $(VENV)/plain --constraint constraints.txt --reinstall-package optikit \
		. pytest hypothesis
	$(VENV)/plain/bin/pytest --override-ini pythonpath=tests tests/test_plain_install.py

# uv picks torch too. On Linux that is the CUDA build, of 5 GB, unless UV_TORCH_BACKEND=cpu is set.
test-oldest: $(VENV)/.installed-dev
	$(PYTHON) -m venv --clear $(VENV)/oldest
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(VENV)/oldest --resolution lowest-direct \
		--editable ".[$(DEV_EXTRAS)]"
	scripts/install-spacy-model.sh $(VENV)/oldest/bin/python
	PATH="$(VENV)/oldest/bin:$$PATH:$(VENV)/llama/bin" $(PYTEST)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.installed-dev
	$(BIN)/python -m scripts.references
	$(BUILD_SITE)

site: $(VENV)/.installed-dev
	$(BUILD_SITE)

# torch is left out, since its build depends on the machine.
constraints: $(VENV)/.installed-dev
	$(BIN)/python -m pip install --quiet --upgrade --upgrade-strategy eager --editable ".[$(DEV_EXTRAS)]" \
		"torch==$$($(BIN)/python -c 'import torch; print(torch.__version__)')"
	$(BIN)/python -m pip freeze --exclude-editable --exclude torch --exclude en_core_web_sm > constraints.txt

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	scripts/install-torch.sh $(BIN)/python
	$(INSTALL) ".[local]"
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(INSTALL) ".[$(DEV_EXTRAS)]"
	scripts/install-spacy-model.sh $(BIN)/python
	touch $@
