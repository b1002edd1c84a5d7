# Runs programs from .venv with this machine's settings.
RUN = set -a && . ./.env && PATH="$(CURDIR)/.venv/bin:$(CURDIR)/.cache/bin:$$PATH" &&
LINT = ruff check . && ruff format --check . && mypy && lint-imports
BENCHMARKS = $(filter-out %/test_accuracy.py,$(wildcard benchmarks/test_*.py))

.PHONY: setup demo lint test systems listed-systems links scenarios audits bench bench-short reference wording

setup:
	@scripts/setup.sh

demo: setup
	@$(RUN) pytest examples/test_quickstart.py -v

lint: setup
	@$(RUN) $(LINT)

test:
	@scripts/setup-tests.sh
	@$(RUN) $(LINT)
	@$(RUN) python -m compileall -q pytest_queuelag  # under PYTHONDONTWRITEBYTECODE, each child would compile it anew
	@$(RUN) $(if $(ARGS),pytest $(ARGS),scripts/test.sh)

systems: setup
	@$(RUN) SEEDS="$(SEEDS)" pytest tests/systems/generated/on_brokers.py $(ARGS)

listed-systems: setup
	@$(RUN) pytest tests/systems/record.py $(ARGS)

links: setup
	@$(RUN) pytest tests/links/record.py $(ARGS)

scenarios: setup
	@npm install --prefix tests/scenarios/programs --silent --no-package-lock --no-audit --no-fund --ignore-scripts
	@$(RUN) pytest tests/scenarios/record.py $(ARGS)

audits: setup
	@$(RUN) ROUNDS="$(ROUNDS)" pytest tests/audits/on_brokers.py $(ARGS)

bench: setup
	@scripts/bench-peers.sh
	@$(RUN) pytest $(or $(ARGS),$(BENCHMARKS))

bench-short: setup
	@scripts/bench-peers.sh
	@$(RUN) pytest benchmarks/test_ordinary.py
	@$(RUN) BENCH_SHORT=1 pytest benchmarks/test_speed.py::test_three_nodes

wording: setup
	@rm -rf tests/wording
	@$(RUN) pytest tests --ignore-glob='*/real' -n 2 -q --renew-wording

reference: setup
	@$(RUN) python scripts/reference.py >docs/reference/api.md
