"""The time and memory of `inspect`, beside those of building the heap that it reads."""
import subprocess
import tempfile

from harness import HERE, TOOL, compile_program, finish, print_table


def cost(operand: str) -> tuple[float, int]:
    usage = finish(subprocess.Popen([TOOL, "inspect", operand], stdout=subprocess.DEVNULL))
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss


def measure_size(blocks: int) -> list[list[str]]:
    command = [compile_program(HERE / "table_heap.c"), str(blocks)]
    program = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert program.stdin and program.stdout
    with program.stdin, tempfile.TemporaryDirectory() as folder:
        program.stdout.readline()
        subprocess.run(["gcore", "-o", f"{folder}/core", str(program.pid)], check=True, capture_output=True)
        costs = {"process": cost(str(program.pid)), "core": cost(f"{folder}/core.{program.pid}")}
    built = finish(program)
    return [
        [f"{blocks:,}", kind, f"{seconds / (built.ru_utime + built.ru_stime):.1f}",
         f"{memory / built.ru_maxrss:.2f}"]
        for kind, (seconds, memory) in costs.items()
    ]


def measure(rounds: int) -> None:
    rows = [row for blocks in (1_000_000, 10_000_000) for row in measure_size(blocks)]
    header = ["Blocks", "Of a", "Processor time", "Peak memory"]
    print_table("inspect, as a multiple of the program that built the heap", header, rows)
