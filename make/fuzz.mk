# `make fuzz` runs a libFuzzer target for each reader, under ASan and UBSan; `make fuzz-perf` runs
# one. A target starts from tests/fuzz/seeds/NAME.*, and leaves its corpus and findings in
# $(BUILD)/fuzz/NAME.
FUZZ_SECONDS ?= 120
FUZZ_CC ?= clang
# Unoptimised fuzzers build in a quarter of the time, which suits a run on the seeds alone.
FUZZ_LEVEL ?= -O1
FUZZ := $(BUILD)/fuzz$(filter-out -O1,$(FUZZ_LEVEL))
FUZZ_READERS := heap jemalloc jeprof cpu_binary pprof pprof_raw pprof_legacy heapprofile cpuprofile \
	speedscope heaptrack massif dhat perf dtrace bpftrace folded
FUZZ_NAMES := $(FUZZ_READERS) jit_map gzip coz core

# This file is read before tool.mk, so only recipes can use its variables.
FUZZ_SOURCES := $(wildcard $(patsubst %,src/%/*.c,codec codec/* common profile profile/* util)) \
	$(wildcard $(patsubst %,src/%/*.c,target target/core heaps heaps/native scan)) \
	src/symbol/jit_map.c src/symbol/demangle.c src/analysis/causal/gains.c
FUZZ_OBJECTS := $(FUZZ_SOURCES:src/%.c=$(FUZZ)/%.o) $(FUZZ)/pprof.pb-c.o
FUZZ_COMPILE = $(FUZZ_CC) $(TOOL_FLAGS) $(SANITIZE) $(FUZZ_LEVEL) -MMD -MP

.PHONY: fuzz fuzz-builds fuzz-seeds $(FUZZ_NAMES:%=fuzz-%)
fuzz: $(FUZZ_NAMES:%=fuzz-%)
fuzz-builds: $(FUZZ_NAMES:%=$(FUZZ)/%/fuzzer)

# Runs each fuzzer on its seeds alone.
fuzz-seeds: fuzz-builds
	@for name in $(FUZZ_NAMES); do \
		DETECT=$${name}_detect $(FUZZ)/$$name/fuzzer tests/fuzz/seeds/$$name.* >$(FUZZ)/$$name/log 2>&1 || \
			{ cat $(FUZZ)/$$name/log; exit 1; }; \
	done

$(FUZZ_NAMES:%=fuzz-%): fuzz-%: $(FUZZ)/%/fuzzer
	@mkdir -p $(<D)/corpus
	@cp tests/fuzz/seeds/$*.* $(<D)/corpus
	DETECT=$*_detect $< -max_total_time=$(FUZZ_SECONDS) -timeout=25 -close_fd_mask=2 -verbosity=0 -print_funcs=0 \
		-print_final_stats=1 -artifact_prefix=$(<D)/ $(<D)/corpus

$(FUZZ_OBJECTS): | $(BUILD)/generated/pprof.pb-c.h

$(FUZZ)/%.o: src/%.c
	@mkdir -p $(@D)
	$(FUZZ_COMPILE) -fsanitize=fuzzer-no-link -c $< -o $@
$(FUZZ)/%.o: $(BUILD)/generated/%.c
	@mkdir -p $(@D)
	$(FUZZ_COMPILE) -c $< -o $@

# The readers share one program.
$(FUZZ_READERS:%=$(FUZZ)/%/fuzzer): $(FUZZ)/reader/fuzzer
	@mkdir -p $(@D)
	ln -sf ../reader/fuzzer $@
$(FUZZ)/%/fuzzer: tests/fuzz/%.c $(FUZZ_OBJECTS)
	@mkdir -p $(@D)
	$(FUZZ_COMPILE) -fsanitize=fuzzer -rdynamic $< $(FUZZ_OBJECTS) $(TOOL_LIBS) -o $@
