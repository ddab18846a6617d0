# make run [CASE=folder] [ARGS="--samples 20"]   open the viewer and sample
# make test [ARGS="-k viewer"]                   run the tests
# make examples                                  run the docs' examples, and follow the tutorials
# make lint                                      style, types, import rules, plugin manifest
# make docs                                      build the manual as a site, in build/site
#
# Each makes .venv on first use. VENV=folder uses an environment that exists already, as it is.

PYTHON ?= python3
VENV ?= .venv
# Where torch comes from on Linux without an NVIDIA GPU. If this is empty, it comes from PyPI.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
# The command that installs into a new environment. uv is quicker, but reads none of pip's settings.
INSTALL ?= "$(BIN)/python" -m pip install --disable-pip-version-check
SCREENSHOT ?= napari-pbnn.png
WORKERS ?= 2
BIN := $(VENV)/bin

# Only an environment that this file makes is installed into. A stamp's name ends in its extra.
ifneq ($(filter .venv,$(VENV))$(wildcard $(VENV)/.installed*)$(if $(wildcard $(BIN)/python),,new),)
PROGRAM := $(VENV)/.installed-all
TOOLS := $(VENV)/.installed-dev
endif

ifeq ($(shell uname)$(DISPLAY)$(WAYLAND_DISPLAY),Linux)
HEADLESS := yes
endif

VIEW = "$(BIN)/napari-pbnn" view $(if $(CASE),"$(CASE)") $(ARGS)

.PHONY: run test examples lint docs screen environment

run: screen $(PROGRAM)
ifdef HEADLESS
	$(VIEW) --screenshot "$(SCREENSHOT)" --overwrite
else
	$(VIEW)
endif

# Tests of one file share their window and fixtures, so a file stays on one process.
test: screen $(TOOLS)
	"$(BIN)/python" -m pytest -n $(WORKERS) --dist loadfile $(ARGS)

examples: screen $(TOOLS)
	"$(BIN)/python" -m pytest -n $(WORKERS) -m examples tests/examples $(ARGS)

lint: $(TOOLS)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"
	"$(BIN)/npe2" validate --imports src/napari_pbnn/napari.yaml

docs: $(TOOLS)
	"$(BIN)/python" -m sphinx --quiet --fresh-env --fail-on-warning --conf-dir docs . build/site
	@echo "The manual begins at build/site/docs/index.html"

environment: $(TOOLS)

screen:
	@sh scripts/screen.sh

$(VENV)/.installed-%: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"napari-pbnn needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv "$(VENV)"
	@sh scripts/cpu_torch.sh "$(BIN)/python" "$(TORCH_INDEX)"
	$(INSTALL) -e ".[$*]"
	touch "$@" "$(PROGRAM)"
