# `make` builds the shim and the tool into $(BUILD). Each part has its rules in make/.
VERSION := 0.2.0
BUILD ?= build
CFLAGS ?= -O2 -g

# Users' newer compilers find new things to warn about, so only scripts/test sets WERROR=-Werror.
WERROR ?=
BASE_FLAGS = -std=gnu11 -D_GNU_SOURCE -DHEAPSAMP_VERSION='"$(VERSION)"' -Isrc -Iinclude \
	-Wall -Wextra -Wshadow -Wstrict-prototypes $(WERROR)

.DELETE_ON_ERROR:
.PHONY: all clean
all:

include $(sort $(wildcard make/*.mk))

# These hold the version.
$(BUILD)/tool/cli/main.o $(BUILD)/tool/view/report/report_data.o: GNUmakefile

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -type f -name '*.d' 2>/dev/null)
