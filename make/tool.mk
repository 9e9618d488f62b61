# The heapsamp tool, its build under ASan and UBSan, and its unit tests.
TOOL_SOURCES := $(filter-out src/shim/% src/causal/% src/planner/% src/archive/%,$(wildcard src/*/*.c src/*/*/*.c))
# Attaching knows only x86-64's registers. Elsewhere the command says so.
ifeq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
TOOL_SOURCES := $(filter-out src/process/attach/%,$(TOOL_SOURCES))
endif
TOOL_GENERATED := $(BUILD)/generated
TOOL_NAMES := $(TOOL_SOURCES:src/%.c=%.o) pprof.pb-c.o
TOOL_OBJECTS := $(addprefix $(BUILD)/tool/,$(TOOL_NAMES))
ASAN_OBJECTS := $(addprefix $(BUILD)/asan/,$(TOOL_NAMES))
TOOL_UNIT_TESTS := $(patsubst tests/unit/tool/%.c,$(BUILD)/asan/unit/%,$(wildcard tests/unit/tool/*.c))

PKG_CONFIG ?= pkg-config
TOOL_FLAGS = $(BASE_FLAGS) -I$(TOOL_GENERATED) $(CPPFLAGS) $(CFLAGS)
# Debian 11's libdeflate has no file for pkg-config.
TOOL_LIBS = $(shell $(PKG_CONFIG) --libs libdw libelf zlib libprotobuf-c jansson ncursesw \
	libzstd liblzma libpcre2-8) -ldeflate -liberty -ldl -lm -pthread
SANITIZE := -Og -g1 -fno-omit-frame-pointer -fsanitize=address,undefined,float-cast-overflow \
	-fno-sanitize-recover=all

# What the tool needs, each with the Debian package that has it.
TOOL_HEADERS := elfutils/libdw.h:libdw-dev libiberty/demangle.h:libiberty-dev zlib.h:zlib1g-dev \
	protobuf-c/protobuf-c.h:libprotobuf-c-dev jansson.h:libjansson-dev curses.h:libncurses-dev \
	microhttpd.h:libmicrohttpd-dev zstd.h:libzstd-dev lzma.h:liblzma-dev pcre2posix.h:libpcre2-dev \
	elfutils/debuginfod.h:libdebuginfod-dev libdeflate.h:libdeflate-dev capstone/capstone.h:libcapstone-dev
TOOL_PROGRAMS := $(firstword $(CC)):gcc $(PKG_CONFIG):pkg-config protoc-c:protobuf-c-compiler

.PHONY: test-builds unit unit-tool
all: $(BUILD)/heapsamp
test-builds: $(BUILD)/asan/heapsamp $(TOOL_UNIT_TESTS)
unit: unit-tool
unit-tool: $(TOOL_UNIT_TESTS)
	@set -e; for test in $^; do $$test; done

tidy-inputs: $(TOOL_GENERATED)/pprof.pb-c.h
TIDY_FLAGS += -I$(TOOL_GENERATED)

$(TOOL_GENERATED)/packages.ok:
	@missing=; \
	for pair in $(TOOL_PROGRAMS); do \
		command -v $${pair%:*} >/dev/null || missing="$$missing $${pair#*:}"; \
	done; \
	for pair in $(TOOL_HEADERS); do \
		echo "#include <$${pair%:*}>" | $(CC) $(CPPFLAGS) $(CFLAGS) -E -x c - >/dev/null 2>&1 || \
			missing="$$missing $${pair#*:}"; \
	done; \
	if [ -n "$$missing" ]; then \
		echo "The tool needs packages that are missing: sudo apt-get install$$missing" >&2; exit 1; \
	fi
	@mkdir -p $(@D)
	@touch $@

$(TOOL_GENERATED)/%.pb-c.c $(TOOL_GENERATED)/%.pb-c.h: src/codec/pprof/%.proto | $(TOOL_GENERATED)/packages.ok
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<
.SECONDARY: $(TOOL_GENERATED)/pprof.pb-c.c

$(TOOL_OBJECTS) $(ASAN_OBJECTS): | $(TOOL_GENERATED)/pprof.pb-c.h

define compile_tool
@mkdir -p $(@D)
$(CC) $(TOOL_FLAGS) $(1) -MMD -MP -c $< -o $@
endef

$(BUILD)/tool/%.o: src/%.c
	$(call compile_tool)
$(BUILD)/tool/%.o: $(TOOL_GENERATED)/%.c
	$(call compile_tool)
$(BUILD)/asan/%.o: src/%.c
	$(call compile_tool,$(SANITIZE))
$(BUILD)/asan/%.o: $(TOOL_GENERATED)/%.c
	$(call compile_tool,$(SANITIZE))

$(BUILD)/heapsamp: $(TOOL_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(TOOL_LIBS) -o $@

$(BUILD)/asan/heapsamp: $(ASAN_OBJECTS)
	$(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS) $^ $(TOOL_LIBS) -o $@

$(BUILD)/asan/libtool.a: $(filter-out %/cli/main.o,$(ASAN_OBJECTS))
	@rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/asan/unit/%: tests/unit/tool/%.c $(BUILD)/asan/libtool.a
	@mkdir -p $(@D)
	$(CC) $(TOOL_FLAGS) $(SANITIZE) -MMD -MP $(LDFLAGS) $< $(BUILD)/asan/libtool.a $(TOOL_LIBS) -lcmocka -o $@

# `run` looks for the shim beside the tool.
test-builds: $(BUILD)/asan/libheapsamp.so
$(BUILD)/asan/libheapsamp.so: | $(BUILD)/libheapsamp.so
	@mkdir -p $(@D)
	ln -sf ../libheapsamp.so $@
