# `make lint` runs every linter; `make format` rewrites C and C++ files in the project's style.
find_files = $(shell find $(1) -type f \( $(foreach p,$(2),-name '$(p)' -o) -false \) 2>/dev/null)
LINT_C := $(call find_files,src include tests examples,*.c *.cc *.h)
LINT_SHELL := $(shell grep -rlE '^\#!.*\b(ba)?sh$$' scripts .ci) packaging/completion.bash
LINT_PYTHON := $(call find_files,python scripts tests/bench,*.py) scripts/python-layout scripts/record-series
# The corpus leaks on purpose, and needs headers that only the benchmark installs.
TIDY_STAMPS := $(patsubst %,$(BUILD)/tidy/%.ok,$(filter-out tests/corpus/%,$(filter %.c %.cc,$(LINT_C))))

# Other versions lay code out differently, and have other checks.
CLANG_FORMAT ?= clang-format-14
CLANG_TIDY ?= clang-tidy-14

.PHONY: lint lint-scripts format
lint: lint-scripts $(TIDY_STAMPS)
	$(CLANG_FORMAT) --dry-run -Werror $(LINT_C)

lint-scripts:
	shellcheck -x $(LINT_SHELL)
	/usr/bin/python3 -m flake8 python scripts scripts/python-layout scripts/record-series tests
	$(if $(LINT_PYTHON),/usr/bin/python3 -m mypy --scripts-are-modules --cache-dir $(BUILD)/mypy $(LINT_PYTHON))

format:
	$(CLANG_FORMAT) -i $(LINT_C)

# How far the static analyser explores each function. Its own default, 225000, takes nine minutes
# of processor time over the whole tree, which is too long for every test run.
TIDY_NODES ?= 20000
TIDY_FLAGS += -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)

$(BUILD)/tidy/tests/programs/python/%: TIDY_FLAGS += \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags python3))

# Other parts add include paths to TIDY_FLAGS, and generated headers to tidy-inputs.
.PHONY: tidy-inputs
$(BUILD)/tidy/%.ok: % .clang-tidy | tidy-inputs
	@mkdir -p $(@D)
	@$(CLANG_TIDY) --quiet $< -- $(if $(filter %.cc,$<),-std=gnu++17 -fsized-deallocation,$(BASE_FLAGS)) \
		$(TIDY_FLAGS) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@
