"""The benchmark problems, and how a solver's answer to one is judged."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import sympy as sp
from hand_biped import GAIT, hand_biped
from hand_models import hand_block, hand_plank, hand_rod, hand_sliding_biped

from saltus import Model, Section, models, time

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

    def distance_from(self, other: "Outcome") -> np.ndarray:
        """The largest difference in a section coordinate, for each member that both ran; infinite if they disagree."""
        same = self.agrees_with(other)
        distance = np.abs(self.section[: len(same)] - other.section[: len(same)]).max(axis=1)
        return np.where(same & ~np.isnan(distance), distance, np.inf)


@dataclass(frozen=True, eq=False)
class Problem:
    """Starts drawn uniformly from `box`, and followed for `crossings`. The first `checked` have a reference.

    With `until`, a member runs to that time, which counts as its one stride. `fixed` holds the numbers and the inputs'
    laws that all members share. Saltus runs the `shipped` model; so do the peers, unless there is one `by_hand`.
    `target` is how many times faster than heyoka Saltus aims to be.
    """

    name: str
    title: str
    shipped: Callable[[], Model]
    box: Mapping[str, tuple[float, float]]
    fixed: Mapping[str, float | sp.Expr] = field(default_factory=dict)
    by_hand: Callable[[], Model] | None = None
    target: float = 3
    crossings: int = 10
    until: float | None = None
    checked: int = 64
    basin: bool = False

    def __post_init__(self) -> None:
        if self.until:
            object.__setattr__(self, "crossings", 1)

    def model(self) -> Model:
        """As the peers get it."""
        model = (self.by_hand or self.shipped)()
        if not self.until:
            return model
        section = model.section or Section(period=1)
        return model.replace(section=dataclasses.replace(section, period=self.until))

    def share(self, members: int) -> int:
        """Short runs take four times the members, or the last of them would leave the lanes empty for too long."""
        return 4 * members if self.basin or self.until else members

    def starts(self, members: int) -> dict[str, np.ndarray]:
        """Member i is the same however many are asked for."""
        low, high = np.transpose(list(self.box.values()))
        drawn = np.random.default_rng(1).uniform(low, high, (members, len(low)))
        starts = dict(zip(self.box, drawn.T, strict=True))
        if self.box is SLIPPERY:  # the gait moves with friction, and the starts move with it
            for name, gaits in zip(GAIT, np.transpose(list(GAITS_BY_FRICTION.values())), strict=True):
                starts[name] += np.polyval(np.polyfit(list(GAITS_BY_FRICTION), gaits, 2), starts["mu"]) - GAIT[name]
        return starts

    def error(self, outcome: Outcome, reference: Outcome, converged: Outcome) -> float:
        """The maximum over the reference's members, or in a basin the median over survivors.

        A search among hundreds of settings would find one that happens to suit so few members. So the error is also
        at least the 99th percentile of the distance from a `converged` run of many more.
        """
        errors = outcome.distance_from(reference)
        if self.basin:
            return float(np.median(errors[reference.status == "finished"]))
        return float(max(errors.max(), np.quantile(outcome.distance_from(converged), 0.99, method="lower")))


def around(centre: Mapping[str, float], *spreads: float) -> dict[str, tuple[float, float]]:
    return {name: (x - spread, x + spread) for (name, x), spread in zip(centre.items(), spreads, strict=True)}


NEAR_GAIT = around(GAIT, 0.001, 0.003, 0.02)
BASIN_BOX = {"theta": (-0.25, -0.1), "dtheta1": (0.5, 1.2), "dtheta2": (-1.5, 0.5)}
# The walker's basin is thin, so its starts stay closer to the gait than the biped's do.
NEAR_WALKER_GAIT = around({"theta": 0.200310900544, "dtheta": -0.199832473005}, 0.0005, 0.0005)
NEAR_IMPACTING_ORBIT = around({"x": -2.6, "v": 2.5}, 0.1, 0.1)
SLIPPERY = {**NEAR_GAIT, "mu": (0.13, 0.2)}
# Those of the shipped studies: the wheel's basins, and two standard deviations of the plank's landings.
WHEEL_BOX = {"omega": (-8, 4), "gamma": (0.01, 0.2)}
LANDINGS = around({"x": 1.05, "y": 0.35, "theta": 0}, 0.04, 0.04, 0.2)
AT_REST = dict.fromkeys(["phi", "dx", "dy", "dtheta", "dphi"], 0.0)
amplitude, frequency, thrust, ramp, decay, z = sp.symbols("amplitude frequency thrust ramp decay z")


@functools.cache
def biped_that_ends_at_slip() -> Model:
    """The shipped biped, with the events that start a slide turned into the ending `slip`."""
    model = models.compass_biped()
    sliding = {mode for contact in model.metadata["contacts"] for mode in contact["slip_modes"]}
    ending = {"name": "slip", "terminal": True, "target": ""}
    return model.replace(events=[dataclasses.replace(e, **ending) if e.target in sliding else e for e in model.events])


# No peer can pass an accumulation of events, so the ball, the wheel and the block stop or stay short of theirs.
PROBLEMS = {
    problem.name: problem
    for problem in (
        Problem("gait", "Biped near its gait", models.compass_biped, NEAR_GAIT, by_hand=hand_biped, target=5),
        Problem(
            "basin",
            "Biped, wide basin sweep",
            biped_that_ends_at_slip,
            BASIN_BOX,
            by_hand=hand_biped,
            target=5,
            crossings=50,
            checked=256,
            basin=True,
        ),
        Problem(
            "stick-slip",
            "Biped that sticks and slips",
            models.compass_biped,
            SLIPPERY,
            by_hand=hand_sliding_biped,
            target=4,
        ),
        Problem("walker", "Simplest walker", models.simplest_walker, NEAR_WALKER_GAIT, target=4),
        Problem(
            "oscillator",
            "Impact oscillator",
            models.impact_oscillator,
            NEAR_IMPACTING_ORBIT,
            {"omega": 2.0, "sigma": 0.0},  # it settles to one impact a period
            target=4,
        ),
        Problem("wheel", "Rimless wheel, rolling or rocking", models.rimless_wheel, WHEEL_BOX),
        Problem("runner", "Spring-loaded pendulum", models.spring_loaded_pendulum, {"y": (0.87, 0.91)}),
        Problem("ball", "Bouncing ball", models.bouncing_ball, {"y": (1, 2), "e": (0.8, 0.95)}, {"v": 0.0}, until=3.5),
        Problem(
            "submersive",
            "Submersive ball under random controls",
            models.submersive_ball,
            {"x": (0.4, 0.6), "thrust": (-0.3, 0.3), "ramp": (-0.1, 0.1), "decay": (0.5, 1.5)},
            {"y": 0.0, "z": 1.0, "u": thrust + ramp * time, "v": -decay * z},
            until=5,
        ),
        Problem(
            "block",
            "Rocking block, shaken at 1 to 3 Hz",
            models.rocking_block,
            {"amplitude": (3, 6), "frequency": (2 * math.pi, 6 * math.pi)},
            {"theta": 0.0, "omega": 0.0, "acceleration": amplitude * sp.sin(frequency * time)},
            hand_block,
            until=3,
        ),
        Problem(
            "rod",
            "Painlevé's rod, sliding until it falls",
            models.painleve_rod,
            {"theta": (0.5, 1.4), "dx": (-2, 2), "mu": (0.1, 2)},
            dict.fromkeys(["x", "y", "dy", "dtheta"], 0.0),
            hand_rod,
            until=3,
        ),
        Problem("plank", "Box dropped on the plank", models.plank_and_box, LANDINGS, AT_REST, hand_plank, until=0.6),
        Problem(
            "manoeuvre",
            "Box landed under control",
            models.plank_manoeuvre,
            LANDINGS,
            AT_REST,
            functools.partial(hand_plank, controlled=True),
            until=0.6,
        ),
    )
}
