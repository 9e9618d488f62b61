"""What the tests of file formats share."""
from support import ROOT
from tool import heapsamp, heapsamp_json

SEEDS = ROOT / "tests/fuzz/seeds"


def parse_folded(text):
    return {stack: int(value) for stack, value in (line.rsplit(" ", 1) for line in text.splitlines())}


def stacks(*words, command="convert", **options):
    """The value of each "root;caller;leaf"."""
    return parse_folded(heapsamp(command, *words, "--to", "folded", **options).stdout)


def cpuprofile_stacks(path, *flags):
    """The stacks of a conversion to .cpuprofile, with the number of samples of each."""
    text = heapsamp("convert", path, "--to", "cpuprofile", *flags).stdout
    return stacks("-", "--type", "samples", input=text)


def total(path, type, *flags):
    """In the profile's own unit."""
    return sum(stacks(path, "--type", type, *flags).values())


def leaves(path, *flags):
    """The value of each leaf function."""
    sums = {}
    for site in heapsamp_json("top", path, *flags)["sites"]:
        name = site["stack"][0]["function"]
        sums[name] = sums.get(name, 0) + site["value"]
    return sums


def written(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
