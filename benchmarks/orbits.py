"""Times for a gait with its multipliers, a branch and a batch of gaits, once compiled: python benchmarks/orbits.py"""

import statistics
import time

import saltus as sl
from saltus.studies import continuation, periodic_orbit

GUESS = {"theta": -0.149, "dtheta1": 0.733, "dtheta2": -0.501}


def report(name, call, repeats, target="none", warm_up=None):
    (warm_up or call)()
    walls, cpus = [], []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        call()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    wall, cpu = (1000 * statistics.median(times) for times in (walls, cpus))
    print(f"{name:44} {wall:8.1f} ms ({cpu:8.1f} ms of CPU)   target: {target}", flush=True)


def main():
    biped, sticking = sl.models.compass_biped(), sl.models.compass_biped(slip=False)
    report("gait and multipliers", lambda: periodic_orbit(biped, GUESS), 15, "under 50 ms")
    slipping = GUESS | {"mu": 0.179957835}
    report("slipping gait and multipliers", lambda: periodic_orbit(biped, slipping), 15, "under 50 ms")
    report("branch from mu = 0.3 to 0.1", lambda: continuation(biped, GUESS, parameter="mu", to=0.1), 1)
    cells = GUESS | {"alpha": sl.Grid(0.02, 0.035, 256), "m_h": sl.Grid(1, 4, 256)}
    report(
        "256 x 256 gaits from one guess, to 1e-8",
        lambda: periodic_orbit(sticking, cells, tolerance=1e-8),
        1,
        warm_up=lambda: periodic_orbit(sticking, GUESS),
    )


if __name__ == "__main__":
    main()
