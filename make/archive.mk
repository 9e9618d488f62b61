# libheapsamp.a, for static programs, and the linker's flags that go with it. It is made of the
# shared library's objects. This file is read before shim.mk, so it waits for that one's variables.
ARCHIVE_TABLE := src/archive/functions.c
ARCHIVE_WRAPPED := $(shell grep -oP '\bROW.\K\w+(?=\x29)' $(ARCHIVE_TABLE))
ARCHIVE_API := Heap* GetHeapProfile IsHeapProfilerRunning heapsamp_record_* __lsan_*
OBJCOPY ?= objcopy

all: $(BUILD)/libheapsamp.a $(BUILD)/libheapsamp.flags

.SECONDEXPANSION:
$(BUILD)/archive/shim.o: $$(filter-out $$(BUILD)/shim/src/shim/hooks/attach/%,$$(SHIM_OBJECTS)) \
		src/archive/sections.ld $(ARCHIVE_TABLE)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(SHIM_FLAGS) $(SHIM_LTO) $(if $(SHIM_LTO),$(ARCHIVE_NO_LTO)) -r -nostdlib \
		-Wl,-T,src/archive/sections.ld $(filter %.o,$^) -o $@
	$(OBJCOPY) $(foreach name,$(ARCHIVE_WRAPPED),--redefine-sym $(name)=__wrap_$(name)) $@
	$(OBJCOPY) --wildcard $(foreach name,__wrap_* $(ARCHIVE_API),--keep-global-symbol='$(name)') $@

# gcc would leave its intermediate code in the object, for a linker that the user may not have.
# Debug information would be much of the time that this second link takes.
ARCHIVE_NO_LTO = $(if $(findstring clang,$(shell $(CC) --version)),,-flinker-output=nolto-rel) -g0

$(BUILD)/archive/whole.o: $(BUILD)/archive/shim.o $(ARCHIVE_TABLE) src/shim/loader/archive.h
	$(CC) $(BASE_FLAGS) $(CFLAGS) -fPIC -fno-lto -r -nostdlib $< $(ARCHIVE_TABLE) -o $@

$(BUILD)/libheapsamp.a: $(BUILD)/archive/whole.o
	@rm -f $@
	$(AR) qcs $@ $<

$(BUILD)/libheapsamp.flags: $(ARCHIVE_TABLE)
	@mkdir -p $(@D)
	printf '%s\n' --eh-frame-hdr --undefined=__wrap_malloc $(ARCHIVE_WRAPPED:%=--wrap=%) >$@
