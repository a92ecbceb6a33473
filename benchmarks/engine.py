"""Start-up, threads, lane use and the demo, each beside its target. Run it on an idle machine with two cores."""

import os
import subprocess
import sys
import tempfile
import time
import timeit

from hand_biped import GAIT
from problems import PROBLEMS
from solvers.saltus_solver import shipped_model

import saltus
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings

FIRST_RESULT = f"import saltus; saltus.studies.return_map(saltus.models.compass_biped(), {GAIT}, crossings=10)"


def seconds(*arguments: str, **environment: str) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=os.environ | environment, check=True, capture_output=True)
    return time.perf_counter() - began


def show(what: str, measured: str, target: str) -> None:
    print(f"{what:58}{measured:>10}   {target}", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        show(
            "First result of the biped, from an empty cache",
            f"{seconds('-c', FIRST_RESULT, SALTUS_CACHE=folder):.1f} s",
            "at most 20 s",
        )
        later = min(seconds("-c", FIRST_RESULT, SALTUS_CACHE=folder) for _ in range(3))
        show("A later process, from start to first result", f"{later:.1f} s", "at most 3 s")
        demo = ["-m", "saltus", "run", "biped-basin", "--out", f"{folder}/basin.nc", "--overwrite"]
        show(
            "saltus run biped-basin, with its file and figures",
            f"{min(seconds(*demo) for _ in range(2)):.1f} s",
            "under 10 s",
        )

    biped = saltus.models.compass_biped()
    start = dict.fromkeys(map(str, biped.states), 0.0) | {
        name: GAIT.get(name, GAIT["theta"]) for name in ("theta1", "theta2", "dtheta1", "dtheta2")
    }
    one = min(timeit.repeat(lambda: saltus.simulate(biped, start, until=7.4), number=1, repeat=30))
    show("A warm simulate of one biped, ten strides", f"{one * 1e3:.1f} ms", "under 5 ms")

    starts, best = PROBLEMS["gait"].starts(400_000), {1: float("inf"), 2: float("inf")}
    for threads in (1, 2) * 3:
        began = time.perf_counter()
        saltus.studies.return_map(biped, starts, crossings=10, threads=threads)
        best[threads] = min(best[threads], time.perf_counter() - began)
    show("Two threads against one", f"{best[1] / best[2]:.2f} x", "at least 1.8 x")

    basin = PROBLEMS["basin"]
    sweep = Ensemble(shipped_model(basin), basin.starts(20_000), Settings(crossings=basin.crossings))
    sweep.run(0, sweep.size)
    held, executed = sweep.lane_steps
    show("Lane-steps of a basin sweep that held a live member", f"{held / executed:.1%}", "at least 85%")


if __name__ == "__main__":
    main()
