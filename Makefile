# lz4 has no wheel for Python 3.15 yet, so there it needs a C compiler.
PYTHON ?= $(shell command -v python$(shell cat .python-version) || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin
PORT ?= 8080
KAFKA_PORT ?= 19092
ARGS ?=

.PHONY: demo demo-kafka test chaos soak lint bench setup

# programs.sh links programs from conda-forge into the environment.
test chaos soak bench setup: export PATH := $(abspath $(BIN)):$(PATH)
setup: export LINK_DIR := $(abspath $(BIN))

demo: $(VENV)/installed
	@deploy/programs.sh redis || true
	$(BIN)/unbait demo --port $(PORT) $(ARGS)

demo-kafka: $(VENV)/installed
	@deploy/programs.sh redis kafka
	deploy/kafka/with-broker.sh $(KAFKA_PORT) $(BIN)/unbait demo --port $(PORT) --kafka 127.0.0.1:$(KAFKA_PORT) $(ARGS)

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

chaos: setup
	$(BIN)/python -m tests.chaos $(ARGS)

soak: setup
	$(BIN)/python -m tests.soak $(ARGS)

# mypy and import-linter cannot follow setuptools' package-dir, so they get the installed layout as symlinks.
lint: $(VENV)/installed-dev $(BIN)/biome
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/biome check --error-on-warnings
	@mkdir -p build/typing/unbait
	@for marker in */py.typed; do ln -sfn ../../../$${marker%/*} build/typing/unbait/$${marker%/*}; done
	PYTHONPATH=build/typing $(BIN)/lint-imports --no-logo --cache-dir build/import-linter
	$(BIN)/mypy

bench: setup $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

setup: $(VENV)/installed-dev
	@deploy/programs.sh redis
	@deploy/programs.sh kafka browser valkey prometheus compose kustomize systemd || echo "Tests that need what is missing will be skipped."

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("unbait needs Python 3.14 or later: set PYTHON")'
	$(PYTHON) -m venv $(VENV) || { deploy/programs.sh venv && $(PYTHON) -m venv $(VENV); }

$(BIN)/biome: | $(BIN)/pip
	@deploy/programs.sh node
	npm install --silent --no-save --prefix $(VENV) @biomejs/biome@2
	ln -sf ../node_modules/.bin/biome $@

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing unbait. torch is large, so the first time takes a few minutes."
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[dev]'
	@touch $@ $(VENV)/installed

# Quix Streams asks for an older confluent-kafka than `fast` does. Both are measured on the newer one.
$(VENV)/installed-bench: $(VENV)/installed-dev
	$(BIN)/pip install -q -e '.[bench]'
	$(BIN)/pip install -q --no-warn-conflicts -e '.[fast]'
	@touch $@
