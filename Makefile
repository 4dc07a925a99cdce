# Every target sets up what it needs. Only Python 3.11+, make and Node must be installed.
PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/.installed

export CDK_DISABLE_CLI_TELEMETRY := true
export CDK_DISABLE_VERSION_CHECK := true
export SAM_CLI_TELEMETRY := 0
# Each of the tests' many processes would compile the CDK and moto again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo example lint quick test soak schedules credits hauls load bench pins schemas picture

setup: $(VENV) node_modules/.installed

demo: $(VENV)
	$(BIN)/billhook demo

example: $(VENV)
	PATH="$(CURDIR)/$(BIN):$$PATH" examples/run

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests that matter for most changes. None needs Node, a second process or an install.
QUICK := tests/client tests/formats tests/released tests/rules tests/store tests/testing \
	tests/sync/test_owners.py tests/sync/test_payments.py tests/sync/test_after_sale.py \
	tests/simulation/test_guarantees.py::test_no_schedule_breaks_a_guarantee
quick: lint
	$(BIN)/pytest -q -n 2 --dist loadgroup $(QUICK)

# The deploys write and delete tens of thousands of files, which takes minutes on some disks. So
# they go to memory, if there is plenty. A third worker keeps two cores busy while a deploy waits.
MEMORY = $(shell findmnt -nbo AVAIL,OPTIONS /dev/shm 2>/dev/null | awk '$$1 > 8e9 && !/noexec/ { print "/dev/shm"; exit }')
test: $(VENV)
	$(MAKE) -j 3 lint .venv/.compiled setup .tools/ministack/.installed .tools/sam/.installed
	scratch=$$(mktemp -d "$(or $(MEMORY),$(TMPDIR),/tmp)/billhook.XXXXXX") || exit; \
	trap 'rm -rf "$$scratch"' EXIT; trap 'exit 130' INT TERM; \
	TMPDIR=$$scratch $(BIN)/pytest -n 3 --dist loadgroup --no-loadscope-reorder --cov

# Side by side, since the hauls use only one core. For other seeds: make soak FIRST=1000000
FIRST ?= 0
soak: $(VENV)
	$(MAKE) -j 2 schedules credits hauls

schedules: $(VENV)
	$(BIN)/python -m tests.simulation --first $(FIRST)

credits: $(VENV)
	$(BIN)/python -m tests.simulation.credits --first $(FIRST)

hauls: $(VENV)
	SOAK=1 $(BIN)/pytest -q -s tests/simulation/test_long_haul.py

load: $(VENV) .tools/ministack/.installed
	$(BIN)/python -m benchmarks.load

# To run some measurements alone: make bench ONLY='cost reads-live'
bench: $(VENV) .tools/ministack/.installed
	$(BIN)/python -m benchmarks $(ONLY)

schemas: $(VENV)
	$(BIN)/python docs/schemas/generate.py

picture: $(VENV)
	$(BIN)/python docs/picture.py

# Keeps the versions that still fit. To upgrade, add UPGRADE=--upgrade.
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate $(UPGRADE)
pins: $(VENV)
	$(COMPILE) pyproject.toml --all-extras --group dev -o requirements/dev.txt
	echo ministack | $(COMPILE) - -o requirements/ministack.txt
	echo aws-sam-cli | $(COMPILE) - -o requirements/sam.txt
	$(COMPILE) infra/pins/lean.in -c requirements/dev.txt --generate-hashes -o infra/pins/lean.txt
	$(COMPILE) infra/pins/stripe.in -c requirements/dev.txt --generate-hashes -o infra/pins/stripe.txt

$(VENV): pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$$(grep '^uv==' requirements/dev.txt)"
	$(BIN)/uv pip install --quiet --python .venv -r requirements/dev.txt -e .
	touch $@

# Compiles what the tests import, which each worker would otherwise do for itself at the same time.
# A test that cannot be collected is reported by the run that follows.
.venv/.compiled: $(VENV)
	-$(BIN)/pytest --collect-only > /dev/null
	touch $@

node_modules/.installed: package.json
	npm install --silent --ignore-scripts --no-audit --no-fund
	touch $@

# The emulators pin their own botocore, so each gets an environment of its own.
.tools/%/.installed: requirements/%.txt | $(VENV)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .tools/$*
	$(BIN)/uv pip install --quiet --python .tools/$* -r $<
	touch $@
