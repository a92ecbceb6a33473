"""Time the command line's start, the main job, and the figures and summary of ten million members."""

import resource
import subprocess
import sys
import tempfile
import time

import sympy as sp

import saltus as sl
from saltus.studies import report

MEMBERS = 10_000_000


def time_command(line: str, target: str, folder: str, repeats: int) -> None:
    """The best of a few fresh processes."""
    measured = []
    for _ in range(repeats):
        used, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        subprocess.run([sys.executable, "-m", "saltus", *line.split()], cwd=folder, check=True, capture_output=True)
        measured.append((time.perf_counter() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used))
    wall, cpu = min(measured)
    print(f"saltus {line:32} {wall:6.2f} s ({cpu:.2f} s of CPU)   target: {target}")


def time_reports(folder: str) -> None:
    x, rate = sp.symbols("x rate")
    model = sl.Model("ramp", [x], {rate: 1}, {"rise": {x: rate}}, [sl.Event("top", "rise", x - 1, 1, terminal=True)])
    shapes = {
        "two axes": ({"x": sl.Grid(0, 0.9, 2500), "rate": sl.Grid(0, 1, MEMBERS // 2500)}, None),
        "one axis": ({"x": sl.Uniform(0, 0.9), "rate": sl.Grid(0, 1, 100)}, MEMBERS // 100),
        "random": ({"x": sl.Uniform(0, 0.9), "rate": sl.Uniform(0, 1)}, MEMBERS),
    }
    for name, (values, samples) in shapes.items():
        result = sl.simulate(model, values, samples=samples, until=1, step=1)
        started = time.process_time()
        report(result, folder, overwrite=True)
        print(f"report of {MEMBERS:,} members, {name:9} {time.process_time() - started:6.2f} s of CPU")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        time_command("--help", "0.3 s", scratch, 5)
        time_command("list", "0.3 s", scratch, 5)
        time_command("run biped-basin --overwrite", "10 s on two cores", scratch, 2)
        time_reports(scratch)
