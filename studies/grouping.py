"""Sorting members into those that do the same thing, in every cell of an ensemble at once."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from saltus.values.kinds import Floats

Ints = np.ndarray


class Groups(NamedTuple):
    """At most one group of each cell. `led` gives each of the `members` its leader's place among the `leaders`."""

    leaders: Ints
    members: Ints
    led: Ints


def groups_in_turn(members: Ints, cells: Ints, alike: Callable[[Ints, Ints], Any]) -> Iterator[Groups]:
    """The first member that is left in each cell leads those for which `alike(members, their leaders)` holds."""
    while len(members):
        _, firsts, led = np.unique(cells[members], return_index=True, return_inverse=True)
        same = np.array(alike(members, members[firsts[led]]), bool)
        same[firsts] = True
        yield Groups(members[firsts], members[same], led[same])
        members = members[~same]


def places_by_value(labels: Ints) -> Iterator[tuple[int, Ints]]:
    """Each label that occurs, and where."""
    order = np.argsort(labels, kind="stable")
    present, firsts = np.unique(labels[order], return_index=True)
    return zip(present.tolist(), np.split(order, firsts[1:]), strict=False)


def gap_to_cycle(points: Floats, tails: Floats, scale: Floats) -> Floats:
    """How far each point is from the nearest crossing of its tail, in units of its `scale`."""
    return np.asarray(np.abs((tails - points[:, None]) / scale[:, None]).max(axis=2).min(axis=1))
