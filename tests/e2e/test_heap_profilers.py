"""Fresh recordings of other heap profilers give those tools' own totals."""
import gzip
import json
import re
import subprocess

import pytest
from formats import SEEDS, leaves, stacks, total, written
from support import build
from tool import heapsamp, heapsamp_json, refusal


def record(folder, *command):
    """What the tool prints."""
    done = subprocess.run([*command, build("formats/workload.cc", "-fno-omit-frame-pointer")], cwd=folder,
                          check=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.stdout


def test_heaptrack(tmp_path):
    log = record(tmp_path, "heaptrack", "-o", "made")
    [path] = tmp_path.glob("made.*")
    assert total(path, "temporary") == int(re.search(r"temporary allocations:\s+(\d+)", log)[1])
    for cost, type in [("allocations", "alloc_objects"), ("peak", "peak_space"), ("leaked", "inuse_space")]:
        subprocess.run(["heaptrack_print", path, "--disable-builtin-suppressions", "-F", tmp_path / cost,
                        "--flamegraph-cost-type", cost], check=True, capture_output=True)
        theirs = sum(int(line.split()[-1]) for line in (tmp_path / cost).read_text().splitlines())
        assert total(path, type) == theirs > 0
    assert leaves(path)["keep_malloc"] == 3000000


def test_unnamed_code_is_the_same_wherever_heaptrack_saw_it_loaded(tmp_path):
    def recording(base):
        return written(tmp_path / f"{base}", f"v 10400 3\ns 8 /bin/app\ni {base}1234 1\ni {base}5234 1\n"
                                             "t 1 0\nt 2 0\na 10 1\na 20 2\n+ 0\n+ 1\n# ips: 2\n")

    assert stacks(recording(5581)) == {"app+0x...234": 16, "app+0x...234#2": 32}
    assert heapsamp_json("diff", recording(5581), recording(5642))["sites"] == []


def test_an_address_of_valgrinds_is_shown_with_its_module():
    assert "from 0x7f001000  libm.so" in heapsamp("top", SEEDS / "massif.out").stdout


def test_what_massifs_peak_leaves_out_is_told():
    text = (SEEDS / "massif.out").read_text()
    assert not heapsamp("top", "-", input=text).stderr
    deep = text.replace("mem_stacks_B=0", "mem_stacks_B=8192", 1)
    later = "snapshot=2\nmem_heap_B=4096\nheap_tree=empty\n"
    warnings = heapsamp("top", "-", input=deep + later).stderr
    assert "stacks reached 8.00 KiB" in warnings and "the heap reached 4.00 KiB" in warnings
    no_heap = "snapshot=0\nmem_heap_B=0\nmem_stacks_B=8192\nheap_tree=empty\n"
    assert "only threads' stacks" in refusal("top", "-", input=no_heap)


def test_massif(tmp_path):
    record(tmp_path, "valgrind", "--tool=massif", "--massif-out-file=made")
    peak = re.search(r"mem_heap_B=(\d+)\n.*\n.*\nheap_tree=peak", (tmp_path / "made").read_text())
    assert heapsamp_json("top", tmp_path / "made")["total"]["value"] == int(peak[1])
    assert leaves(tmp_path / "made")["keep_malloc"] == 3000000


def test_dhat_and_an_xtree(tmp_path):
    log = record(tmp_path, "valgrind", "--tool=dhat", "--dhat-out-file=made").replace(",", "")
    types = ["alloc_space", "alloc_objects", "peak_space", "inuse_space", "inuse_objects"]
    theirs = re.search(r"Total: +(\d+) bytes in (\d+).*\n.*gmax: +(\d+).*\n.*end: +(\d+) bytes in (\d+)", log)
    assert [total(tmp_path / "made", type) for type in types] == list(map(int, theirs.groups()))
    assert leaves(tmp_path / "made", "--type", "inuse_space")["keep_malloc"] == 3000000
    record(tmp_path, "valgrind", "--tool=massif", "--xtree-memory=full", "--xtree-memory-file=tree.ms")
    assert leaves(tmp_path / "tree.ms")["keep_malloc"] == 3000000
    assert total(tmp_path / "tree.ms", "alloc_objects") == int(theirs[2])


def test_a_standard_library_without_its_folders_is_not_blamed():
    frames = ["[root]", "0x10: allocate (new_allocator.h:137)",
              "0x10: void std::vector<int>::_M_realloc_insert<int>(int&&) (vector.tcc:453)",
              "0x20: push_back (stl_vector.h:1294)", "0x20: Index::add(int) (index.cc:7)",
              "0x30: main (a.cc:2)"]
    point = {"tb": 8, "tbk": 1, "eb": 8, "ebk": 1, "gb": 8, "fs": [1, 2, 3, 4, 5]}
    text = json.dumps({"dhatFileVersion": 2, "mode": "heap", "pps": [point], "ftbl": frames})
    assert heapsamp_json("top", "-", input=text)["sites"][0]["blame"] == "Index::add"


def test_what_heaptrack_and_massif_hold_beside_their_first_type():
    assert sorted(stacks(SEEDS / "heaptrack.txt", "--type", "peak_space").values()) == [64, 2000]
    assert stacks(SEEDS / "massif.out", "--type", "inuse_space") == {"main": 64}
    later = (SEEDS / "massif.out").read_text() + "snapshot=2\nmem_heap_B=0\nheap_tree=empty\n"
    assert "it has peak_space, snapshot_1" in refusal("top", "-", "--type", "inuse_space", input=later)


@pytest.mark.parametrize("pack", [
    gzip.compress, lambda text: subprocess.run(["zstd", "-c"], input=text, capture_output=True).stdout,
], ids=["gzip", "zstd"])
def test_a_long_heaptrack_recording_is_read_in_pieces(tmp_path, pack):
    head, tail = (SEEDS / "heaptrack.txt").read_bytes().split(b"c a\n")
    whole = pack(head) + pack(b"+ 1\n- 1\nc 10\n" * 100_000) * 9 + pack(tail)
    assert total(written(tmp_path / "long", whole), "temporary") == 900_001
    assert "long: the file is cut" in refusal("top", written(tmp_path / "long", whole[:-9]))


@pytest.mark.parametrize("name, old, new, cause", [
    ("heaptrack.txt", "- 0\n", "- 0\n- 0\n- 0\n", ":28: this '-' record"),
    ("heaptrack.txt", "t 2 1", "t 2 2", ":12: this 't' record"),
    ("heaptrack.txt", "10400 3", "10900 4", "only versions 1 to 3"),
    ("heaptrack.txt", "I 1000 5e26b9", "m 1 -", "raw heaptrack recording"),
    ("massif.out", "n0: 2000", "n0: 3000", ":15: the callers hold more"),
    ("dhat.json", "[1,3]", "[1,4]", "program point 2: it has a frame that"),
    ("speedscope.json", '"C","frame":1', '"C","frame":0', "profile 2: event 3 closes"),
    ("pprof_legacy.goroutine", "total 3", "total 4", "the file is cut"),
])
def test_what_cannot_be_true_is_refused(name, old, new, cause):
    assert cause in refusal("top", "-", input=(SEEDS / name).read_text().replace(old, new))
