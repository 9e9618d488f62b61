"""The source tree against the layers in docs/internals/architecture.md."""
import collections
import graphlib
import re

import pytest

from support import ROOT

SOURCE = ROOT / "src"


def table(heading):
    """Each folder, in order, with the folders that its last column names."""
    page = (ROOT / "docs/internals/architecture.md").read_text()
    text = page.partition(f"\n{heading}\n")[2].partition("\n#")[0]
    rows = re.findall(r"^\| `([\w/]+)` \|.*\|(.*)\|$", text, re.M)
    return {folder: set(re.findall(r"`([\w/]+)`", others)) for folder, others in rows}


def includes():
    """For each module (a .c with its header, as "shim/heap/sites"), the modules that it includes."""
    graph = collections.defaultdict(set)
    for path in SOURCE.rglob("*.[ch]"):
        module = str(path.relative_to(SOURCE).with_suffix(""))
        names = re.findall(r'^#include ["<](.*/.*)\.h[">]', path.read_text(), re.M)
        assert not any(name.startswith(".") for name in names), path
        graph[module] |= {name for name in names if (SOURCE / f"{name}.h").exists()} - {module}
    return graph


@pytest.mark.parametrize("heading, top", [("## Layout", ""), ("### The shim", "shim/")])
def test_includes_point_the_way_the_architecture_page_says(heading, top):
    allowed = table(heading)
    assert set(allowed) == {entry.name for entry in (SOURCE / top).iterdir()}
    for place, folder in enumerate(allowed):
        assert allowed[folder] <= set(list(allowed)[:place]), "a row may name only those above it"

    def layer(module):
        return module.removeprefix(top).split("/")[0]

    wrong = [
        (module, other)
        for module, others in includes().items()
        for other in others
        if module.startswith(top)
        and other.startswith(top)
        and layer(other) not in {layer(module), *allowed[layer(module)]}
    ]
    assert wrong == []


def test_no_module_is_in_a_circle_of_includes():
    graph = includes()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph) > 100
