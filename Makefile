# The front door. CMake does the building, and scripts/setup.sh installs what is missing.
#
#   make           build/tilewright and the shared library
#   make demo      the whole pipeline on a small trained network
#   make test      the C and Python tests
#   make cycles    pins the cycle counts that the tests guard, after a change that moves them
#   make test-rtl  the processor under Verilator: lint, and tests against the simulator
#   make rtl-isa   writes its decoder again, after a change to the instruction table
#   make test-examples   the examples that need PyTorch, at a small size
#   make test-synth      Yosys finds no latch in the RTL, and the tests of scripts/synth
#   make synth LIBERTY=FOLDER     area, clock and energy of the RTL
#   make silicon LIBERTY=FOLDER   the same, and makes them the figures that reports use
#   make install   into PREFIX (/usr/local), under DESTDIR if that is set
#   make wheel-check   pip install into an empty environment, and the demo network there
#   make lint      clang-format, clang-tidy, ruff, mypy and the layout of src/
#   make sanitize  the C tests under AddressSanitizer and UndefinedBehaviorSanitizer
#   make fuzz      each of tests/fuzz/fuzz_*.c for FUZZ_SECONDS
#   make bench     cycles of seven networks, and host time beside onnxruntime

BUILD ?= build
PREFIX ?= /usr/local
FUZZ_SECONDS ?= 60
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
VENV ?= $(BUILD)/venv

C_FILES = $(shell find bench device examples include src tests -name '*.[ch]' \
	-not -path 'tests/releases/*' | sort)

# $(call configure,FOLDER,OPTIONS)
configure = cmake -S . -B $(1) -G Ninja --log-level=WARNING $(2) $(CMAKE_FLAGS)

# $(call pip_install,VENV,FILE) does nothing when FILE is what it last installed there.
define pip_install
@scripts/setup.sh python
@test -x $(1)/bin/pip || python3 -m venv $(1)
@cmp -s $(2) $(1)/$(subst /,-,$(2)) || \
	{ $(1)/bin/pip install --quiet -r $(2) && cp $(2) $(1)/$(subst /,-,$(2)); }
endef

.PHONY: all demo test test-rtl rtl-isa cycles test-examples test-tools install wheel-check lint sanitize fuzz bench clean
.PHONY: synth silicon test-synth
.NOTPARALLEL:
.DELETE_ON_ERROR:

all:
	@scripts/setup.sh build
	@test -f $(BUILD)/build.ninja || $(call configure,$(BUILD),-DTW_BUILD_TESTS=OFF)
	@cmake --build $(BUILD) -j $(JOBS)

demo: all
	$(BUILD)/tilewright run examples/digits/digits.onnx --calibrate examples/digits/calibration.npy \
		--input examples/digits/samples/7.png --product QC-N --check --out $(BUILD)/demo

test-tools:
	@scripts/setup.sh build python test
	$(call pip_install,$(VENV),tests/requirements.txt)
	@$(call configure,$(BUILD),-DTW_BUILD_TESTS=ON)

test: test-tools
	@cmake --build $(BUILD) -j $(JOBS) --target all c_tests
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --timeout 600
	TILEWRIGHT_BUILD=$(BUILD) $(VENV)/bin/python -m pytest tests/python -n $(JOBS) --dist loadfile

test-rtl: test-tools all
	@scripts/setup.sh rtl
	@cmake --build $(BUILD) -j $(JOBS) --target lockstep write_isa_package write_transfers
	TILEWRIGHT_BUILD=$(BUILD) $(VENV)/bin/python -m pytest tests/rtl

rtl-isa: test-tools
	@cmake --build $(BUILD) -j $(JOBS) --target write_isa_package
	$(BUILD)/tests/write_isa_package >$(BUILD)/tw_isa_pkg.sv
	mv $(BUILD)/tw_isa_pkg.sv rtl/

cycles: all
	$(call pip_install,$(VENV),tests/requirements.txt)
	TILEWRIGHT_BUILD=$(BUILD) TILEWRIGHT_PIN_CYCLES=1 $(VENV)/bin/python -m pytest tests/python/test_cycles.py

install: all
	cmake --install $(BUILD) --prefix "$(PREFIX)"

wheel-check:
	@scripts/setup.sh build python
	scripts/check_wheel.sh

# clang-tidy needs the generated headers, so this builds first.
lint: test-tools all
	@scripts/setup.sh lint
	$(call pip_install,$(VENV),.ci/requirements.txt)
	@clang-format-19 --dry-run --Werror $(C_FILES)
	$(VENV)/bin/python scripts/check_layout.py
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	scripts/tidy.sh $(BUILD) $(JOBS) $(filter %.c,$(C_FILES))

sanitize:
	@scripts/setup.sh build test
	@$(call configure,$(BUILD)/sanitize,-DTW_SANITIZE=ON -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-O1)
	@cmake --build $(BUILD)/sanitize -j $(JOBS) --target c_tests
	ctest --test-dir $(BUILD)/sanitize -j $(JOBS) --output-on-failure --timeout 900

fuzz: all
	@scripts/setup.sh fuzz
	@$(call configure,$(BUILD)/fuzz,-DTW_SANITIZE=ON -DTW_FUZZ=ON -DTW_BUILD_TESTS=OFF \
		-DCMAKE_C_COMPILER="$$(scripts/setup.sh clang-path)" -DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link)
	@cmake --build $(BUILD)/fuzz -j $(JOBS) --target fuzzers
	scripts/fuzz.sh $(BUILD) $(FUZZ_SECONDS)

# PyTorch exports the networks. It is large, so it is installed only for that, and apart.
# conda-forge has a build for the CPU alone, which is gigabytes smaller than PyPI's.
MODELS ?= $(BUILD)/models
YOLO ?= $(wildcard ../shared/data/yolov5n-seg.onnx)
# The mobile networks, and the one that Arm's Vela estimates, are published files.
DATA ?= ../shared/data
VELA = $(if $(wildcard $(DATA)/tflite/tf2_mobilenet_v2_*),$(BUILD)/vela-venv/bin/vela)
EXPORTS = $(foreach name,resnet18 mask_rcnn_backbone detr_r101,$(MODELS)/$(name).onnx)
TILEWRIGHT_EXPORT_PYTHON ?= $(BUILD)/export-venv/bin/python

$(BUILD)/export-venv/bin/python:
ifneq ($(shell command -v micromamba),)
	micromamba create -y -q -p $(abspath $(BUILD))/export-venv -c conda-forge python=3.11 \
		pytorch-cpu torchvision timm transformers onnx
else
	$(call pip_install,$(BUILD)/export-venv,examples/networks/requirements.txt)
endif

test-examples: test-tools all $(TILEWRIGHT_EXPORT_PYTHON)
	TILEWRIGHT_BUILD=$(BUILD) TILEWRIGHT_EXPORT_PYTHON=$(abspath $(TILEWRIGHT_EXPORT_PYTHON)) \
		$(VENV)/bin/python -m pytest tests/python/test_network_examples.py -k 'mask_rcnn or detr or whisper'

bench: all $(if $(filter-out $(wildcard $(EXPORTS)),$(EXPORTS)),$(TILEWRIGHT_EXPORT_PYTHON))
	$(call pip_install,$(VENV),tests/requirements.txt)
	TILEWRIGHT_BUILD=$(BUILD) $(VENV)/bin/python bench/networks.py $(BUILD)/tilewright $(MODELS) \
		--export-python $(TILEWRIGHT_EXPORT_PYTHON) $(if $(YOLO),--yolo $(YOLO))
ifneq ($(VELA),)
	$(call pip_install,$(BUILD)/vela-venv,bench/vela-requirements.txt)
endif
	$(VENV)/bin/python bench/bench.py $(BUILD)/tilewright $(MODELS) --data $(DATA) \
		$(if $(VELA),--vela $(VELA)) $(BENCH_FLAGS)

# Debian's Yosys is too old to read SystemVerilog. EDA may name any prefix with these two in its bin/.
EDA ?= $(BUILD)/eda
WITH_EDA = PATH="$(abspath $(EDA))/bin:$$PATH" PYTHONPATH=scripts
SYNTH_NETWORK ?= examples/digits/digits.onnx --calibrate examples/digits/calibration.npy \
	--input examples/digits/samples/7.png

$(EDA)/bin/yosys: CONDA_PACKAGE = yosys=0.69
$(EDA)/bin/verilator: CONDA_PACKAGE = verilator=5.052
$(EDA)/bin/yosys $(EDA)/bin/verilator:
	@command -v micromamba >/dev/null || \
		{ echo "Install micromamba, or set EDA to a prefix with $(CONDA_PACKAGE)" >&2; exit 1; }
	micromamba $(if $(wildcard $(EDA)/conda-meta),install,create) -y -q -p $(abspath $(EDA)) \
		-c conda-forge $(CONDA_PACKAGE)

synth: all $(EDA)/bin/yosys $(EDA)/bin/verilator
	@test -n "$(LIBERTY)" || { echo "Give the cell library: make synth LIBERTY=FOLDER" >&2; exit 1; }
	@scripts/setup.sh synth
	$(call pip_install,$(VENV),tests/requirements.txt)
	$(WITH_EDA) $(VENV)/bin/python -m synth --work $(BUILD)/synth --tilewright $(BUILD)/tilewright \
		--jobs $(JOBS) --liberty $(LIBERTY) $(SYNTH_FLAGS) -- $(SYNTH_NETWORK)

silicon: synth
	cp $(BUILD)/synth/silicon_figures.h src/machine/

test-synth: $(EDA)/bin/yosys
	@scripts/setup.sh build synth
	$(call pip_install,$(VENV),tests/requirements.txt)
	$(WITH_EDA) $(VENV)/bin/python -m pytest tests/synth

clean:
	rm -rf $(BUILD)
