"""Time basin maps and friction-margin maps, and count how often intervals cover a known fraction."""

import argparse
import time

import numpy as np

import saltus as sl
from saltus.models import compass_biped, rimless_wheel
from saltus.studies import basins, friction_margin, read_study, return_map
from saltus.studies.outcomes import flag_codes


def timed(function, *arguments, **options):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments, **options)
    return result, time.perf_counter() - wall, time.process_time() - cpu


def coarser(values, cells):
    return {name: sl.Grid(v.start, v.stop, cells) if isinstance(v, sl.Grid) else v for name, v in values.items()}


def time_basins(cells: int | None) -> None:
    biped, values = compass_biped(), read_study("biped-basin").values
    values = coarser(values, cells) if cells else values
    basins(biped, coarser(values, 64))
    return_map(biped, coarser(values, 64), crossings=100)
    walked, slow, slow_cpu = timed(return_map, biped, values, crossings=100)
    result, quick, quick_cpu = timed(basins, biped, values)
    walking = result.basin == flag_codes(result.basin)["period_1"]
    print(f"{walked.status.size:,} bipeds for up to 100 strides  {slow:6.2f} s ({slow_cpu:.2f} s of CPU)")
    print(f"basins of the same                      {quick:6.2f} s ({quick_cpu:.2f} s of CPU)")
    print(f"  {slow / quick:.2f} times as fast ({slow_cpu / quick_cpu:.2f} in CPU)   target: 2")
    print(f"  {int((walking != (walked.status == 0)).sum())} members differ   target: 0")


def time_margins() -> None:
    study = read_study("biped-friction")
    friction_margin(study.model, coarser(study.values, 4))
    result, wall, cpu = timed(friction_margin, study.model, study.values)
    print(f"friction margins of {int(result.period.count()):,} gaits        {wall:6.2f} s ({cpu:.2f} s of CPU)", end="")
    print("   target: 10 s on two cores")


def count_coverage(runs: int) -> None:
    """A wheel that starts forward rolls on if it passes the first spoke's top."""
    least = np.sqrt(2 * 9.81 * (1 - np.cos(0.08 - np.pi / 8)))
    truth, values = 1 - least / 2, {"omega": sl.Uniform(0, 2)}
    for sampling in ("random", "sobol"):
        found = [basins(rimless_wheel(), values, samples=500, sampling=sampling, seed=seed) for seed in range(runs)]
        low, high = (np.array([run[f"fraction_{end}"][0] for run in found]) for end in ("low", "high"))
        covered, width = np.mean((low <= truth) & (truth <= high)), np.mean(high - low)
        print(f"{runs} intervals, {sampling:6}: {covered:.1%} cover, {width:.3f} wide   target: about 95%")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, help="along each side of the basin map (default: the shipped study's)")
    parser.add_argument("--runs", type=int, default=200, help="for the coverage of intervals")
    arguments = parser.parse_args()
    time_basins(arguments.cells)
    time_margins()
    count_coverage(arguments.runs)
