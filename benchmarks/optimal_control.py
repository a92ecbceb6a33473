"""Optimal control: the paper's table, against multi-start direct transcription with CasADi and IPOPT.

Run `python benchmarks/optimal_control.py`. Times are CPU seconds on one thread, after compiling or building.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # idle threads spin, which would count as work on both sides

import time
from collections.abc import Callable

import numpy as np
import sympy as sp
import transcription

from saltus.models import submersive_ball
from saltus.studies import optimal_control

TABLE = np.array([3.01204540, 2.08091287, 1.46849727, 2.23755120])
# The cheapest collocation that is good to 1e-6: one polynomial of degree 6 in each phase.
PEER = {"degree": 6, "intervals": 1}
SEEDS = range(5)


def timed(solve: Callable[[int], np.ndarray]) -> tuple[float, float]:
    """The median time over the seeds, and the worst error in the table."""
    times, errors = [], []
    for seed in SEEDS:
        begun = time.process_time()
        errors.append(np.abs(solve(seed) - TABLE).max())
        times.append(time.process_time() - begun)
    return float(np.median(times)), float(np.max(errors))


def main() -> None:
    z, u, v = sp.symbols("z u v")
    problem = {"running_cost": (u**2 + v**2 + z**2) / 2, "target": {"x": 1, "y": 0, "z": 0}, "until": 5}

    def ours(seed: int, samples: int = 2048) -> np.ndarray:
        start = {"x": 0.5, "y": 0, "z": 1}
        return optimal_control(submersive_ball(), start, seed=seed, samples=samples, **problem).cost.values

    peers = [transcription.ball(resets, **PEER) for resets in range(len(TABLE))]

    def theirs(seed: int, starts: int) -> np.ndarray:
        """With no reset there is no time to guess, so one start does."""
        random = np.random.default_rng(seed)
        guesses = [5 * random.dirichlet([2] * (resets + 1), starts if resets else 1) for resets in range(len(peers))]
        return np.array([np.nanmin([p.solve(g)[0] for g in own]) for p, own in zip(peers, guesses, strict=True)])

    ours(0)
    seconds, error = timed(ours)
    print(f"The paper's table: {seconds:.2f} s (target: under 2 s), error {error:.0e} (target: 1e-6)")
    print("Saltus polishes 64 starts for each number of resets. The target is twice the speed of CasADi.")
    for starts, why in ((64, "as many"), (8, "about the fewest that find the best of one reset 99 times in 100")):
        peer_seconds, peer_error = timed(lambda seed, starts=starts: theirs(seed, starts))
        print(
            f"  CasADi, {starts:2} starts: {peer_seconds:.2f} s, error {peer_error:.0e}; "
            f"Saltus has {peer_seconds / seconds:.1f} times its speed ({why})"
        )


if __name__ == "__main__":
    main()
