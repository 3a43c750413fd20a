PYTHON ?= python3
DATA ?= ../shared/data
DEVICE ?= cpu
WORKERS ?= 2
COMMA = ,
OPENCV = opencv-python-headless
INSTALL = -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint test-install test-train test-gpu bench bench-train bench-gpu model mediamtx

demo: .venv/ready
	.venv/bin/stemline demo --out demo --overwrite

test: lint
	.venv/bin/pytest --ignore tests/training --ignore tests/install -n $(WORKERS) --dist loadfile

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

test-install: .venv/ready
	.venv/bin/pytest tests/install

test-train: .venv-train/ready
	.venv-train/bin/pytest tests/training

test-gpu: .venv-gpu/ready
	.venv-gpu/bin/pytest tests/test_gpu.py

bench: .venv-bench/ready
	.venv-bench/bin/python benchmarks/run.py

bench-train: .venv-train/ready
	for name in detector_speed fine_tuning species baselines; do .venv-train/bin/python benchmarks/$$name.py || exit; done
	.venv-train/bin/python benchmarks/everything.py train

bench-gpu: .venv-gpu/ready
	.venv-gpu/bin/python benchmarks/gpu.py

# The RTSP server that tests and benchmarks use, where none is on the PATH.
mediamtx: build/mediamtx/bin/mediamtx

build/mediamtx/bin/mediamtx:
	rm -rf build/mediamtx
	micromamba create --quiet --yes --prefix "$(CURDIR)/build/mediamtx" --override-channels --channel conda-forge mediamtx

# Keeping freed memory spares glibc from mapping every large tensor anew.
model: .venv-train/ready
	MALLOC_MMAP_THRESHOLD_=4000000000 MALLOC_TRIM_THRESHOLD_=4000000000 .venv-train/bin/python -m stemline.training \
		--data $(DATA) --device $(DEVICE) --checkpoints build/model --out src/stemline/detector/stems.onnx

# TrackEval, which the tests compare with, and the peers pull in opencv-python, which shares its files with the headless wheel and needs libGL.
define environment
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) $(1)
	$(@D)/bin/python $(INSTALL) --force-reinstall --no-deps $(OPENCV) $(2)
	$(@D)/bin/python -m compileall -q src
	touch $@
endef

.venv/ready: pyproject.toml constraints.txt
	$(call environment,--editable ".[all$(COMMA)dev]")

.venv-train/ready: pyproject.toml constraints.txt
	$(call environment,--editable ".[train]" pytest hypothesis)

.venv-gpu/ready: pyproject.toml constraints.txt
	$(call environment,--editable ".[cuda]" pytest hypothesis,onnxruntime-gpu)

# Norfair works with NumPy 2 but does not declare it, so it goes in without its requirements.
# OpenCV's trackers are only in its contrib wheel. got10k needs six but does not declare it.
.venv-bench/ready: OPENCV = opencv-contrib-python-headless
.venv-bench/ready: pyproject.toml constraints.txt
	$(call environment,--editable ".[all]" faster-coco-eval trackers filterpy psutil dlib-bin got10k six onnx playwright pytest,norfair)
