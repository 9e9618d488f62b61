"""Builds a table, prints what Arrow's pool holds, and ends without freeing it."""
import os

import pyarrow  # type: ignore


def load() -> object:
    names = pyarrow.array([f"customer {number}" for number in range(20000)])
    parts = [pyarrow.table({"id": range(start, start + 20000), "name": names}) for start in range(200)]
    return parts, pyarrow.concat_tables(parts).combine_chunks()


kept = load()
print(pyarrow.total_allocated_bytes(), flush=True)
os._exit(0)
