"""Measures the memory of one region of code, in a Python that runs under heapsamp.

    with heapsamp.measure() as region:
        build_index()
    print(region)

In IPython and notebooks, `%load_ext heapsamp` gives the cell magic `%%heapsamp`.
"""
from typing import Any

from .library import Error
from .region import Amount, Region, Usage, measure
from .sites import Frame, Site
from .sizes import parse_size

__all__ = ["Amount", "Error", "Frame", "Region", "Site", "Usage", "measure"]


def load_ipython_extension(shell: Any) -> None:
    def heapsamp(line: str, cell: str) -> None:
        """Runs the cell and prints its memory. A size after %%heapsamp is the sampling interval."""
        with measure(parse_size(line) if line.strip() else None) as region:
            shell.run_cell(cell)
        print(region)

    shell.register_magic_function(heapsamp, "cell")
