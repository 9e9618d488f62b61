# `make bench` prints the tables of docs/performance.md. BENCH='--rounds 3 time' runs a part.
.PHONY: bench
bench: all
	BUILD=$(BUILD) /usr/bin/python3 tests/bench/bench.py $(BENCH)
