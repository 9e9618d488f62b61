# The preloaded library. It needs a C compiler and nothing else.
SONAME := libheapsamp.so.1
SHIM_SOURCES := $(sort $(wildcard src/common/*.c src/common/*/*.c src/target/*.c src/heaps/*.c \
	src/scan/*.c src/scan/*/*.c src/shim/*/*.c src/shim/*/*/*.c))
SHIM_OBJECTS := $(SHIM_SOURCES:%.c=$(BUILD)/shim/%.o)

# After the user's CFLAGS, because the shim is wrong without them: the walker and C++ exceptions
# pass through its frames, and the compiler must not turn its malloc into a call of itself.
SHIM_FLAGS := -fPIC -fvisibility=hidden -fasynchronous-unwind-tables -fno-plt \
	$(addprefix -fno-builtin-,malloc calloc realloc free) -ffunction-sections -fdata-sections
# Inlining across files makes a sample a tenth cheaper. Not every toolchain has the linker plugin.
SHIM_LTO = $(eval SHIM_LTO := $(shell mkdir -p $(BUILD) && echo 'int x;' | \
	$(CC) -flto=auto -shared -x c - -o $(BUILD)/lto-probe 2>/dev/null && echo -flto=auto))$(SHIM_LTO)
# Lazy binding would run the loader inside malloc, on more stack than the caller may have.
SHIM_LINK_FLAGS := -shared -Wl,-soname,$(SONAME),-z,now,-z,nodelete,--gc-sections
# Ubuntu's LDFLAGS would bind our calls of malloc and realloc to our own, past the program's. Packed
# relocations need glibc 2.36.
SHIM_LDFLAGS = $(filter-out %-Bsymbolic-functions %pack-relative-relocs,$(LDFLAGS))
# Linked against empty libraries with glibc's names, the shim asks for no symbol version of the
# building machine's. Before glibc 2.34, the threads' functions are in libpthread.
SHIM_STAND_INS := $(addprefix $(BUILD)/stand-ins/,libpthread.so.0 libc.so.6)
SHIM_LIBS := -nodefaultlibs -Wl,--no-as-needed $(SHIM_STAND_INS) -lgcc

all: $(BUILD)/libheapsamp.so

$(BUILD)/shim/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(SHIM_FLAGS) $(SHIM_LTO) -MMD -MP -c $< -o $@

# What the shared library and the archive have in common, so that its code is generated only once.
SHIM_ATTACH_OBJECTS := $(filter $(BUILD)/shim/src/shim/hooks/attach/%,$(SHIM_OBJECTS))
# gcc would leave its intermediate code in the object.
SHIM_END_LTO = $(if $(findstring clang,$(shell $(CC) --version)),,-flinker-output=nolto-rel)
$(BUILD)/shim/core.o: $(filter-out $(SHIM_ATTACH_OBJECTS),$(SHIM_OBJECTS))
	$(CC) $(CFLAGS) $(SHIM_FLAGS) $(SHIM_LTO) $(if $(SHIM_LTO),$(SHIM_END_LTO)) -r -nostdlib $^ -o $@

$(SHIM_STAND_INS):
	@mkdir -p $(@D)
	$(CC) -shared -nostdlib -Wl,-soname,$(@F) -x c /dev/null -o $@

$(BUILD)/libheapsamp.so $(BUILD)/$(CAUSAL_LIBRARY): | $(SHIM_STAND_INS)
$(BUILD)/libheapsamp.so: $(BUILD)/shim/core.o $(SHIM_ATTACH_OBJECTS)
	$(CC) $(CFLAGS) $(SHIM_LDFLAGS) $(SHIM_FLAGS) $(SHIM_LTO) $(SHIM_LINK_FLAGS) $^ $(SHIM_LIBS) -o $@
	ln -sf libheapsamp.so $(BUILD)/$(SONAME)

# Its parts, without the hooks, for unit tests under ASan and UBSan.
SHIM_UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/shim/*.c))
SHIM_UNIT_OBJECTS := $(patsubst %.c,$(BUILD)/unit/%.o,$(wildcard src/common/*.c) \
	$(addprefix src/shim/,base/key_index.c base/lock.c base/os.c base/pool.c base/ranges.c base/run.c base/thread.c \
	heap/blocks.c heap/counters.c heap/measured.c heap/regions.c heap/sample_interval.c heap/sampler.c \
	heap/sites.c python/line_table.c stack/stacks.c))
SHIM_SANITIZE := -O2 -g -fsanitize=address,undefined -fno-sanitize-recover=all -ffunction-sections -Wl,--gc-sections

$(BUILD)/unit/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(SHIM_SANITIZE) -MMD -MP -c $< -o $@

$(SHIM_UNIT_TESTS): $(BUILD)/unit/%: $(BUILD)/unit/tests/unit/%.o $(SHIM_UNIT_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(SHIM_SANITIZE) $^ -lcmocka -lm -o $@

# The whole shim under ThreadSanitizer, which needs libc's functions for itself. Only the API is left.
SHIM_TSAN_OBJECTS := $(patsubst %.c,$(BUILD)/tsan/%.o, \
	$(filter-out $(addprefix src/shim/hooks/,attach/%.c code.c joining.c leak_sanitizer.c allocator/malloc.c mmap.c process.c sandbox.c threads.c),$(SHIM_SOURCES)))

$(BUILD)/tsan/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) -O1 -g1 -fsanitize=thread $(SHIM_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/tsan/libheapsamp-tsan.so: $(SHIM_TSAN_OBJECTS)
	$(CC) -shared -fsanitize=thread $^ -o $@

.PHONY: test-builds unit unit-shim shim-aarch64
shim-aarch64:
	$(MAKE) CC=aarch64-linux-gnu-gcc CFLAGS='-O2 -mbranch-protection=standard' SHIM_LTO= \
		BUILD=$(BUILD)/aarch64 $(BUILD)/aarch64/libheapsamp.so

test-builds: $(SHIM_UNIT_TESTS) $(BUILD)/tsan/libheapsamp-tsan.so shim-aarch64
unit: unit-shim
unit-shim: $(SHIM_UNIT_TESTS)
	@set -e; for test in $^; do $$test; done
