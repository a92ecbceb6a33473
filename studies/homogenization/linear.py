"""The positive homogenization (8)–(10) about a nominal run: linear flows, and a jump at each macro event."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from saltus.mechanics.variants import one_at_a_time
from saltus.studies.homogenization import kernel
from saltus.studies.homogenization.flows import extend, grazes
from saltus.studies.homogenization.macro import MacroEvent
from saltus.studies.homogenization.micro import MicroEvents
from saltus.studies.homogenization.nominal import MOST_EVENTS, Nominal, Point
from saltus.studies.homogenization.packing import packed, padded
from saltus.studies.homogenization.transitions import transitions_of
from saltus.studies.homogenization.violations import COMPLETE, TRANSVERSALITY, OutsideTheory, Violation
from saltus.values.kinds import Floats

# Members that go through all the events together, small enough to stay in the second-level cache.
_BLOCK = 4096
# Random directions that try the orders of an event too large to check whole, and the resets of any event.
_PROBES = 32
_MOST_KEPT = 4096


class Stop(NamedTuple):
    """A time on the extended segment that follows `macro` macro events."""

    macro: int
    time: float


class Prediction(NamedTuple):
    z: Floats  # (members, stops, states)
    orders: list[Any]  # for each macro event, (members, character): the guards as they fire, padded with −1


class Forcing(NamedTuple):
    """Inputs that differ between members in shape, and not just in size. Their own `columns` are zero in w.

    `at(stop)` gives what they have added to z since that segment began, and their values there.
    """

    columns: list[int]
    at: Callable[[Stop], tuple[Floats, Floats]]


class Linearization:
    """`columns` names the constants that are perturbed, after the states. `segments` holds where each one starts."""

    def __init__(self, nominal: Nominal, columns: tuple[str, ...] = ()) -> None:
        self.nominal, self.columns = nominal, columns
        self.count, self.width = len(nominal.names), len(nominal.names) + len(columns)
        transitions = transitions_of(one_at_a_time(nominal.model), columns)
        micro = MicroEvents(transitions, nominal, nominal.start.time)
        (settled,) = micro.together([micro.follow(nominal.start, None)])
        self._opening = np.vstack([settled.gain, np.eye(self.width)[self.count :]])
        self.segments = [Point(settled.reading.mode, nominal.start.time, settled.reading.state)]
        self.events: list[MacroEvent] = []
        self._faults = self._incomplete()
        if np.isnan(nominal.zeno_time) and nominal.status != "event_limit":
            for number, instant in enumerate(nominal.instants(len(settled.names)), 1):
                self.events.append(MacroEvent(number, instant, nominal, transitions))
                self.segments += [instant.after] if instant.after else []
        self.times = [event.time for event in self.events]
        self._extended: dict[Stop, tuple[Floats, Floats]] = {}

    @property
    def violations(self) -> list[Violation]:
        found = [*(violation for event in self.events for violation in event.violations), *self._faults]
        return sorted(found, key=lambda violation: violation.time)

    def require(self) -> None:
        if violations := self.violations:
            raise OutsideTheory(violations)

    def check(self) -> None:
        """The checks that need the flows: guards that are touched but not crossed, and random orders."""
        if self.violations:
            return
        for time, name in grazes(self.nominal, self.segments, [*self.times, self.nominal.until]):
            self._faults.append(
                Violation(TRANSVERSALITY, time, f"the motion touches the guard of {name} and turns back")
            )
        probes = np.random.default_rng(0).standard_normal((_PROBES, self.width))
        with suppress(OutsideTheory):  # each event keeps its own violations
            self.predict(probes, [self.stop(self.nominal.until)])

    def stop(self, time: float) -> Stop:
        """The nominal's own segment at a time, after any event at that instant."""
        return Stop(bisect_right(self.times, time + self.nominal.window), float(time))

    def extended(self, stops: Sequence[Stop]) -> list[tuple[Floats, Floats]]:
        """At each stop: the nominal's state, and the matrix that gives z there from w as that segment begins."""
        found = {stop: known for stop in stops if (known := self._extended.get(stop))}
        if missing := [stop for stop in dict.fromkeys(stops) if stop not in found]:
            starts, times = [self.segments[stop.macro] for stop in missing], [stop.time for stop in missing]
            for stop, state, matrix in zip(missing, *extend(self.nominal, self.columns, starts, times), strict=True):
                found[stop] = state, matrix if stop.macro else matrix @ self._opening
            self._extended = found if len(self._extended) > _MOST_KEPT else self._extended | found
        return [found[stop] for stop in stops]

    def predict(
        self, w: Floats, stops: Sequence[Stop], fixed: Sequence[Any] | None = None, forcing: Forcing | None = None
    ) -> Prediction:
        """z at each stop, for the rows of w. With `fixed`, one order for each event is used in every cone."""
        self.require()
        last, count = max(stop.macro for stop in stops), self.count
        events = self.events[:last]
        ends = [Stop(macro, event.time) for macro, event in enumerate(events)]
        flows = {s: packed(m) for s, (_, m) in zip([*ends, *stops], self.extended([*ends, *stops]), strict=True)}
        gains = fixed and [packed(event.gain(order)) for event, order in zip(events, fixed, strict=False)]
        forced = {stop: forcing.at(stop) for stop in flows} if forcing else {}
        wanted: list[list[int]] = [[] for _ in range(last + 1)]
        for place, stop in enumerate(stops):
            wanted[stop.macro].append(place)

        z = np.empty((len(w), len(stops), count))
        orders = [np.full((len(w), event.character), -1, np.int8) for event in events]
        size = min([_BLOCK, *(event.members_at_once for event in events)])
        buffers = np.zeros((2, size, max(self.width, padded(count))))

        def carried(source: Floats, matrix: Floats, rows: slice, stop: Stop | None = None) -> Floats:
            target = buffers[int(np.may_share_memory(source, buffers[0])), : len(source)]
            kernel.carry(source, matrix, target)
            target[:, count : self.width] = source[:, count : self.width]
            if forcing and stop:
                target[:, :count] += forced[stop][0][rows]
                target[:, forcing.columns] = forced[stop][1][rows]
            return target

        for first in range(0, len(w), size):
            block = np.ascontiguousarray(w[rows := slice(first, first + size)])
            for macro in range(last + 1):
                for place in wanted[macro]:
                    z[rows, place] = carried(block, flows[stops[place]], rows, stops[place])[:, :count]
                if macro < last:
                    block = carried(block, flows[ends[macro]], rows, ends[macro])
                    if gains:
                        block = carried(block, gains[macro], rows)
                    else:
                        events[macro].cross(block, orders[macro][rows])
                    if forcing:
                        block[:, forcing.columns] = 0
        return Prediction(z, orders)

    def _incomplete(self) -> list[Violation]:
        nominal = self.nominal
        if not np.isnan(nominal.zeno_time):
            return [Violation(COMPLETE, nominal.zeno_time, "its events accumulate")]
        if nominal.status == "event_limit":
            return [
                Violation(COMPLETE, nominal.end_time, f"it has more events than the limit, at most {MOST_EVENTS:,}")
            ]
        if nominal.status != "finished":
            return [Violation(COMPLETE, nominal.end_time, f"it ends as {nominal.status}")]
        return []
