"""Writes and reads Coz's format."""


def experiment(line, speedup, duration, *points, **extra):
    """`points` are lines of their own. With none, ten visits to "op" are added."""
    fields = "".join(f"\t{key.replace('_', '-')}={value}" for key, value in extra.items())
    head = f"experiment\tselected={line}\tspeedup={speedup:.2f}\tduration={duration}\tselected-samples=5"
    return [head + fields, *(points or ["throughput-point\tname=op\tdelta=10"])]


def curve(line, durations, **extra):
    """Three experiments at each speed-up, which scatter by 1%."""
    return [
        text
        for scatter in (990, 1000, 1010)
        for speedup, duration in durations.items()
        for text in experiment(line, speedup, duration * scatter * 1000, **extra)
    ]


def text_of(*lines):
    return "".join(f"{line}\n" for line in ["startup\ttime=1", *lines])


SAMPLE = text_of(
    *curve("src/idle, busy.c:5", {0: 100, 0.5: 100, 1: 100}),
    *curve("src/lock.c:9", {0: 100, 0.5: 110, 1: 130}),
    *curve("src/hot.c:20", {0: 200, 0.5: 160, 1: 150}),
    "runtime\ttime=9000000000",
    "samples\tlocation=src/idle, busy.c:5\tcount=60",
    "samples\tlocation=src/hot.c:20\tcount=30",
    "samples\tlocation=src/lock.c:9\tcount=10",
)


def records(text, kind):
    """The fields of each whole line of that kind, with numbers as numbers."""
    rows = [line.split("\t") for line in text.split("\n")[:-1]]
    pairs = [[field.split("=", 1) for field in row[1:]] for row in rows if row[0] == kind]
    return [{key: float(value) if value[:1].isdigit() else value for key, value in row} for row in pairs]
