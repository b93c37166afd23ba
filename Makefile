# `make demo` and `make test` set up .venv themselves, on top of a sourced ROS 2 if there is one.

BIN := .venv/bin
export ROS_AUTOMATIC_DISCOVERY_RANGE := LOCALHOST
ifeq ($(ROS_DISTRO),humble)
export ROS_LOCALHOST_ONLY := 1
endif

# The release that the tests run on. To keep another, name it: make demo TORCH=torch
TORCH ?= torch==2.13.0

COMMA := ,
EXTRAS := camera,cluster,export,screen,test,train

ifdef ROS_DISTRO
# ROS's compiled modules fit only its own interpreter and NumPy, and colcon needs the older setuptools.
PYTHON ?= /usr/bin/python3
VENV_OPTIONS := --system-site-packages
PACKAGES = -e ".[$(EXTRAS)]" "setuptools<80" "numpy==$(shell $(PYTHON) -c 'import numpy; print(numpy.__version__)')"
PACKAGES += $(shell $(PYTHON) -c 'import cv2' 2>/dev/null || echo opencv-python-headless)
else
PYTHON ?= python3
# The wheels of rclpy exist for x86-64 only. Elsewhere, the tests that need ROS skip.
PACKAGES = -e ".[$(EXTRAS)$(if $(filter x86_64,$(shell uname -m)),$(COMMA)ros)]"
endif

# ROS's own pytest plugins do not load under a current pytest. Each of the two workers keeps to one core.
ONE_CORE := PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 OMP_NUM_THREADS=1
PYTEST := python -m pytest -p xdist.plugin -n 2 --dist loadfile

READY := .venv/ready-$(or $(ROS_DISTRO),wheels)

.PHONY: demo test lint test-matrix

demo: $(READY)
	$(BIN)/evcolor demo $(if $(SOURCE),--source "$$SOURCE")

test: $(READY)
	$(ONE_CORE) $(BIN)/$(PYTEST)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Humble's packages with the oldest torch, Jazzy's, and the newest of everything. Each Python must be on the PATH.
# SYSTEM stands for what Ubuntu has installed already, and PINS for what an install must not upgrade.
MATRIX ?= humble jazzy newest
NEWEST_PYTHON ?= python3
matrix-humble: MATRIX_PYTHON := python3.10
matrix-humble: SYSTEM := setuptools==59.6.0 packaging==21.3
matrix-humble: PINS := numpy==1.21.5 opencv-python-headless==4.5.4.60 torch==2.5.1
matrix-jazzy: MATRIX_PYTHON := python3.12
matrix-jazzy: SYSTEM := setuptools==68.1.2 packaging==24.0
matrix-jazzy: PINS := numpy==1.26.4 opencv-python-headless==4.6.0.66 $(TORCH)
matrix-newest: MATRIX_PYTHON = $(NEWEST_PYTHON)

test-matrix: $(addprefix matrix-,$(MATRIX))

# The colcon install of docs/install.md comes first, because the test tools would upgrade what it may trip over.
matrix-%: WORKSPACE = .venv-$*/workspace
matrix-%:
	$(MATRIX_PYTHON) -m venv --clear $(MATRIX_VENV_OPTIONS) .venv-$*
	touch .venv-$*/COLCON_IGNORE
	.venv-$*/bin/python -m pip install --quiet $(SYSTEM) colcon-ros
	.venv-$*/bin/python -m pip install --quiet --upgrade $(PINS) -e . "setuptools<80"
	.venv-$*/bin/python -m colcon --log-base $(WORKSPACE)/log build --paths . \
		--build-base $(WORKSPACE)/build --install-base $(WORKSPACE)/install
	$(WORKSPACE)/install/evcolor_ros/lib/evcolor_ros/evcolor --help > /dev/null
	.venv-$*/bin/python -m pip install --quiet $(PINS) -e ".[test,train]"
	$(ONE_CORE) .venv-$*/bin/$(PYTEST) $(TESTS)

# An environment made for another ROS, or for none, is replaced: the two must not mix.
$(READY): setup.py
	test -e $@ || $(PYTHON) -m venv $(if $(wildcard .venv/ready-*),--clear) $(VENV_OPTIONS) .venv
	touch .venv/COLCON_IGNORE
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet "$(TORCH)" $(PACKAGES)
	touch $@
