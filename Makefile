BIN := .venv/bin
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)
INSTALLED := .venv/.installed

.PHONY: install demo test lint lock docs faults scaling sync

install: $(INSTALLED)

demo: $(INSTALLED)
	$(BIN)/egodata demo

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

faults scaling sync: $(INSTALLED)
	$(BIN)/python -m benchmarks.$@

docs: $(INSTALLED)
	$(BIN)/python docs/write_gates.py

# uv's own lock format names the package index, and this one does not.
lock: | $(UV)
	$(UV) pip compile pyproject.toml --extra dev --universal --python-version 3.12 --no-annotate \
		--custom-compile-command "make lock" --quiet --output-file requirements.lock

$(INSTALLED): pyproject.toml requirements.lock | $(UV)
	$(UV) venv --quiet --allow-existing --python ">=3.12,<3.14" .venv
	$(UV) pip install --quiet --compile-bytecode --python .venv --requirement requirements.lock --editable .
	touch $@

.tools/uv/bin/uv:
	python3 -m venv .tools/uv
	.tools/uv/bin/pip install --quiet "uv>=0.9,<1"
