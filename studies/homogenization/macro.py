"""A macro event: the graph of its phantom states, the checks along every order, and its gain.

A node is a phantom state: the guards that have fired, and the mode and state that they lead to. Orders that reach the
same one share it, so c guards that commute have 2^c nodes, and never c! of anything.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from saltus.errors import SaltusError
from saltus.studies.homogenization import kernel
from saltus.studies.homogenization.micro import NO_GUARD, MicroEvents, Outcome, Reading
from saltus.studies.homogenization.nominal import Instant, Nominal, Point
from saltus.studies.homogenization.packing import padded
from saltus.studies.homogenization.transitions import Transitions
from saltus.studies.homogenization.violations import (
    ASSOCIATIVITY,
    GROWING,
    TRANSVERSALITY,
    OutsideTheory,
    Violation,
)
from saltus.values.kinds import Floats

# Up to this character every order is checked at once: 1,024 edges. Above it, edges are built as members meet them.
EXHAUSTIVE = 8
# A mode descriptor is one 64-bit integer.
MOST_GUARDS = 62
# A graph that is built on demand is dropped, and begun again, when its gains pass this many bytes.
GRAPH_BYTES = 2**27
# Phantom states this close, as a share of each state's size, are one: well above the nominal's own error.
SAME_STATE = 1e-7


@dataclass(frozen=True)
class _Node:
    reading: Reading
    order: tuple[int, ...]  # the first that reached it


class MacroEvent:
    """`guards` names the switching functions that are zero together at `time`; their number is the `character`.

    A mode descriptor has bit k set once guards[k] has fired.
    """

    def __init__(self, number: int, instant: Instant, nominal: Nominal, transitions: Transitions) -> None:
        self.number, self.time, self.before, self.after = number, instant.before.time, instant.before, instant.after
        self._nominal, self._micro = nominal, MicroEvents(transitions, nominal, self.time)
        self._events, self._lock = transitions.events, threading.Lock()
        self._root = self._micro.open(self.before)
        self.guards = tuple(event.name for event in self._micro.guards)
        self.character = len(self.guards)
        if self.character > MOST_GUARDS:
            raise SaltusError(f"{self.character} guards fire at t = {self.time:.6g}, and the limit is {MOST_GUARDS}.")
        self.violations: list[Violation] = []
        # What a log may show: the bit of each event that stands for a guard, and the descriptors that end the event.
        self.bits = {name: 1 << k for k, name in enumerate(self.guards)}
        self.endings = {2**self.character - 1}
        self._goal, self._goal_name = self.after, "the nominal"
        self._begin()
        for place in np.flatnonzero(self._root.zero & (self._root.moving == 0)):
            name, rate = self._events[self.before.mode][place].name, self._root.survey.rate[place]
            self._fail(TRANSVERSALITY, (), f"the motion grazes the guard of {name}, whose rate is {rate:.3g}")
        if not (self.guards or self.violations):
            self._fail(TRANSVERSALITY, (), f"{instant.names[0]} fires although no guard crosses zero smoothly")
        while self.character <= EXHAUSTIVE and (unbuilt := self._unbuilt(np.arange(len(self._sources)))).size:
            self._build(unbuilt)

    def __repr__(self) -> str:
        return f"<Macro event {self.number} at t = {self.time:.9g}: {', '.join(self.guards)}>"

    @property
    def members_at_once(self) -> int:
        """How many members `cross` may be given, so that the edges which they need fit in memory."""
        if self.character <= EXHAUSTIVE:
            return GRAPH_BYTES
        return max(1, GRAPH_BYTES // (self.character * self._gains[0].nbytes))

    def gain(self, order: Sequence[str | int] | None = None) -> Floats:
        """The matrix H of (11) in the cone where the guards fire in this order, by default the declared one.

        With character one it is the saltation matrix.
        """
        waiting = list(range(self.character)) if order is None else self._places(order)
        count, width = len(self.before.state), self._shifts.shape[1]
        product, node = np.eye(width), 0
        with self._lock:
            while len(edges := np.arange(*self._edges[node])):
                edge = min(edges, key=lambda edge: waiting.index(self._links[edge, 0]))
                self._build(self._unbuilt(np.array([edge])))
                self.require()
                product[:count], node = self._gains[edge, :, :count].T @ product, self._links[edge, 2]
        return product[:count]

    def cross(self, w: Floats, orders: Any) -> None:
        """Apply h of (9) to each row of w in place, and write the guards in the order in which they fire."""
        if self.character <= EXHAUSTIVE:
            return self._cross(w, orders)
        with self._lock:
            if len(self._sources) * self._gains[0].nbytes > GRAPH_BYTES:
                self._begin()
            return self._cross(w, orders)

    def require(self) -> None:
        if self.violations:
            raise OutsideTheory(self.violations)

    def _cross(self, w: Floats, orders: Any) -> None:
        nodes, latest, count = np.zeros(len(w), np.int64), np.full(len(w), -np.inf), len(self.before.state)
        while kernel.cross(w, count, nodes, latest, orders, self._edges, self._links, self._shifts, self._gains):
            edges = -1 - nodes[stuck := nodes < 0]
            for edge in edges[np.isnan(latest[stuck])][:1]:
                order, name = self._nodes[self._sources[edge][0]].order, self.guards[self._links[edge, 0]]
                self._fail(GROWING, order, f"that reset carries a perturbed state past the guard of {name}")
            self._build(self._unbuilt(np.unique(edges)))
            self.require()
            nodes[stuck] = [self._sources[edge][0] for edge in edges]

    def _places(self, order: Sequence[str | int]) -> list[int]:
        places = [self.guards.index(item) if item in self.guards else item for item in order]
        if sorted(map(str, places)) != sorted(map(str, range(self.character))):
            raise SaltusError(f"The order is {order!r}. Name each of these once: {', '.join(self.guards)}.")
        return [int(place) for place in places]

    def _begin(self) -> None:
        rows, width = padded(len(self.before.state)), self._micro.transitions.width
        self._nodes: list[_Node] = []
        self._alike: dict[tuple[frozenset[int], str], list[int]] = {}
        self._sources: list[tuple[int, int]] = []  # each edge's node, and its event's place in that node's mode
        self._edges, self._links = np.zeros((1, 2), np.int64), np.zeros((1, 3), np.int64)
        self._shifts, self._gains = np.zeros((1, width)), np.zeros((1, width, rows))
        self._add(_Node(self._root, ()))

    def _unbuilt(self, edges: Any) -> Any:
        return edges[self._links[edges, 2] == kernel.UNBUILT]

    def _build(self, edges: Any) -> None:
        runs, parents, orders = [], [], []
        for edge in edges:
            parents.append(parent := self._nodes[self._sources[edge][0]])
            orders.append(order := (*parent.order, int(self._links[edge, 0])))
            waiting = set(range(self.character)).difference(order)
            runs.append(self._micro.follow(parent.reading, self._sources[edge][1], waiting))
        for edge, parent, order, outcome in zip(edges, parents, orders, self._micro.together(runs), strict=True):
            self.bits.setdefault(outcome.names[0], 1 << order[-1])
            self._gains[edge, :, : len(outcome.gain)] = outcome.gain.T
            child = _Node(outcome.reading, order)
            if fault := self._fault(parent, child, outcome):
                self._fail(fault[0], order, fault[1])
            reached = kernel.BROKEN if fault else self._add(child)
            self._links[edge, 2] = reached

    def _add(self, node: _Node) -> int:
        alike = self._alike.setdefault((frozenset(node.order), node.reading.mode), [])
        for known in alike:
            if not self._differing(self._nodes[known].reading.state, node.reading.state).size:
                return known
        index, first, choices = len(self._nodes), len(self._sources), _choices(node)
        alike.append(index)
        self._nodes.append(node)
        self._sources += [(index, place) for place in choices.values()]
        self._edges = _grown(self._edges, index + 1)
        self._links, self._shifts, self._gains = (
            _grown(table, len(self._sources)) for table in (self._links, self._shifts, self._gains)
        )
        self._edges[index] = first, len(self._sources)
        for edge, (guard, place) in enumerate(choices.items(), first):
            self._links[edge], self._shifts[edge] = (guard, len(node.order), kernel.UNBUILT), node.reading.shift(place)
        if not choices:
            self.endings.add(sum(1 << guard for guard in node.order))
        return index

    def _fault(self, parent: _Node, child: _Node, outcome: Outcome) -> tuple[str, str] | None:
        """The assumption that one micro event breaks, and how."""
        before, after, events = parent.reading, child.reading, self._events[child.reading.mode]
        fired = " then ".join(outcome.names)
        if outcome.ending:
            return None if self.after is None and self.character == 1 else (GROWING, outcome.ending)
        if not np.isfinite(outcome.gain).all():
            return TRANSVERSALITY, f"the reset or the flow at {fired} has no finite derivative"
        earlier = dict(zip(before.guard.tolist(), before.moving.tolist(), strict=True))
        receding = ""
        for place in np.flatnonzero(after.zero):
            name, guard, moving = events[place].name, after.guard[place], after.moving[place]
            if guard in parent.order and guard not in earlier:
                return GROWING, f"the constraint that {name} made active opens again ({fired})"
            if guard in parent.order and moving * events[place].direction >= 0 and moving not in (0, earlier[guard]):
                return GROWING, f"{name} would fire a second time"
            if guard == NO_GUARD and after.heading[place] and name not in outcome.names:
                return GROWING, f"{name} is crossed too, although it was not about to be before the event"
            if guard != NO_GUARD and guard not in child.order and not after.heading[place]:
                receding = f"{name} is then no longer approached: its guard's rate is {after.survey.rate[place]:.3g}"
                if not moving:
                    return TRANSVERSALITY, receding
        if _choices(child) or not (difference := self._off_goal(child)):
            return None
        return (TRANSVERSALITY, receding) if receding else (ASSOCIATIVITY, difference)

    def _off_goal(self, node: _Node) -> str:
        """How an order's end differs from the nominal's, or from the first order's where the nominal ends here."""
        mode, state = node.reading.mode, node.reading.state
        if self._goal is None:
            self._goal, self._goal_name = Point(mode, self.time, state), "another order"
        if mode != self._goal.mode:
            return f"it ends in the mode {mode}, and {self._goal_name} in {self._goal.mode}"
        for i in self._differing(state, self._goal.state):
            name = self._nominal.names[i]
            return f"it ends with {name} = {state[i]:z.9g}, and {self._goal_name} with {self._goal.state[i]:z.9g}"
        return ""

    def _differing(self, state: Floats, other: Floats) -> Any:
        return np.flatnonzero(~(np.abs(state - other) <= SAME_STATE * self._nominal.sizes))

    def _fail(self, assumption: str, order: Sequence[int], reason: str) -> None:
        names = tuple(self.guards[guard] for guard in order)
        self.violations.append(Violation(assumption, self.time, reason, self.number, names))


def _choices(node: _Node) -> dict[int, int]:
    """Each guard that may fire next, and the place of the first event that stands for it."""
    choices: dict[int, int] = {}
    for place in np.flatnonzero(node.reading.heading).tolist():
        if (guard := int(node.reading.guard[place])) != NO_GUARD and guard not in node.order:
            choices.setdefault(guard, place)
    return choices


def _grown(table: Any, length: int) -> Any:
    if length <= len(table):
        return table
    larger = np.zeros((2 * length, *table.shape[1:]), table.dtype)
    larger[: len(table)] = table
    return larger
