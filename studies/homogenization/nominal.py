"""The nominal run: its instants, the segments between them, and the sizes against which zero is judged."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from saltus.codegen.evaluate import evaluator
from saltus.description.model import Model
from saltus.ensemble.columns import Columns
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.values.kinds import Floats, Signal
from saltus.variational.closing import close_loop

# Tight, because impacts that are meant to coincide must do so in the computed run too.
TOLERANCE = 1e-12
# Firings this close, as a share of the mean time between firings, are one macro event: a thousand tolerances.
TOGETHER = 1e-9
# Each macro event costs about a millisecond, and each member of an ensemble keeps a log as long as the nominal's.
MOST_EVENTS = 10_000
# More crossings than any run makes: a start on the section that only `until` ends.
ENDLESS = 2**40
_FIRST_LOG, _SAMPLES = 64, 65
# The size of a state that the nominal leaves at zero, as a share of the largest state or of 1.
_SMALLEST_SIZE = 1e-3


@dataclass(frozen=True)
class Point:
    mode: str
    time: float
    state: Floats


@dataclass(frozen=True)
class Instant:
    """Firings that coincide. Where they end the run, `after` is None."""

    names: tuple[str, ...]
    before: Point
    after: Point | None


class Nominal:
    """One member, run with its input laws closed. With `settings.crossings`, it starts from section coordinates."""

    def __init__(self, model: Model, values: Mapping[Any, Any], settings: Settings) -> None:
        self.model, self.values = close_loop(model, values, bool(settings.crossings))
        self.names = [state.name for state in self.model.states]
        _check_single(self.values, settings)
        self.until, start_time = float(settings.until), float(settings.start_time)
        if self.until == start_time:
            raise SaltusError(f"until is {self.until}, the start of the run. Give a later time.")
        ensemble, log = self._run(settings.replace(times=np.linspace(start_time, self.until, _SAMPLES), outputs=()))
        self.tolerance, self.status = settings.tolerance, self.model.statuses[log["status"]]
        self.step = ensemble.settings.step or 0.0
        self.end_time, self.zeno_time = float(log["time"]), float(log.get("zeno_time", np.nan))
        if self.status == "zeno":
            self.zeno_time = self.end_time
        numbers = ensemble.members.shared
        state = start_states(self.model, {**numbers, "time": start_time}, bool(settings.crossings))[0]
        self.start = Point(list(self.model.modes)[ensemble.orders.start_mode], start_time, state)
        self.constants = {name: numbers[name] for name in numbers if name not in ensemble.assignment.starts}
        self.signals = {name: value for name, value in self.values.items() if isinstance(value, Signal)}

        count = min(int(log["events"]), len(log["event_time"]))
        self._times, self._modes = log["event_time"][:count], [list(self.model.modes)[m] for m in log["event_mode"]]
        self._fired = [self.model.event_names[code] for code in log["event_name"][:count]]
        self._before, self._after = (self._stack(log, prefix)[:count] for prefix in ("before_", "after_"))
        visited = np.vstack([state, self._stack(log, "trajectory_"), self._before, self._after])
        self.last_state = self._stack(log, "trajectory_")[-1]
        self.sizes = np.nanmax(np.abs(visited), axis=0)
        self.sizes += _SMALLEST_SIZE * min(self.sizes.max() or 1.0, 1.0)
        self.ranges = np.nanmax(visited, axis=0) - np.nanmin(visited, axis=0)
        self.pace = (self.end_time - start_time or self.until - start_time) / (len(set(self._times)) + 1)
        self.window = TOGETHER * self.pace + 8 * np.spacing(max(abs(start_time), abs(self.until)))

    @property
    def firings(self) -> int:
        return len(self._times)

    def instants(self, skipped: int) -> list[Instant]:
        """The run's macro events, leaving out the first `skipped` firings, which merely settle the starting mode."""
        firsts = [i for i in range(skipped, self.firings) if i == skipped or self._apart(i)]
        instants = []
        for first, stop in zip(firsts, [*firsts[1:], self.firings], strict=False):
            time = float(self._times[first])
            before = Point(self._modes[first - 1] if first else self.start.mode, time, self._before[first])
            ends = stop == self.firings and self.status == self._fired[-1]
            after = None if ends else Point(self._modes[stop - 1], time, self._after[stop - 1])
            instants.append(Instant(tuple(self._fired[first:stop]), before, after))
        return instants

    def _apart(self, firing: int) -> bool:
        return bool(self._times[firing] - self._times[firing - 1] > self.window)

    def _run(self, settings: Settings) -> tuple[Ensemble, Columns]:
        settings = settings.replace(max_events=min(settings.max_events, MOST_EVENTS), record_events=_FIRST_LOG)
        while True:
            ensemble = Ensemble(self.model, self.values, settings)
            log = {name: column[0] for name, column in ensemble.run(0, 1).items()}
            if log["events"] <= settings.record_events:
                return ensemble, log
            settings = ensemble.settings.replace(record_events=int(log["events"]))

    def _stack(self, log: Columns, prefix: str) -> Floats:
        return np.stack([log[prefix + name] for name in self.names], axis=-1)


def start_states(model: Model, numbers: Mapping[str, Any], on_section: bool) -> Floats:
    """Each member's starting state, as (members, states), from its numbers."""
    if on_section and model.section:
        columns = evaluator(model, model.section.embed.values())(numbers)
    else:
        columns = [numbers[state.name] for state in model.states]
    return np.stack(np.broadcast_arrays(*map(np.atleast_1d, columns)), axis=-1, dtype=float)


def is_number(value: Any) -> bool:
    return (
        isinstance(value, int | float | np.number)
        or bool(getattr(value, "is_number", False))
        or (getattr(value, "ndim", None) == 0)
    )


def _check_single(values: Mapping[Any, Any], settings: Settings) -> None:
    for name, value in {**values, "until": settings.until, "start_time": settings.start_time}.items():
        if not (is_number(value) or isinstance(value, Signal)):
            raise SaltusError(
                f"A nominal motion is one member, and {name} is {value!r:.60}. Give it a number; perturbations go to "
                "predict, and ensembles to compare."
            )
