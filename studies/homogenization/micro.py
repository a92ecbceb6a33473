"""Micro events at the nominal's own instant: one guard fires, and whatever that sets off follows at once.

The logic is written for one transition, as a generator that yields each evaluation it needs. `together` runs many
such generators, and answers like requests in one batch.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from saltus.description.events import Event
from saltus.kernel.job import MOST_FIRINGS
from saltus.studies.homogenization.flows import TOUCHING
from saltus.studies.homogenization.nominal import Nominal, Point
from saltus.studies.homogenization.transitions import Survey, Transitions
from saltus.values.kinds import Floats

Result = TypeVar("Result")
# Yields (mode, the place of an event to fire or None for a survey, state).
Steps = Generator[tuple[str, int | None, Floats], Any, Result]

NO_GUARD = -1
# Two shifts in time that agree this closely belong to one switching surface.
_SAME_SHIFT = 1e-7


@dataclass(frozen=True)
class Reading:
    """A phantom state, and for each event of its mode how its guard stands there."""

    mode: str
    state: Floats
    survey: Survey
    guard: Any  # which of the macro event's guards this is, or NO_GUARD
    band: Floats
    zero: Any  # at zero, with its `when` holding
    moving: Any  # −1, +1, or 0 where the motion is tangent to it
    heading: Any  # at zero, and crossing in its direction

    def shift(self, event: int) -> Floats:
        """The row a of (19): the event comes later by a · w."""
        return np.asarray(-self.survey.gradient[event] / self.survey.rate[event])


@dataclass(frozen=True)
class Outcome:
    """Where a micro event leads. `ending` says why the run would not go on from there."""

    reading: Reading
    gain: Floats
    names: tuple[str, ...]
    ending: str = ""


class MicroEvents:
    """The transitions at one time. `guards` are the switching functions of the macro event, once they are known."""

    def __init__(self, transitions: Transitions, nominal: Nominal, time: float) -> None:
        self.transitions, self.nominal, self.givens = transitions, nominal, transitions.givens(nominal, time)
        self.guards: list[Event] = []
        self.crossings: list[int] = []
        self._labels: dict[str, tuple[Any, Any]] = {}

    def together(self, runs: Sequence[Steps[Result]]) -> list[Result]:
        results: dict[int, Result] = {}
        answers: dict[int, Any] = dict.fromkeys(range(len(runs)))
        while answers:
            requests: dict[tuple[str, int | None], dict[int, Floats]] = {}
            for run, answer in answers.items():
                try:
                    mode, event, state = runs[run].send(answer)
                    requests.setdefault((mode, event), {})[run] = state
                except StopIteration as stop:
                    results[run] = stop.value
            answers = {}
            for (mode, event), asked in requests.items():
                states = np.array(list(asked.values()))
                if event is None:
                    answers |= zip(asked, self.transitions.survey(mode, states, self.givens), strict=True)
                else:
                    answers |= zip(asked, self.transitions.fire(mode, event, states, self.givens), strict=True)
        return [results[run] for run in range(len(runs))]

    def open(self, point: Point) -> Reading:
        """Take the guards that are at zero before the first reset as the macro event's, each surface once."""
        (reading,) = self.together([self._read(point.mode, point.state)])
        for place, event in enumerate(self.transitions.events[point.mode]):
            crossed = reading.zero[place] and event.direction * reading.moving[place] >= 0 and reading.moving[place]
            if crossed and not any(_same_surface(event, known) for known in self.guards):
                self.guards.append(event)
                self.crossings.append(int(reading.moving[place]))
        self._labels.clear()
        return self.together([self._read(point.mode, point.state)])[0]

    def follow(self, start: Reading | Point, first: int | None, waiting: Any = ()) -> Steps[Outcome]:
        """Fire the event `first`, if any, and then those that are due, as the integrator would.

        `waiting` lists the macro event's guards that are still to fire. All that fire here share one shift in time.
        """
        count, width = len(start.state), self.transitions.width
        shift = start.shift(first) if isinstance(start, Reading) and first is not None else np.zeros(width)
        # From w, to the present z, the constants and the shift.
        carried = np.vstack([np.eye(width), shift])
        own = start.guard[first] if isinstance(start, Reading) else NO_GUARD
        mode, state, due, cursor, names, ending = start.mode, start.state, first, 0, [], ""
        while True:
            if due is not None:
                event = self.transitions.events[mode][due]
                state, jump = yield mode, due, state
                carried[:count] = jump @ carried
                cursor = due + 1 if event.guard is None and event.target == mode else 0
                mode = event.target
                names.append(event.name)
                if event.terminal or len(names) > MOST_FIRINGS:
                    ending = f"{event.name} ends the run" if event.terminal else "events accumulate"
            reading = yield from self._read(mode, state)
            if (nudged := self._inside(reading, waiting)) is not None:
                reading = yield from self._read(mode, nudged)
            state, due = reading.state, None if ending else self._due(reading, carried, cursor, names, own)
            if due is None:
                return Outcome(reading, carried[:count], tuple(names), ending)

    def _due(self, reading: Reading, carried: Floats, cursor: int, names: list[str], own: int) -> int | None:
        events = self.transitions.events[reading.mode]
        for place in np.flatnonzero(reading.survey.when).tolist():
            if events[place].guard is None:
                if place >= cursor:
                    return place
            elif names and reading.heading[place] and reading.guard[place] in (own, NO_GUARD):
                # Another event on the very surface that was crossed fires with it, for every perturbation.
                apart = np.abs(reading.shift(place) @ carried[:-1] - carried[-1]).max()
                if events[place].name not in names and apart <= _SAME_SHIFT * np.abs(carried[-1]).max():
                    return place
        return None

    def _inside(self, reading: Reading, waiting: Any) -> Floats | None:
        """The state moved by a rounding error, so that the guards still to fire are short of zero, as in a real run.

        A model may well have a rule for guards that are already at or past zero, which must not apply here.
        """
        pending = np.array([guard in waiting for guard in reading.guard], bool) & reading.heading
        short = -reading.moving * reading.survey.value
        if not (pending & (short < reading.band / 4)).any():
            return None
        change = np.where(pending, -reading.moving * reading.band - reading.survey.value, 0.0)
        slopes = reading.survey.gradient[reading.zero, : len(reading.state)]
        return np.asarray(reading.state + np.linalg.lstsq(slopes, change[reading.zero])[0])

    def _read(self, mode: str, state: Floats) -> Steps[Reading]:
        survey: Survey = yield mode, None, state
        nominal, (guard, direction) = self.nominal, self._label(mode)
        slopes, speed = np.abs(survey.gradient[:, : len(state)]), np.abs(survey.rate)
        band = TOUCHING * nominal.tolerance * slopes @ nominal.sizes
        # A guard that is zero whatever the state, like the force at a redundant contact, never crosses.
        zero = survey.when & (np.abs(survey.value) <= 4 * band + 2 * nominal.window * speed) & (band + speed > 0)
        # At this speed, a guard that swings over its whole range in one segment would go no deeper than the band.
        tangent = speed * nominal.pace <= np.sqrt(band * (slopes @ nominal.ranges))
        moving = np.where(tangent, 0, np.sign(survey.rate))
        return Reading(mode, state, survey, guard, band, zero, moving, zero & (moving * direction > 0))

    def _label(self, mode: str) -> tuple[Any, Any]:
        """For each event of a mode, the macro event's guard that it stands for, and the direction that fires it."""
        if mode not in self._labels:
            guards, directions = [], []
            for event in self.transitions.events[mode]:
                known = list(enumerate(self.guards)) if event.guard is not None else []
                matches = [k for k, one in known if _same_surface(event, one)]
                guard = next(iter(matches or [k for k, one in known if one.name == event.name]), NO_GUARD)
                crossing = 0
                if guard != NO_GUARD:
                    crossing = self.crossings[guard] * (-1 if event.guard == -self.guards[guard].guard else 1)
                guards.append(guard)
                directions.append(event.direction or crossing)
            self._labels[mode] = np.array(guards, int), np.array(directions, int)
        return self._labels[mode]


def _same_surface(one: Event, other: Event) -> bool:
    return one.guard in (other.guard, -other.guard)
