PYTHON ?= python3
VENV ?= .venv
# One more than the cores, since tests also wait.
JOBS ?= $(shell echo $$(($$(nproc) + 1)))
# Claude Code, MCP, Notion, web previews and machines. For one alone: make extras EXTRAS=claude
EXTRAS = browser,claude,mcp,notion,temporal
BIN := $(VENV)/bin
VSCODE := editors/vscode
PYTEST = $(BIN)/pytest -n $(JOBS) --dist loadfile --no-loadscope-reorder

.PHONY: demo run extras test test-all lint bench chaos models lock vsix lint-vscode lock-vscode

demo: $(VENV)/$(if $(filter --browser,$(ARGS)),.preview,.base)
	@$(BIN)/simdeong demo $(ARGS)

run: $(VENV)/.base
	@$(BIN)/simdeong up

extras: $(VENV)/.base
	$(BIN)/pip install --quiet -c requirements.lock -e '.[$(EXTRAS)]'

test: $(VENV)/.dev
	$(PYTEST) --quick $(ARGS)

test-all: $(VENV)/.dev
	$(PYTEST) --real-engines $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

# Needs Temporal, as in `.ci/temporal make chaos`, or ARGS="--pool never".
chaos: $(VENV)/.dev
	$(BIN)/python -m tests.chaos $(ARGS)
	$(BIN)/python -m tests.fuzz

# The bot's types, after a change to the API. A test fails while they are out of date.
models: $(VENV)/.dev
	$(BIN)/python -m tests.support.bot_models

# Needs uv. The lock holds versions alone, so it works with any package index.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header \
		--no-annotate pyproject.toml --output-file requirements.lock

# The VS Code extension, as dist/simdeong.vsix. Only these three need Node.
vsix: $(VSCODE)/node_modules/.installed $(VSCODE)/build/openapi.json
	mkdir -p dist
	cd $(VSCODE) && npm run --silent package

lint-vscode: $(VSCODE)/node_modules/.installed $(VSCODE)/build/openapi.json
	cd $(VSCODE) && npm run --silent lint

lock-vscode:
	cd $(VSCODE) && npm install --package-lock-only && node tidy-lock.mjs

$(VSCODE)/node_modules/.installed: $(VSCODE)/package-lock.json
	cd $(VSCODE) && npm ci --loglevel error
	@touch $@

.PHONY: $(VSCODE)/build/openapi.json
$(VSCODE)/build/openapi.json: $(VENV)/.base
	@mkdir -p $(@D)
	$(BIN)/python $(VSCODE)/openapi.py > $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Simdeong needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing Simdeong into $(VENV). This happens once."
	@$(BIN)/pip install --quiet --disable-pip-version-check -c requirements.lock -e .
	@touch $@

$(VENV)/.dev $(VENV)/.bench $(VENV)/.preview: $(VENV)/.%: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing Simdeong and its $* tools into $(VENV). This happens once."
	@$(BIN)/pip install --quiet --disable-pip-version-check -c requirements.lock -e '.[$*]'
	@touch $@ $(VENV)/.base
