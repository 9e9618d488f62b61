# The library that `heapsamp causal` preloads, and the page that plots its results. This file is
# read before shim.mk and tool.mk, so only recipes can use their variables.
CAUSAL_LIBRARY := libheapsamp-causal.so

# The shim's objects give it system calls and stacks. The linker drops what it does not use.
CAUSAL_SOURCES := $(sort $(wildcard $(patsubst %,src/%/*.c,causal causal/* common shim/base shim/cpu shim/loader \
	shim/stack)))

all: $(BUILD)/$(CAUSAL_LIBRARY)
$(BUILD)/$(CAUSAL_LIBRARY): $(CAUSAL_SOURCES:%.c=$(BUILD)/shim/%.o)
	$(CC) $(CFLAGS) $(SHIM_LDFLAGS) $(SHIM_FLAGS) $(SHIM_LTO) \
		$(subst $(SONAME),$(CAUSAL_LIBRARY),$(SHIM_LINK_FLAGS)) $^ $(SHIM_LIBS) -o $@

# The tool looks for it beside itself.
$(BUILD)/asan/heapsamp: | $(BUILD)/asan/$(CAUSAL_LIBRARY)
$(BUILD)/asan/$(CAUSAL_LIBRARY): | $(BUILD)/$(CAUSAL_LIBRARY)
	@mkdir -p $(@D)
	ln -sf ../$(CAUSAL_LIBRARY) $@

CAUSAL_UNIT_TEST := $(BUILD)/unit/causal/test_segments
$(CAUSAL_UNIT_TEST): $(BUILD)/unit/tests/unit/causal/test_segments.o $(BUILD)/unit/src/causal/segments.o
	@mkdir -p $(@D)
	$(CC) $(SHIM_SANITIZE) $^ -lcmocka -lm -o $@

.PHONY: test-builds unit unit-causal
test-builds: $(CAUSAL_UNIT_TEST)
unit: unit-causal
unit-causal: $(CAUSAL_UNIT_TEST)
	$<

CAUSAL_STYLES := $(patsubst %,src/view/report/page/%.css,theme base) src/view/causal/page/curves.css
CAUSAL_SCRIPTS := $(patsubst %,src/view/report/page/%.js,format dom theme) \
	$(patsubst %,src/view/causal/page/%.js,plot main)
CAUSAL_PAGE := $(BUILD)/generated/causal_page.inc

$(CAUSAL_PAGE): scripts/embed-report src/view/causal/page/page.html $(CAUSAL_STYLES) $(CAUSAL_SCRIPTS)
	@mkdir -p $(@D)
	scripts/embed-report src/view/causal/page/page.html '$(CAUSAL_STYLES)' '$(CAUSAL_SCRIPTS)' >$@

$(foreach flavor,tool asan,$(BUILD)/$(flavor)/view/causal/causal_page.o) tidy-inputs: $(CAUSAL_PAGE)
