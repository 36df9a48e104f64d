# Each target sets up its own virtual environment, so only Python 3.11 or later and make are needed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test quick lint wheels scanner

demo: $(VENV)/.has-full
	$(BIN)/python -m attnindex demo

test: $(VENV)/.has-test
	$(BIN)/python -m pytest $(ARGS)

quick: $(VENV)/.has-test
	$(BIN)/python -m pytest -m "not slow" $(ARGS)

lint: $(VENV)/.has-dev
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports

# Wheels with compiled kernels, in dist/. For one platform alone: ARGS="--target android-arm64".
wheels: $(VENV)/.has-wheels
	$(BIN)/python -m tools.wheels $(ARGS)

# A static page that recognises an index's objects with the camera: ARGS="shop.attn site".
scanner: $(VENV)/.has-wheels
	$(BIN)/python -m tools.wheels --target pyodide
	$(BIN)/python examples/scanner/build.py $(ARGS)

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	touch $@

# A stamp for each extra, such as .venv/.has-neural. The install is editable, so numba compiles the kernels.
$(VENV)/.has-%: pyproject.toml | $(VENV)/.created
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
