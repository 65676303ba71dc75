PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest

.PHONY: demo quick test coverage bytecode test-bytecode programs perf budgets mutants lint docs frontend wheel-check bench chaos celery-suite test-matrix test-partitions lock redis clean

demo: .venv/.run redis
	@$(BIN)/python examples/demo.py

quick: .venv/.dev redis bytecode
	$(PYTEST) -n 3 -m "not slow" $(ARGS)

test: .venv/.dev programs test-bytecode
	$(PYTEST) -n 4 $(ARGS)

# The features' own tests, on a Cluster.
test-partitions: .venv/.dev redis bytecode
	$(PYTEST) -n 4 --partitions=16 $(or $(ARGS),tests/features)

coverage: .venv/.dev
	@rm -rf .coverage && mkdir .coverage
	export COVERAGE_FILE=$(CURDIR)/.coverage/data PYTHONPATH=$(CURDIR)/tests/support/covered && \
	$(MAKE) test PYTEST="$(BIN)/coverage run -m pytest" && $(BIN)/coverage combine -q && $(BIN)/coverage report

# The tests start some thousand processes, and each would compile Robin if Python may not write bytecode.
bytecode: .venv/.dev
	@$(BIN)/python -m compileall -q robin chaos perf

# Or each of pytest's processes would rewrite every test's assertions. The run itself reports a file that fails to load.
test-bytecode: bytecode
	@env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest --collect-only $(ARGS) >/dev/null 2>&1 || true

programs: redis
	@for program in systemd postgres promtool tmux chromium sidekiq; do scripts/provide $$program || exit; done

lint: .venv/.dev frontend/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd frontend && npm run --silent check
	scripts/check-frontend

# Builds the manual as a site, in build/manual. A broken link fails it.
docs: .venv/.dev
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/manual

# This and lint need Node 20.19 or newer. Commit what it builds.
frontend: .venv/.dev frontend/node_modules
	$(BIN)/python -m scripts.generate_types
	cd frontend && npm run --silent format && npm run --silent build

frontend/node_modules: frontend/package-lock.json
	cd frontend && npm ci --silent
	@touch $@

wheel-check: .venv/.dev redis
	scripts/check-wheel

bench: .venv/.bench redis
	@scripts/provide sidekiq
	$(BIN)/python -m bench $(ARGS)

perf: .venv/.dev redis
	$(BIN)/python -m perf compare $(ARGS)

budgets: .venv/.dev redis
	$(BIN)/python -m perf budgets $(ARGS)

mutants: .venv/.bench
	$(BIN)/mutmut run $(ARGS)
	$(BIN)/mutmut results

chaos: .venv/.dev redis
	$(BIN)/python -m chaos $(ARGS)

# Downloads Celery's source packages, and runs their tests on Celery's worker and on Robin.
celery-suite: .venv/.dev redis
	$(BIN)/python -m scripts.celery_suite $(ARGS)

# Needs micromamba.
test-matrix:
	scripts/test-matrix $(ARGS)

# Needs uv. Add ARGS=--upgrade to move to newer releases.
COMPILE = uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate $(ARGS) pyproject.toml
lock:
	$(COMPILE) --all-extras --group dev --group bench -o requirements/bench.txt
	$(COMPILE) --all-extras --group dev -c requirements/bench.txt -o requirements/dev.txt
	$(COMPILE) --extra web -c requirements/bench.txt -o requirements/run.txt

redis:
	@scripts/provide redis

$(BIN)/pip:
	@PYTHON=$(PYTHON) scripts/provide venv
	$(PYTHON) -m venv .venv

.venv/.%: requirements/%.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps -r $< -e .
	@touch $@

clean:
	rm -rf .venv build .coverage frontend/node_modules .matrix .celery-suite mutants .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache
