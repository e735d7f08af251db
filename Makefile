PYTHON ?= python3
BIN := .venv/bin

.DEFAULT_GOAL := help
.PHONY: help setup verilog sim lint test bench synth clean

help:  ## List the targets
	@sed -n 's/^\([a-z]*\):.*## \(.*\)/  make \1\t\2/p' Makefile | expand -t 17

.venv/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --no-deps -r requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation -e .
	touch $@

setup: .venv/.installed  ## Create .venv, and find or install Verilator
	@$(BIN)/lightpace doctor --install

verilog: .venv/.installed  ## Generate every core into build/
	@$(BIN)/python -m tb.generate_all build

sim: setup verilog  ## Run the cocotb regression; CORE=, SEED= and WAVES=1 narrow and replay it
	@$(BIN)/python -m tb.regress $(if $(CORE),--core '$(CORE)') $(if $(SEED),--seed '$(SEED)') \
		$(if $(filter-out 0,$(WAVES)),--waves)

lint: .venv/.installed  ## Check style, types and import rules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright
	$(BIN)/lint-imports

test: setup lint  ## Lint, then run every test
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal --durations 15

bench: setup  ## Measure the figures that the documentation quotes
	$(BIN)/lightpace bench $(or $(CORE),all)

synth: .venv/.installed  ## Regenerate the area and timing table in docs/synthesis.md
	$(BIN)/python -m tb.synth_table $(CORE)

clean:  ## Remove build/
	rm -rf build
