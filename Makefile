PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers/bin
CODE := codegen runtime generated tests examples benchmarks $(wildcard src/opwright/*.py)
# Each importer with specs has its mappers generated, apart from the standard library.
IMPORTERS := $(patsubst %/specs,%,$(wildcard runtime/importers/*/specs))
mappers = $(foreach each,$(IMPORTERS),$(BIN)/opwright generate $(1) $(each)/specs/*.yaml \
	--out $(each) --mappers opwright.$(subst /,.,$(each)) &&) true

.PHONY: generate test check format test-gpu test-peers bench clean

generate: .venv/ready
	$(BIN)/opwright generate
	$(call mappers)

test: .venv/ready
	$(BIN)/pytest -q -n auto --dist loadgroup

check: .venv/ready
	$(BIN)/opwright generate --check
	$(call mappers,--check)
	$(BIN)/black --check --quiet $(CODE)
	$(BIN)/ruff check $(CODE)
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/ready
	$(BIN)/ruff check --fix --quiet --exit-zero $(filter-out generated,$(CODE))
	$(BIN)/black --quiet $(filter-out generated,$(CODE))

# It needs an NVIDIA GPU, its driver and the CUDA 12 toolkit.
test-gpu: .venv/ready
	$(BIN)/pytest -q tests/cuda --gpu
	$(BIN)/pytest -q tests/compiler/test_targets.py -k cuda
	$(BIN)/opwright verify --backend cuda

test-peers: .venv-peers/ready
	$(PEERS)/pytest -q tests/peers

bench: .venv-peers/ready
	$(PEERS)/python benchmarks/run.py $(ONLY)

clean:
	rm -rf .venv .venv-peers .*_cache .hypothesis dist

define install
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(addprefix -r ,$(filter %.txt,$^))
	$(@D)/bin/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
endef

.venv/ready: requirements.txt requirements-cuda.txt pyproject.toml
	$(install)

# PyTorch, JAX and Paddle are large, and only comparisons need them.
.venv-peers/ready: requirements.txt requirements-peers.txt pyproject.toml
	$(install)
