# `make help` lists the commands. Everything that they install goes into .venv, or into the lab's cache.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/.venv/collections

.PHONY: help setup quick lint test test-all demo example bench docs refresh-matrix dist rehearse lab-up lab-down

help:  ## List the commands
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16

setup: .venv/.installed  ## Install the development tools

.venv/.installed: requirements.txt requirements-dev.txt
	PYTHON=$(PYTHON) tools/setup.sh
	touch $@

quick: setup  ## The unit tests, for everyday use
	pytest -q tests/unit

lint: setup  ## ruff, mypy and ansible-lint
	ruff check .
	ruff format --check .
	mypy
	ansible-lint --offline

test: lint  ## Linters, unit tests and a sample of the lab scenarios
	pytest -q -rs --durations=15 tests/unit tests/integration -m 'sample or not lab'

# CI=true makes a lab that cannot start a failure, not a skip.
test-all: setup  ## Every check, in parts, with each part's result; or only PARTS='NAME ...' (needs root)
	command -v chromium google-chrome || [ $$(id -u) != 0 ] || apt-get install -y -qq -o DPkg::Lock::Timeout=600 chromium
	CI=true python -m tests.parts $(PARTS)

demo: setup  ## Boot the lab, upgrade it and show the result (needs root)
	tests/lab/ctl up
	tests/lab/run kubectl get nodes -o wide
	tests/lab/run ansible-playbook gpufleet.rollout.upgrade
	tests/lab/run kubectl get nodes -o wide
	@echo 'The lab is still up: try `tests/lab/run kubectl get pods -A`, and end it with `make lab-down`.'

example: setup  ## Plan the example fleet, offline
	ansible-playbook -i localhost, gpufleet.rollout.plan -e rollout_snapshot=examples/fleet/snapshot.json -e rollout_as_of=2026-12-25

bench: setup  ## Every benchmark (those on the lab need root)
	@failed=0; for bench in tests/benchmarks/bench_*.py; do \
		echo "== $$bench"; PYTHONPATH=$(ANSIBLE_COLLECTIONS_PATH) python -m tests.benchmarks.$$(basename $$bench .py) || failed=1; \
	done; exit $$failed

docs: setup  ## Write the generated pages again
	PYTHONPATH=$(ANSIBLE_COLLECTIONS_PATH) python -m tools.matrix_tables
	PYTHONPATH=$(ANSIBLE_COLLECTIONS_PATH) python -m tools.variables_page
	PYTHONPATH=$(ANSIBLE_COLLECTIONS_PATH) python -m tools.findings_page
	PYTHONPATH=$(ANSIBLE_COLLECTIONS_PATH) python -m tools.example_fleet

refresh-matrix: setup  ## Update the shipped matrix from upstream's feeds, or from FEEDS='NAME=LOCATION ...'
	PYTHONPATH=$(ANSIBLE_COLLECTIONS_PATH) python -m tools.refresh_matrix $(FEEDS)

dist: setup  ## Build the collection's tarball into dist/
	ansible-galaxy collection build --force --output-path dist

rehearse: setup  ## Run the molecule scenario in the directory SCENARIO=PATH on the lab (needs root)
	@tests/lab/ctl rehearse "$$SCENARIO"

lab-up: setup  ## Boot a control plane and three outdated nodes (needs root)
	tests/lab/ctl up

lab-down: setup  ## Remove all that the lab made
	tests/lab/ctl down
