"""Runs the named job. With "trace", prints the bytes that tracemalloc finds live at each line."""
import gc
import os
import sys


def records():
    import json
    rows = [{"id": number, "name": f"item-{number}", "tags": [str(number)] * 3} for number in range(3000)]
    text = json.dumps(rows)
    return rows, text, json.loads(text)


def syntax():
    import ast
    with open(os.__file__) as file:
        source = file.read()
    tree = ast.parse(source)
    names = [ast.dump(node) for node in tree.body]
    return source, tree, names, compile(tree, "os", "exec")


def words():
    import re
    with open(os.__file__) as file:
        lines = file.readlines()
    places = {}
    for number, line in enumerate(lines):
        for word in re.findall(r"\w+", line):
            places.setdefault(word, []).append(f"{number}: {line.strip()}")
    ordered = sorted(word.upper() for word in places)
    return lines, places, ordered


job = globals()[sys.argv[1]]
if "trace" in sys.argv:
    import _tracemalloc
    _tracemalloc.start()
result = job()
if "trace" in sys.argv:
    gc.collect()  # Empties the free lists, whose objects tracemalloc counts as live.
    totals = {}
    for _, size, frames, *_ in _tracemalloc._get_traces():
        totals[frames[0]] = totals.get(frames[0], 0) + size
    print(totals, flush=True)
os._exit(0)
