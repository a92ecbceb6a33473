"""What a family gives the judge, and the random draws from which it is made."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import sympy as sp

# Of a quantity's range of motion; also the margin within which an outcome is undecidable.
PRECISION = 1e-6


@dataclass
class Answer:
    """The truth at one time, as arrays over members or numbers that they share."""

    numbers: dict  # {result variable: (value, range of motion)}; a value of NaN is not known
    events: object = 0  # -1 where the manual leaves the count open
    ended: dict = field(default_factory=dict)  # {status: mask}; the other members are `finished`
    modes: dict = field(default_factory=dict)  # {mode: mask}
    margin: object = np.inf  # relative distance from another outcome


@dataclass
class Case:
    about: str
    values: dict  # {name: number or array}: states, parameters, and whatever else `exact` reads
    exact: Callable  # (values as attributes, time) -> Answer
    steps: float  # rough cost of a member, its exact answer included
    modes: dict = field(default_factory=dict)
    events: list = field(default_factory=list)  # arguments of sl.Event
    outputs: dict = field(default_factory=dict)
    mechanism: dict | None = None  # in place of modes: coordinates, kinetic, potential, and arguments of sl.Contact
    until: float = 1.0
    longest: float = 100.0  # how many times longer the run may be
    movable: bool = True  # False where a moved origin would round the answer away


class Draw:
    """A seed's choices. Neither the formulas nor a member's values depend on how many members there are."""

    def __init__(self, seed, members):
        self.rng, self.members = np.random.default_rng(seed), members

    def pick(self, options):
        return list(options)[self.rng.integers(len(options))]

    def chance(self, probability=0.5):
        return self.rng.random() < probability

    def decades(self, low, high):
        return float(10 ** self.rng.uniform(low, high))

    def each(self, low, high):
        return self.rng.spawn(1)[0].uniform(low, high, self.members)

    def signs(self):
        return np.sign(self.each(-1, 1))

    def widths(self, narrowest=-6):
        """Feature widths that span a decade, somewhere between 10^narrowest and a tenth of the run."""
        least = self.pick(range(narrowest, -1))
        return 10 ** self.each(least, least + 1)


def symbols(names):
    """Real symbols, so that SymPy leaves Abs and sign as they are written."""
    return sp.symbols(names, real=True)


def event(name, guard, direction, mode="flow", **options):
    return {"name": name, "mode": mode, "guard": guard, "direction": direction, **options}


def side_by_side(parts, **options):
    """One case from several that have no events and share no names."""
    return Case(
        " + ".join(part.about for part in parts),
        {name: value for part in parts for name, value in part.values.items()},
        lambda p, t: Answer({name: pair for part in parts for name, pair in part.exact(p, t).numbers.items()}),
        sum(part.steps for part in parts),
        {"flow": {state: rate for part in parts for state, rate in part.modes["flow"].items()}},
        **options,
    )
