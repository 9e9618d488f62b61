# The preloaded library. It needs a C compiler and nothing else.
SONAME := libheapsamp.so.1
SHIM_SOURCES := $(sort $(wildcard src/common/*.c src/shim/*.c src/shim/*/*.c))
SHIM_OBJECTS := $(SHIM_SOURCES:%.c=$(BUILD)/shim/%.o)

# After the user's CFLAGS, because the shim is wrong without them: the walker and C++ exceptions
# pass through its frames, and the compiler must not turn its malloc into a call of itself.
SHIM_FLAGS := -fPIC -fvisibility=hidden -fasynchronous-unwind-tables -fno-lto -fno-plt \
	$(addprefix -fno-builtin-,malloc calloc realloc free) -ffunction-sections -fdata-sections
# Lazy binding would run the loader inside malloc, on more stack than the caller may have.
SHIM_LINK_FLAGS := -shared -pthread -Wl,-soname,$(SONAME),-z,now,-z,defs,-z,nodelete,--gc-sections

all: $(BUILD)/libheapsamp.so

$(BUILD)/shim/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(SHIM_FLAGS) -MMD -MP -c $< -o $@

# Ubuntu's LDFLAGS would bind our calls of malloc and realloc to our own, past the program's.
$(BUILD)/libheapsamp.so: $(SHIM_OBJECTS)
	$(CC) $(CFLAGS) $(filter-out %-Bsymbolic-functions,$(LDFLAGS)) $(SHIM_LINK_FLAGS) $^ -ldl -o $@
	ln -sf libheapsamp.so $(BUILD)/$(SONAME)
