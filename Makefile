PYTHON ?= python3
VENV := .venv

.PHONY: demo test test-cuda soak lint benchmark benchmark-cuda

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --only-binary heyoka --editable ".[$*]"
	touch $@

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable .
	touch $@

demo: $(VENV)/.installed
	mkdir -p results
	$(VENV)/bin/saltus run biped-basin --out results/biped-basin.nc --overwrite
	$(VENV)/bin/saltus run biped-compare --out results/biped-compare.nc --overwrite

test: $(VENV)/.with-test
	$(VENV)/bin/python -m pytest -q -n auto --maxprocesses 4

# Generated models against their exact answers. Options go in SOAK, as in SOAK="--seed 7 --models 1" or SOAK=--help.
soak: $(VENV)/.installed
	$(VENV)/bin/python -m tests.generated.soak $(SOAK)

# numba-cuda is large, so it has an environment of its own. With a GPU, use SIMULATE=0.
SIMULATE ?= 1
CUDA_TESTS := tests/engine/test_event_cases.py tests/engine/test_formulas.py tests/engine/test_device_inputs.py \
	tests/models/test_compass_biped.py::test_every_reference_walk
test-cuda:
	$(MAKE) VENV=.venv-cuda .venv-cuda/.with-test .venv-cuda/.with-cuda
	NUMBA_ENABLE_CUDASIM=$(SIMULATE) .venv-cuda/bin/python -m pytest -q -n auto --maxprocesses 4 --device cuda $(CUDA_TESTS)
	.venv-cuda/bin/python -m pytest -q -n auto --maxprocesses 4 tests/engine/test_cuda.py

# mypy cannot follow the editable install's folder mapping, so it reads a built copy.
lint: $(VENV)/.with-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	rm -rf build
	$(VENV)/bin/python -m pip install --quiet --no-deps --target build/typed .
	cd build/typed && ../../$(VENV)/bin/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p saltus

benchmark: $(VENV)/.with-benchmarks
	$(VENV)/bin/python benchmarks/peers.py

benchmark-cuda:
	$(MAKE) VENV=.venv-cuda .venv-cuda/.with-benchmarks .venv-cuda/.with-cuda
	.venv-cuda/bin/python -m pip install --quiet "jax[cuda13]"
	.venv-cuda/bin/python benchmarks/peers.py --problems gait basin --solvers diffrax saltus --device cuda --members 2000000
