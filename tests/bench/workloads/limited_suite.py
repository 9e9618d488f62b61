"""Sixty tests of ordinary Python work, each with a limit that it keeps. Half have each marker."""
import ast
import csv
import inspect
import io
import json
import sqlite3
from typing import Callable

import pytest

ORDERS = [{"id": n, "customer": f"customer {n % 97}", "lines": [{"sku": f"s{n + k}", "price": k * 1.5}
                                                                for k in range(4)]} for n in range(3000)]
SOURCE = inspect.getsource(inspect)


def round_trip() -> None:
    assert json.loads(json.dumps(ORDERS)) == ORDERS


def export() -> None:
    text = io.StringIO()
    csv.writer(text).writerows((order["id"], order["customer"], order["lines"]) for order in ORDERS)
    assert len(list(csv.reader(io.StringIO(text.getvalue())))) == len(ORDERS)


def query() -> None:
    database = sqlite3.connect(":memory:")
    database.execute("create table sales (customer, amount)")
    database.executemany("insert into sales values (?, ?)", ((f"c{n % 500}", n) for n in range(15000)))
    assert len(database.execute("select customer, sum(amount) from sales group by 1").fetchall()) == 500
    database.close()


def parse() -> None:
    assert sum(isinstance(node, ast.FunctionDef) for node in ast.walk(ast.parse(SOURCE))) > 100


def count_words() -> None:
    counts: dict[str, int] = {}
    for word in (SOURCE * 8).split():
        counts[word.lower()] = counts.get(word.lower(), 0) + 1
    assert sorted(counts, key=counts.__getitem__)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marks = [pytest.mark.limit_memory("40 MB"), pytest.mark.limit_leaks("2 MB")]
    works = [round_trip, export, query, parse, count_words]
    metafunc.parametrize("work", [pytest.param(work, marks=mark, id=f"{mark.name}-{work.__name__}-{turn}")
                                  for turn in range(6) for mark in marks for work in works])


def test_work(work: Callable[[], None]) -> None:
    work()
