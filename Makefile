PYTHON ?= python3
PORT ?= 8000
UV := .tools/bin/uv
GENERATOR := .tools/generator/bin/openapi-python-client
SYNC := $(UV) sync --locked --inexact --compile-bytecode --quiet --python $(PYTHON)
# The tests start many processes, which would otherwise each compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test oldest lint bench soak develop

demo: install  ## Serve a simulated fleet with every model trained
	.venv/bin/loadlens demo --port $(PORT)

install: $(UV)  ## Put the `loadlens` command in .venv/bin
	$(SYNC) --no-dev

test: develop $(GENERATOR)  ## Tests that need PostgreSQL, Redis, Chromium or ../shared skip where those are missing
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv/bin/pytest -q -n 3 --dist loadfile --no-loadscope-reorder $(TESTS)

# Each model kind, each file format, both modes and a webhook. OLDEST_TESTS names others.
OLDEST_TESTS ?= tests/contract tests/test_main_job.py tests/ingest/test_exports.py tests/ingest/test_tables.py \
	tests/ingest/test_fuzz.py tests/core/test_api.py tests/core/test_calendar.py tests/demand_response/test_webhooks.py \
	-k "(not contract or (agree and embedded)) and (not cluster or signed or level) and not told_once"

oldest: $(UV)  ## Some tests on the lowest versions that pyproject.toml allows, in a temporary environment
	set -e; venv=$$(mktemp -d); trap 'rm -rf "$$venv"' EXIT; \
	$(UV) venv --quiet --python $(PYTHON) "$$venv"; \
	$(UV) pip install --quiet --python "$$venv" --resolution lowest-direct -r pyproject.toml; \
	$(UV) pip install --quiet --python "$$venv" hypothesis jsonschema-rs pytest pytest-timeout pytest-xdist xlsxwriter xlwt; \
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 "$$venv/bin/pytest" -q -n 2 --dist loadfile --no-loadscope-reorder --brief-demo $(OLDEST_TESTS)

lint: develop node_modules
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports
	npm run --silent lint

bench: $(UV)  ## All benchmarks, or BENCH="ingest offices". They need PostgreSQL and Redis installed
	$(SYNC) --group bench
	.venv/bin/python -m benchmarks $(BENCH)

soak: develop  ## The fault and race tests at full length
	LOADLENS_TEST_ROUNDS=50 .venv/bin/pytest -q --timeout 3000 tests/faults tests/operations/test_races.py $(TESTS)

develop: $(UV)
	$(SYNC)

$(GENERATOR): | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) .tools/generator
	$(UV) pip install --quiet --python .tools/generator openapi-python-client==0.29.1

node_modules: package-lock.json
	npm ci --silent --no-audit --no-fund
	touch $@

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
