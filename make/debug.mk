# The shim with its invariants checked (src/shim/base/debug/invariant.h), for the tests.
.PHONY: shim-debug test-builds
test-builds: shim-debug
shim-debug:
	$(MAKE) CPPFLAGS='$(CPPFLAGS) -DHEAPSAMP_DEBUG' CFLAGS=-O2 SHIM_LTO= \
		BUILD=$(BUILD)/debug $(BUILD)/debug/libheapsamp.so

$(BUILD)/tidy/src/shim/base/debug/% $(BUILD)/tidy/src/shim/heap/debug/%: TIDY_FLAGS += -DHEAPSAMP_DEBUG
