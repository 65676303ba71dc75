PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel-check bench chaos test-matrix lock redis clean

demo: .venv/.run redis
	@$(BIN)/python examples/demo.py

test: .venv/.dev redis
	@for program in systemd postgres promtool tmux; do scripts/provide $$program || exit; done
	$(BIN)/pytest -n 3 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: .venv/.dev redis
	scripts/check-wheel

bench: .venv/.bench redis
	$(BIN)/python -m bench $(ARGS)

chaos: .venv/.dev redis
	$(BIN)/python -m chaos $(ARGS)

# Needs micromamba.
test-matrix:
	scripts/test-matrix $(ARGS)

# Needs uv. Add ARGS=--upgrade to move to newer releases.
COMPILE = uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate $(ARGS) pyproject.toml
lock:
	$(COMPILE) --all-extras --group dev --group bench -o requirements/bench.txt
	$(COMPILE) --all-extras --group dev -c requirements/bench.txt -o requirements/dev.txt
	$(COMPILE) -c requirements/bench.txt -o requirements/run.txt

redis:
	@scripts/provide redis

$(BIN)/pip:
	@PYTHON=$(PYTHON) scripts/provide venv
	$(PYTHON) -m venv .venv

.venv/.%: requirements/%.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -r $< -e .
	@touch $@

clean:
	rm -rf .venv .matrix .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache
