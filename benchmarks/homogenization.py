"""Time `predict` on the plank and box and against the character, and a comparison.

Run `python benchmarks/homogenization.py [MEMBERS]`. A million are compared by default.
"""

import resource
import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import saltus as sl
from saltus.models import plank_manoeuvre
from saltus.studies import compare, homogenize
from saltus.studies.homogenization.theory import Homogenization

MEMBERS = 1_000_000
START = {"x": 1.05, "y": 0.35, "theta": 0, "phi": 0, "dx": 0, "dy": 0, "dtheta": 0, "dphi": 0}
SPREAD = START | {"x": sl.Normal(1.05, 0.02), "y": sl.Normal(0.35, 0.02), "theta": sl.Normal(0, 0.1)}
BALLS = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "data" / "coupled_balls.py"))


def seconds_to_predict(theory: Homogenization, z0: np.ndarray, repeats: int) -> float:
    """The best of a few, in CPU time on one core."""
    measured = []
    for _ in range(repeats):
        started = time.process_time()
        theory.predict(z0)
        measured.append(time.process_time() - started)
    return min(measured)


def time_plank() -> None:
    theory = homogenize(plank_manoeuvre(), START, until=2.5)
    seconds = seconds_to_predict(theory, np.random.default_rng(0).standard_normal((MEMBERS, 8)), 5)
    print(f"predict, plank and box: {MEMBERS / seconds / 1e6:.1f} million members a second   target: 10 million")


def time_characters() -> None:
    """The balls have 2c states, so a member's arithmetic grows as c³."""
    for character, members in ((3, 100_000), (6, 100_000), (12, 300)):
        theory = homogenize(BALLS["coupled_balls"](character), BALLS["dropped"](character), until=0.4525)
        z0 = np.random.default_rng(0).standard_normal((members, 2 * character))
        first, again = (1e6 * seconds_to_predict(theory, z0, repeats) / members for repeats in (1, 3))
        print(f"predict, character {character:2}: {again:6.2f} µs a member ({first:,.2f} µs in the first call)")


def time_comparison(members: int) -> None:
    compare(plank_manoeuvre(), SPREAD, until=2.5, samples=100)  # compiles
    with tempfile.TemporaryDirectory() as folder:
        used, started = time.process_time(), time.perf_counter()
        result = compare(plank_manoeuvre(), SPREAD, until=2.5, samples=members, threads=2, out=Path(folder, "plank.nc"))
        wall, cpu = time.perf_counter() - started, time.process_time() - used
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"compare, {members:,} members to t = 2.5 on two threads, to a file: {wall:.1f} s ({cpu:.1f} s of CPU)")
    print(f"  {1e6 * wall / members:.0f} s a million   target: 60 s;   at most {megabytes:.0f} MB resident")
    print(f"  order of the remainder {result.remainder_order.item():.3f}   target: 2.0 ± 0.1")


if __name__ == "__main__":
    time_comparison(
        int(float(sys.argv[1])) if sys.argv[1:] else MEMBERS
    )  # first, so that the peak of memory is its own
    time_plank()
    time_characters()
