"""Which frees near the end of a run are its teardown."""
import pytest

from simulated import MB, Line, first_row, rising, simulate


@pytest.mark.parametrize("stop, is_leak", [(0.8, False), (1, True)])
def test_an_early_fall_is_a_teardown_only_if_it_goes_on(tmp_path, stop, is_leak):
    taken, freed = rising(80 * MB, stop=0.75), rising(80 * MB, start=0.75, stop=stop)
    heap = simulate(tmp_path, Line(taken, lambda time: taken(time) - freed(time)), ending="exit", count=12,
                    activity="cpu=0.1 listens=1")
    assert (first_row(heap)["verdict"] == "leak") == is_leak
