# `make bench` prints the figures of docs/cost.md. BENCH='--rounds 3 time' runs a part.
.PHONY: bench soak
bench: all
	BUILD=$(BUILD) /usr/bin/python3 tests/bench/bench.py $(BENCH)

# The tests that look for rare faults by repetition, at a length that is too much for every run.
soak: all test-builds
	BUILD=$(BUILD) SOAK=5 /usr/bin/python3 -m pytest -q -m soak
