PYTHON ?= python3
BIN := .venv/bin
TORCH := torch==2.13.0

.PHONY: demo test test-slow lint wheel export lab eeg-envelope

demo: .venv/.run  ## Decode simulated listeners, and write a report
	$(BIN)/neurolit demo

test: .venv/.dev  ## Run the tests and every notebook
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal

test-slow: .venv/.dev  ## Run the longer tests on real recordings
	OMP_NUM_THREADS=1 $(BIN)/pytest -m slow -n auto --maxprocesses 8 --dist worksteal

lint: .venv/.dev  ## Check style and types
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

wheel: .venv/.dev  ## Build the wheel, and use it outside the checkout
	$(BIN)/python .ci/check_wheel.py

export: .venv/.dev  ## Format the notebooks, and write the package from them
	$(BIN)/ruff format
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export

eeg-envelope: .venv/.run  ## Train the shipped decoder again, after `neurolit fetch etard2019`
	$(BIN)/python -c "from neurolit.decoder.shipped import train_eeg_envelope as train; \
		train().save('build/eeg-envelope', overwrite=True)"
	cp build/eeg-envelope/config.json build/eeg-envelope/model.safetensors neurolit/shipped/eeg-envelope

lab: .venv/.lab  ## Open the index in JupyterLab, with the manual in reach of its links
	$(BIN)/jupyter lab --ServerApp.root_dir=. nbs/index.ipynb

# On Linux, PyPI's torch brings gigabytes of CUDA. Without a GPU, take the CPU build: from wherever
# pip is set to find it, or else from PyTorch's own index.
.venv/.torch:
	$(PYTHON) -m venv .venv
	if [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1; then \
		$(BIN)/pip install -q --no-deps $(TORCH)+cpu 2>/dev/null || \
		$(BIN)/pip install -q --no-deps $(TORCH) --index-url https://download.pytorch.org/whl/cpu; \
	fi
	touch $@

.venv/.run: pyproject.toml .venv/.torch
	$(BIN)/pip install -q $(TORCH) -e .
	touch $@

.venv/.dev .venv/.lab: .venv/.%: pyproject.toml .venv/.torch
	$(BIN)/pip install -q $(TORCH) -e '.[$*]'
	touch $@ .venv/.run
