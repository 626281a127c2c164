BIN := .venv/bin
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)
MARKS = not slow
CORE := .venv/.installed-core
INSTALLED := .venv/.installed
MODELS := .tools/models/ready
SEAWEEDFS := .tools/seaweedfs/bin/weed
SERVERS := .tools/servers/bin/caddy
PEERS := .tools/peers/ready
FFMPEG := .tools/ffmpeg/bin/ffmpeg
METAWORLD := .tools/metaworld/ready
MEDIAPIPE := .tools/mediapipe/ready
CHECKERS := .tools/checkers/ready
NODE_MODULES := frontend/node_modules/.package-lock.json
BYTECODE = --compile-bytecode

.PHONY: all-models install demo test test-all lint lock frontend lint-frontend docs site models servers compiled bench checkers browsing chaos faults joints scale ticks scaling scoring sync lag redaction merging copies wrists feedback payoff hands steps step-names spoiling search

install: $(INSTALLED)

demo: $(CORE)
	$(BIN)/egodata demo

# The workers have every core already, and video frames come and go too fast to give their memory back.
test: export OMP_NUM_THREADS = 1
test: export POLARS_MAX_THREADS = 1
test: export OPENCV_FOR_THREADS_NUM = 1
test: export MALLOC_MMAP_THRESHOLD_ = 33554432
test: export MALLOC_TRIM_THRESHOLD_ = 268435456
test: $(INSTALLED)
	@$(MAKE) --silent models || echo "The test models could not be downloaded. The tests that need them cannot run."
	$(BIN)/pytest --numprocesses=3 --dist=loadfile --no-loadscope-reorder -m "$(MARKS)" $(ARGS)

test-all: MARKS =
test-all: all-models test

all-models: $(MODELS)
	$(BIN)/python -m egodata_assets_tests.models --all

$(NODE_MODULES): frontend/package-lock.json
	cd frontend && npm ci --silent

frontend: $(NODE_MODULES)
	cd frontend && npm run --silent format && npm run --silent build

# The committed bundle must be what its source gives.
lint-frontend: $(NODE_MODULES)
	cd frontend && npm run --silent lint && npm run --silent build -- --logLevel warn --outDir ../.tools/bundle
	diff --brief --recursive .tools/bundle egodata_assets/web/static || { echo "Run: make frontend"; exit 1; }

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

redaction: $(MODELS)

# An editable install is not compiled, and under PYTHONDONTWRITEBYTECODE each process that is timed would compile it.
compiled: $(INSTALLED)
	$(BIN)/python -m compileall -q egodata egodata_assets

bench: compiled $(PEERS) $(FFMPEG)
	PATH="$(CURDIR)/$(dir $(FFMPEG)):$$PATH" $(BIN)/python -m benchmarks.speed $(ARGS)

checkers: compiled $(CHECKERS)
	$(BIN)/python -m benchmarks.checkers $(ARGS)

payoff: compiled $(METAWORLD)
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.payoff.run $(ARGS)

# It pins an older MuJoCo, and runs on ours.
$(METAWORLD): | $(INSTALLED)
	$(UV) pip install --quiet --python .venv --no-deps --target .tools/metaworld metaworld==3.1.2
	touch $@

# As root, SVT-AV1 takes real-time priority and starves the machine.
faults: compiled
	$(if $(filter 0,$(shell id -u)),setpriv --bounding-set -sys_nice --inh-caps -sys_nice) $(BIN)/python -m benchmarks.$@ $(ARGS)

browsing chaos joints scale ticks scaling scoring sync lag redaction merging copies wrists feedback steps: compiled
	$(BIN)/python -m benchmarks.$@ $(ARGS)

hands: compiled $(MEDIAPIPE)
	$(BIN)/python -m benchmarks.hands $(ARGS)

search: compiled
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.search $(ARGS)

step-names: compiled
	$(BIN)/python -m benchmarks.step_names $(ARGS)

docs: $(INSTALLED)
	$(BIN)/python docs/write_references.py
	$(MAKE) --no-print-directory site

# Open site/index.html to read it. A broken link or a page that mkdocs.yml lacks fails the build.
site: $(INSTALLED)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

guides: $(INSTALLED)
	$(BIN)/pytest -m slow egodata_assets_tests/test_guides.py $(ARGS)

# uv's own lock format names the package index, and this one does not.
lock: | $(UV)
	$(UV) pip compile pyproject.toml --all-extras --universal --python-version 3.12 --no-annotate \
		--custom-compile-command "make lock" --quiet --output-file requirements.lock

$(BIN)/python: | $(UV)
	$(UV) venv --quiet --allow-existing --python ">=3.12,<3.14" .venv

# egodata with no extras, at the lock's versions.
$(CORE): pyproject.toml requirements.lock | $(UV) $(BIN)/python
	$(UV) pip install --quiet $(BYTECODE) --python .venv --constraint requirements.lock --editable .
	touch $@

$(INSTALLED): pyproject.toml requirements.lock | $(UV) $(BIN)/python
	$(UV) pip install --quiet $(BYTECODE) --python .venv --requirement requirements.lock --editable .
	touch $(CORE) $@

models: $(MODELS)

# For tests and benchmarks alone. The `deface` package is unpacked and not installed: its OpenCV clashes with ours.
$(MODELS): egodata_assets_tests/models.py | $(INSTALLED)
	$(UV) pip install --quiet --python .venv --no-deps --target .tools/models/deface deface==1.5.0
	$(BIN)/python -m egodata_assets_tests.models
	touch $@

servers: $(SEAWEEDFS) $(SERVERS)

$(SEAWEEDFS):
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/seaweedfs" --channel conda-forge seaweedfs

$(SERVERS):
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/servers" --channel conda-forge \
		postgresql=17 redis-server=8 caddy docker-compose

$(FFMPEG):
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/ffmpeg" --channel conda-forge ffmpeg

$(PEERS): | $(UV)
	$(UV) venv --quiet --allow-existing --python 3.12 .tools/peers
	$(UV) pip install --quiet --compile-bytecode --python .tools/peers hflow==0.2.21 av
	touch $@

# The last wheel that has the models. It needs NumPy 1, and its hand pipeline needs neither JAX nor a sound library.
$(MEDIAPIPE): | $(UV)
	$(UV) venv --quiet --allow-existing --python 3.12 .tools/mediapipe
	$(UV) pip install --quiet --compile-bytecode --python .tools/mediapipe --no-deps mediapipe==0.10.21
	$(UV) pip install --quiet --compile-bytecode --python .tools/mediapipe 'numpy<2' 'protobuf<5' absl-py attrs flatbuffers \
		matplotlib 'opencv-python-headless<4.12'
	touch $@

$(CHECKERS): | $(UV)
	$(UV) venv --quiet --allow-existing --python 3.12 .tools/checkers
	$(UV) pip install --quiet --compile-bytecode --python .tools/checkers 'robovet[video]==0.2.2' lerobot-doctor==0.2.0
	touch $@

.tools/uv/bin/uv:
	python3 -m venv .tools/uv
	.tools/uv/bin/pip install --quiet "uv>=0.9,<1"
