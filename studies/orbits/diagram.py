"""Bifurcation diagrams: what each start settles to, as a parameter is swept."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from saltus.campaign.run import run_ensemble
from saltus.description.model import Model
from saltus.ensemble.columns import FLAG, Columns
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.storage.files import PathLike
from saltus.studies.batches import Batch, split_options
from saltus.studies.orbits.coexistence import coexisting
from saltus.studies.orbits.lyapunov import STRETCHES, hides_a_phase, largest_exponent
from saltus.studies.orbits.newton import SAME, distance, multipliers, search
from saltus.studies.orbits.periodic import is_stable
from saltus.studies.orbits.shooting import Shooting, pick, section_settings
from saltus.values.kinds import Floats, as_count

# `aperiodic`: its exponent is unknown or cannot be told from zero. `unsettled`: it contracts, but has not repeated.
MOTIONS = ("periodic", "chaotic", "aperiodic", "unsettled", "ended")
PERIODIC, CHAOTIC, APERIODIC, UNSETTLED, ENDED = range(len(MOTIONS))
TOLERANCE = 1e-9
# Shares of an orbit's size. A motion that repeats to the first is handed to Newton's method, whose orbit must lie
# within the second: near a bifurcation it may still be that far off.
NEARLY, DRAWN_IN = 1e-3, 3e-2
# Numbers of history held at once by one thread, 16 MB.
_HELD = 2_000_000


def bifurcation_diagram(
    model: Model,
    values: Mapping[Any, Any],
    *,
    transient: int = 500,
    crossings: int = 500,
    keep: int = 64,
    out: PathLike | None = None,
    overwrite: bool = False,
    **options: Any,
) -> xr.Dataset:
    """Let each member cross the section `transient` times, and then watch it for `crossings` more.

    Sweep a parameter with a Grid, and give several starts to find attractors that coexist. Each member has its
    `motion`, its period `least_crossings` (up to `keep`), its last `keep` crossings as `trajectory_<coordinate>`,
    and the largest Lyapunov exponent, as `lyapunov` per unit of time and as `lyapunov_per_crossing`. `attractor`
    numbers the distinct attractors at each value of the parameters, and `attractors` counts them.

    A periodic member is moved onto its exact orbit, and its exponent is that of the largest multiplier.
    """
    if options.get("shard") is not None:
        raise SaltusError("A diagram compares its members with each other, so it cannot run as shards. Drop shard.")
    how, options = split_options({**options, "out": out, "overwrite": overwrite})
    transient, keep = as_count(transient, "transient", 0), as_count(keep, "keep", 2)
    crossings = as_count(crossings, "crossings", max(2 * keep, 2 * (STRETCHES + 1)))
    settings = section_settings(1, {"tolerance": TOLERANCE, **{k: v for k, v in options.items() if v is not None}})
    sweep = _Sweep(model, values, settings, transient, crossings, keep)
    only_starts = {*sweep.members.arrays, *sweep.members.drawn} <= {*sweep.assignment.starts, "start_time", "until"}

    def conclude(result: xr.Dataset) -> xr.Dataset:
        if "attractors" in result.variables or not only_starts:
            return result
        return result.assign(coexisting(result, sweep.assignment.starts, result["motion"] < UNSETTLED))

    return conclude(run_ensemble(sweep, how, conclude))


class _Sweep(Batch):
    def __init__(
        self, model: Model, values: Mapping[Any, Any], settings: Settings, transient: int, watched: int, keep: int
    ) -> None:
        self.shooting, self.watched, self.keep = Shooting(model, values, settings), watched, keep
        self.walking = self.shooting.with_crossings(transient + watched)
        super().__init__("bifurcation_diagram", model, values, self.walking.settings.replace(keep=keep))
        self.own_attributes["transient"] = transient
        self.declare("motion", flags=MOTIONS)
        self.declare("least_crossings", "lyapunov_per_crossing", "attractor", "attractors")
        self.declare("lyapunov", "lyapunov_error", units_of="time", inverse=True)

    def run(self, start: int, stop: int, interrupt: threading.Event | None = None) -> Columns:
        if start == stop:
            return {name: column[:0] for name, column in self.run(0, 1).items()}
        stride = max(_HELD // (self.watched * (len(self.assignment.starts) + 1)), 1)
        parts = [self._piece(first, min(first + stride, stop), interrupt) for first in range(start, stop, stride)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _piece(self, start: int, stop: int, interrupt: threading.Event | None) -> Columns:
        starts, constants, varied = self.on_section(start, stop)
        columns = self.walking.run(self.walking.model, starts, constants, interrupt, keep=self.watched)
        orbits, times = self.walking.points(columns, "trajectory_"), columns["trajectory_time"]
        lasted = columns["crossings"] == self.settings.crossings
        size = np.abs(orbits).max(axis=(1, 2)) + SAME * distance(starts, 0)
        exponent, error = np.full((2, len(starts)), np.nan)
        lap = (times[:, -1] - times[:, 0]) / (self.watched - 1)
        period, exact = _period(orbits, SAME * size, self.keep) * lasted, np.zeros(len(starts), bool)

        if not hides_a_phase(self.shooting.model):
            nearly = _period(orbits, NEARLY * size, self.keep) * lasted
            # Just past a period doubling, the two halves of the orbit pass for one.
            for guess in (nearly, 2 * nearly):
                for laps in set(guess[~exact].tolist()) & set(range(1, self.keep + 1)):
                    members = np.flatnonzero(~exact & (guess == laps))
                    shooting, own = self.shooting.with_crossings(laps), pick(constants, members)
                    found = search(shooting, orbits[members, -1], own, interrupt)
                    values = multipliers(found.shots)
                    near = distance(found.points, orbits[members, -1]) <= DRAWN_IN * size[members]
                    if (good := found.converged & (is_stable(values) == 1) & near).any():
                        members, walk = members[good], self.shooting.with_crossings(self.keep)
                        onward = walk.run(walk.model, found.points[good], pick(own, good), interrupt, keep=self.keep)
                        orbits[members, -self.keep :] = walk.points(onward, "trajectory_")
                        exact[members], period[members], error[members] = True, found.least_crossings[good], 0.0
                        lap[members] = found.shots.time[good] / laps
                        with np.errstate(divide="ignore"):
                            exponent[members] = np.log(np.abs(values[good, 0])) / laps
            if (rest := np.flatnonzero(lasted & ~exact)).size:
                own = pick(constants, rest)
                exponent[rest], error[rest] = largest_exponent(self.shooting, orbits[rest], times[rest], own, interrupt)

        # A tangent that grows only in proportion to time shows an exponent of about ln(n)/n.
        doubt = np.maximum(3 * error, 2 * np.log(self.watched) / self.watched)
        cases = [~lasted, period > 0, exponent > doubt, (exponent < -doubt) | np.isneginf(exponent)]
        kept = np.where(lasted[:, None, None], orbits[:, -self.keep :], np.nan)
        return {
            **varied,
            **{f"trajectory_{name}": kept[..., i] for i, name in enumerate(self.assignment.starts)},
            **{name: columns[name] for name in ("status", "crossings", "time")},
            "motion": np.select(cases, [ENDED, PERIODIC, CHAOTIC, UNSETTLED], APERIODIC).astype(FLAG),
            "least_crossings": period,
            "lyapunov": exponent / lap,
            "lyapunov_error": error / lap,
            "lyapunov_per_crossing": exponent,
        }


def _period(orbits: Floats, allowed: Floats, longest: int) -> Any:
    """The fewest crossings after which each orbit's last `longest` repeat to within `allowed`, or 0."""
    period = np.zeros(len(orbits), np.int64)
    for laps in range(1, longest + 1):
        likely = np.flatnonzero((period == 0) & (distance(orbits[:, -1], orbits[:, -1 - laps]) <= allowed))
        gaps = distance(orbits[likely, -longest:], orbits[likely, -longest - laps : -laps]).max(axis=1)
        period[likely[gaps <= allowed[likely]]] = laps
    return period
