"""The benchmark problems, and how a solver's answer to one is judged."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from hand_biped import GAIT, hand_biped
from hand_models import hand_impact_oscillator, hand_simplest_walker, hand_sliding_biped

from saltus import Model

TARGET_ERROR = 1e-8
GAITS_BY_FRICTION = {
    0.14: (-0.149465510, 0.758942042, -0.498816088),
    0.179957835: (-0.165132814, 0.800234926, -0.458571780),
    0.19995315: tuple(GAIT.values()),
}


@dataclass(frozen=True)
class Outcome:
    """Per member: how it ended, the crossings that it completed, and the section coordinates at the last one."""

    status: np.ndarray
    crossings: np.ndarray
    section: np.ndarray

    @property
    def strides(self) -> int:
        """Strides begun: one that ends in a fall costs work too."""
        return int(self.crossings.sum() + (self.status != "finished").sum())

    def agrees_with(self, other: "Outcome") -> np.ndarray:
        """For the members that both ran."""
        both = slice(min(len(self.status), len(other.status)))
        return (self.status[both] == other.status[both]) & (self.crossings[both] == other.crossings[both])


@dataclass(frozen=True, eq=False)
class Problem:
    """Starts drawn uniformly from `box`, and followed for `crossings`. The first `checked` have a reference.

    `target` is how many times faster than heyoka Saltus aims to be.
    """

    name: str
    title: str
    model: Callable[[], Model]
    box: Mapping[str, tuple[float, float]]
    target: float
    crossings: int = 10
    checked: int = 64
    basin: bool = False

    def share(self, members: int) -> int:
        """A basin sweep takes four times the members: most end early, and the last survivors leave lanes empty."""
        return 4 * members if self.basin else members

    def starts(self, members: int) -> dict[str, np.ndarray]:
        """Member i is the same however many are asked for."""
        low, high = np.transpose(list(self.box.values()))
        drawn = np.random.default_rng(1).uniform(low, high, (members, len(low)))
        starts = dict(zip(self.box, drawn.T, strict=True))
        if "mu" in starts:  # the gait moves with friction, and the starts move with it
            for name, gaits in zip(GAIT, np.transpose(list(GAITS_BY_FRICTION.values())), strict=True):
                starts[name] += np.polyval(np.polyfit(list(GAITS_BY_FRICTION), gaits, 2), starts["mu"]) - GAIT[name]
        return starts

    def error(self, outcome: Outcome, reference: Outcome) -> float:
        """The largest error in a section coordinate: its maximum over members, or in a basin its median over survivors.

        A member with the wrong outcome has an infinite error.
        """
        errors = np.abs(outcome.section[: self.checked] - reference.section).max(axis=1)
        errors[~outcome.agrees_with(reference) | np.isnan(errors)] = np.inf
        return float(np.median(errors[reference.status == "finished"]) if self.basin else errors.max())


def around(centre: Mapping[str, float], *spreads: float) -> dict[str, tuple[float, float]]:
    return {name: (x - spread, x + spread) for (name, x), spread in zip(centre.items(), spreads, strict=True)}


NEAR_GAIT = around(GAIT, 0.001, 0.003, 0.02)
BASIN_BOX = {"theta": (-0.25, -0.1), "dtheta1": (0.5, 1.2), "dtheta2": (-1.5, 0.5)}
# The walker's basin is thin, so its starts stay closer to the gait than the biped's do.
NEAR_WALKER_GAIT = around({"theta": 0.200310900544, "dtheta": -0.199832473005}, 0.0005, 0.0005)
NEAR_IMPACTING_ORBIT = around({"x": -2.6, "v": 2.5}, 0.1, 0.1)
SLIPPERY = {**NEAR_GAIT, "mu": (0.13, 0.2)}

PROBLEMS = {
    problem.name: problem
    for problem in (
        Problem("gait", "Compass biped near its gait, ten strides", hand_biped, NEAR_GAIT, target=5),
        Problem("basin", "Compass biped, basin sweep, up to 50 strides", hand_biped, BASIN_BOX, 5, 50, 256, basin=True),
        Problem("walker", "Simplest walker near its gait, ten strides", hand_simplest_walker, NEAR_WALKER_GAIT, 4),
        Problem("oscillator", "Impact oscillator, ten periods", hand_impact_oscillator, NEAR_IMPACTING_ORBIT, 4),
        Problem(
            "stick-slip",
            "Compass biped that sticks and slips, mu from 0.13 to 0.2, ten strides",
            hand_sliding_biped,
            SLIPPERY,
            target=4,
        ),
    )
}
