# libheapsamp.a, for static programs, and the linker's flags that go with it. It is made of the
# shared library's code.
ARCHIVE_TABLE := src/archive/functions.c
ARCHIVE_WRAPPED := $(shell grep -oP '\bROW.\K\w+(?=\x29)' $(ARCHIVE_TABLE))
ARCHIVE_API := Heap* GetHeapProfile IsHeapProfilerRunning heapsamp_record_* __lsan_*
OBJCOPY ?= objcopy

all: $(BUILD)/libheapsamp.a $(BUILD)/libheapsamp.flags

$(BUILD)/archive/shim.o: $(BUILD)/shim/core.o src/archive/sections.ld $(ARCHIVE_TABLE)
	@mkdir -p $(@D)
	$(CC) -fno-lto -r -nostdlib -Wl,--strip-debug,-T,src/archive/sections.ld $< -o $@
	$(OBJCOPY) $(foreach name,$(ARCHIVE_WRAPPED),--redefine-sym $(name)=__wrap_$(name)) $@
	$(OBJCOPY) --wildcard $(foreach name,__wrap_* $(ARCHIVE_API),--keep-global-symbol='$(name)') $@

$(BUILD)/archive/whole.o: $(BUILD)/archive/shim.o $(ARCHIVE_TABLE) src/shim/loader/archive.h
	$(CC) $(BASE_FLAGS) $(CFLAGS) -fPIC -fno-lto -r -nostdlib $< $(ARCHIVE_TABLE) -o $@

$(BUILD)/libheapsamp.a: $(BUILD)/archive/whole.o
	@rm -f $@
	$(AR) qcs $@ $<

$(BUILD)/libheapsamp.flags: $(ARCHIVE_TABLE)
	@mkdir -p $(@D)
	printf '%s\n' --eh-frame-hdr --undefined=__wrap_malloc $(ARCHIVE_WRAPPED:%=--wrap=%) >$@
