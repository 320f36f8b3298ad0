PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
FOR_DEMO := .venv/installed-for-demo
MODELS := leaf surface ultrasound ultrasound-finder

.PHONY: demo test test-gpu examples installs lint $(MODELS)

demo: $(FOR_DEMO)
	$(BIN)/kanedge demo

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs a GPU, and an active environment with TensorRT and the bench extra: see docs/gpu.md.
test-gpu:
	$(PYTHON) -m pytest tests/gpu/on_device.py
	$(PYTHON) benchmarks/gpu.py

# Runs the manual's examples, with those that take too long for `make test`.
examples: $(INSTALLED)
	KANEDGE_LONG_EXAMPLES=1 $(BIN)/pytest tests/manual

# Installs each extra outside the checkout: make installs PYTHONS="python3.10 python3.14"
installs: $(INSTALLED)
	.ci/installs $(or $(PYTHONS),$(PYTHON))

# Retrains a shipped model: make leaf DATA=folder
$(MODELS): $(INSTALLED)
	$(BIN)/python -m kanedge.training.recipes $@ "$(or $(DATA),$(error give DATA=folder))"
	$(BIN)/kanedge export runs/$@.safetensors --int8 --target all --out kanedge/shipped/$@/bundle
	cp runs/$@.safetensors kanedge/shipped/$@/

$(INSTALLED): EXTRAS := dev
# The compiler's tests use it. It asks for torchvision, which it never imports.
$(INSTALLED): WITHOUT_DEPENDENCIES := convkan
$(FOR_DEMO): EXTRAS := demo,cart
$(INSTALLED) $(FOR_DEMO): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[$(EXTRAS)]'
	$(if $(WITHOUT_DEPENDENCIES),$(BIN)/pip install --quiet -c constraints.txt --no-deps $(WITHOUT_DEPENDENCIES))
	touch $@
