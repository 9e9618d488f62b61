# The program that tells the shim how to patch an allocator that is linked in. It knows only x86-64.
# This file is read before tool.mk, so only recipes can use its variables.
PLANNER := $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),$(BUILD)/libheapsamp-planner)
PLANNER_SOURCES := $(wildcard src/planner/*.c)
PLANNER_BORROWED := $(wildcard $(patsubst %,src/%/*.c,common util profile symbol symbol/*))

all install-tool: $(PLANNER)
$(PLANNER_SOURCES:src/%.c=$(BUILD)/tool/%.o): | $(BUILD)/generated/packages.ok

# As an archive, so that the planner loads no library that it does not use.
$(BUILD)/tool/planner/borrowed.a: $(PLANNER_BORROWED:src/%.c=$(BUILD)/tool/%.o)
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/libheapsamp-planner: $(PLANNER_SOURCES:src/%.c=$(BUILD)/tool/%.o) $(BUILD)/tool/planner/borrowed.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -Wl,--as-needed -lcapstone $(TOOL_LIBS) -o $@

# The shim looks for it beside itself.
test-builds: $(PLANNER:$(BUILD)/%=$(BUILD)/debug/%)
$(BUILD)/debug/libheapsamp-planner: | $(PLANNER)
	@mkdir -p $(@D)
	ln -sf ../$(@F) $@
