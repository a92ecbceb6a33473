"""Derivatives of a run's result by its start and its parameters, exact through events."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp
import xarray as xr

from saltus.campaign.run import run_ensemble
from saltus.description.model import Model
from saltus.description.names import NUMERICAL_FAILURES
from saltus.ensemble.columns import Columns
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError, suggest
from saltus.mechanics.variants import one_at_a_time
from saltus.studies.batches import Batch, split_options
from saltus.values.kinds import Floats, PerEvent
from saltus.variational import validity
from saltus.variational.closing import close_loop
from saltus.variational.tangents import variational

# Derivatives through a guard magnify the flow's error by one over the speed of the crossing.
TOLERANCE = 1e-10


def sensitivities(
    model: Model, values: Mapping[Any, Any], *, wrt: Sequence[Any] | str | None = None, **options: Any
) -> xr.Dataset:
    """Run as `simulate` does until `until`, or as `return_map` does for `crossings`, with derivatives by `wrt`.

    `wrt` names starts, parameters, constant inputs or the names in input laws; by default all starts and
    parameters. The result adds `sensitivity` along (`of`, `by`), `time_sensitivity` for the time of the ending, and
    with `times`, `keep` or `record_events` also `trajectory_sensitivity` or `event_time_sensitivity`. They come from
    the variational equations and the saltation matrices, and are NaN where `regularity` says that there are none.

    >>> from saltus.models import bouncing_ball
    >>> drop = sensitivities(bouncing_ball(), {"y": 5, "v": 0, "g": 10, "e": 0.8}, wrt=["y", "e"], until=1.5)
    >>> drop.sensitivity.values.round(9).tolist()
    [[[0.1, 5.0], [1.8, 10.0]]]
    """
    how, options = split_options(options)
    given = {name: value for name, value in options.items() if value is not None}
    if not given.keys() & {"until", "crossings"}:
        raise SaltusError("Say how far to run: give until= for a time, or crossings= for the return map.")
    names = None if wrt is None else [str(name) for name in ([wrt] if isinstance(wrt, str | sp.Symbol) else wrt)]
    settings = Settings.of(**{"tolerance": TOLERANCE, **given})
    return run_ensemble(Sensitivities(model, values, settings, names), how)


class Sensitivities(Batch):
    def __init__(self, model: Model, values: Mapping[Any, Any], settings: Settings, wrt: list[str] | None) -> None:
        closed, given = close_loop(model, values, on_section=bool(settings.crossings))
        self.of = list(closed.section.coordinates if settings.crossings and closed.section else map(str, closed.states))
        fixed = [s.name for s in closed.parameters if not isinstance(given.get(s.name), PerEvent)]
        known = [*self.of, *fixed, *map(str, closed.inputs)]
        for name in set(wrt or ()) - set(known):
            raise SaltusError(f"There is no start or constant {name!r} to differentiate by. {suggest(name, known)}")
        self.tangents = variational(one_at_a_time(closed), [*self.of, *fixed] if wrt is None else wrt)
        validity.check_differentiable(self.tangents, given)
        self.larger = Ensemble(
            self.tangents.model, given | ({} if settings.crossings else self.tangents.starts()), settings
        )
        super().__init__("sensitivities", model, values, self.larger.settings)
        self.own_coordinates = {"of": np.array(self.of), "by": np.array(self.tangents.wrt)}
        history = "crossing" if settings.keep else "output_time"
        self.declare("sensitivity", dimensions=("of", "by"))
        self.declare("time_sensitivity", dimensions=("by",))
        self.declare("trajectory_sensitivity", dimensions=(history, "of", "by"))
        self.declare("event_time_sensitivity", dimensions=("event", "by"))
        self.declare("regularity", flags=validity.REGULARITIES)

    def run(self, start: int, stop: int, interrupt: threading.Event | None = None) -> Columns:
        tangents, tolerance = self.tangents, self.settings.tolerance
        columns = self.larger.run(start, stop, interrupt)
        codes = validity.regularity(tangents, columns, tolerance)
        if (codes == validity.TIED).any():
            other = Ensemble(validity.reordered(tangents).model, self.larger.values, self.larger.settings)
            swapped = other.run(start, stop, interrupt)
            unlike = validity.differ(self._ending(columns), self._ending(swapped), tolerance)
            codes[(codes == validity.TIED) & unlike] = validity.ORDER_DEPENDENT
        failures = [self.model.statuses.index(name) for name in (*NUMERICAL_FAILURES, "outside_domain")]
        codes[np.isin(columns["status"], failures) & (codes < validity.GRAZING)] = validity.FAILED

        good, ended = codes < validity.GRAZING, tangents.matrix(columns, ["time"])[:, 0]
        if self.settings.crossings:  # the coordinates are those of the last crossing, and the time may be later
            ended = _masked(ended, columns["crossings"] == self.settings.crossings)
        else:
            ended = np.where((columns["status"] == self.model.statuses.index("finished"))[:, None], 0.0, ended)
        added = {
            "sensitivity": _masked(tangents.matrix(columns, self.of), good),
            "time_sensitivity": _masked(ended, good),
            "regularity": codes,
        }
        if self.settings.keep or self.settings.times is not None:
            holds = self._holds(columns, codes, "trajectory_")
            added["trajectory_sensitivity"] = _masked(tangents.matrix(columns, self.of, "trajectory_"), holds)
        if self.settings.record_events:
            shifts = tangents.matrix(columns, ["time"], "after_")[..., 0, :]
            added["event_time_sensitivity"] = _masked(shifts, self._holds(columns, codes, "after_"))
        return {name: column for name, column in columns.items() if tangents.is_own(name)} | added

    def _ending(self, columns: Columns) -> Floats:
        states = np.stack([columns[name] for name in self.of], axis=1)
        return np.concatenate([self.tangents.matrix(columns, self.of), states[..., None]], axis=2)

    def _holds(self, columns: Columns, codes: Any, prefix: str) -> Any:
        """Whether the derivatives still hold at each entry of a history."""
        so_far = validity.regularity(self.tangents, columns, self.settings.tolerance, prefix)
        holds = (so_far == validity.REGULAR) | ((so_far == validity.TIED) & (codes < validity.GRAZING)[:, None])
        if "zeno_time" in columns:
            # Only the latest accumulation is recorded, so in a model that can have several, any time may follow one.
            havens = {event.zeno for event in self.model.events}
            once = all(event.terminal for event in self.model.events if event.mode in havens)
            times = columns["event_time"] if prefix == "after_" else columns.get("trajectory_time", self.settings.times)
            holds &= (codes != validity.ZENO)[:, None] | (once & (times < columns["zeno_time"][:, None]))
        return holds


def _masked(derivatives: Floats, holds: Any) -> Floats:
    return np.where(np.expand_dims(holds, tuple(range(holds.ndim, derivatives.ndim))), derivatives, np.nan)
