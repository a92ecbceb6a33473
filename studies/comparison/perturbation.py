"""An ensemble as a nominal member and each member's departure from it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from saltus.description.expressions import branches, map_modes, symbols_in
from saltus.description.model import Model
from saltus.description.renaming import rename_inputs
from saltus.ensemble.assignment import by_name
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.sources import is_source
from saltus.errors import SaltusError, suggest
from saltus.values.kinds import Floats, PerEvent, Signal, as_number
from saltus.values.members import Members

# How much of the noise and the signals' departure is applied: 0 in the nominal, and 1 in the ensemble.
SHARE = "perturbation_share"
_DRAWS = 4096


class Unsupported(SaltusError):
    """A comparison that this model or this ensemble does not allow."""


def member_numbers(members: Members, start: int, stop: int) -> dict[str, Any]:
    """For a range of members, every name that holds numbers: one that the whole ensemble shares, or a flat array."""
    others = {"until", "start_time", *(name for name, axis in members.axes.items() if axis.holds_signals)}
    return {
        name: value if name in members.shared else np.broadcast_to(value, stop - start)
        for name, value in members.between(start, stop)[0].items()
        if name not in others
    }


def listed_numbers(members: Members) -> dict[str, Any]:
    """All the numbers that each name takes, for those that are not drawn."""
    listed = {**members.shared, **members.arrays, **{name: axis.values for name, axis in members.axes.items()}}
    return {name: listed[name] for name in member_numbers(members, 0, 1) if name in listed}


def fair_sample(members: Members, most: int) -> tuple[dict[str, Any], Any]:
    """Values and indices like those of `Members.between`: of all members, or of `most` that stand for them."""
    if members.size <= most:
        return members.between(0, members.size)
    values = members.scattered(most)[0]  # there are fewer where only a noise tells members apart
    return {name: np.resize(one, most) if np.ndim(one) else one for name, one in values.items()}, np.arange(most)


def with_input_arrays(model: Model, numbers: Mapping[str, Any]) -> dict[str, Any]:
    """The same numbers as values. An input takes one for each member only through a further name."""
    values = dict(numbers)
    for name in (symbol.name for symbol in model.inputs if np.ndim(numbers.get(symbol.name, 0))):
        values |= {name: sp.Symbol(f"{name}_of_member"), f"{name}_of_member": numbers[name]}
    return values


class Perturbation:
    """`centre` holds the nominal's numbers, and `moved` names those from which members differ.

    `shapes` are the noises and signals that differ from the nominal's. Each is replaced, in `model` and `laws`, by
    nominal + offset + SHARE × (its own − nominal), so that one number scales them all.
    """

    def __init__(self, ensemble: Ensemble, nominal: Mapping[Any, Any] | None) -> None:
        self.ensemble, given, members = ensemble, by_name(nominal or {}), ensemble.members
        listed, numbers = listed_numbers(members), member_numbers(members, 0, 1)
        self.sources = {name: value for name, value in ensemble.values.items() if is_source(value)}
        for name in given.keys() - {*numbers, *self.sources}:
            law = f"{name} follows a law. Write the ensemble's as the nominal's plus a name times a shape."
            unknown = f"The nominal names {name!r}, which is not among the values. {suggest(name, numbers)}"
            raise SaltusError(law if name in ensemble.values else unknown)
        own = {name: as_number(given[name], f"The nominal {name}") for name in given.keys() & numbers.keys()}
        self.centre = _centres(members, listed) | own
        self.moved = [name for name in numbers if name not in listed or np.any(listed[name] != self.centre[name])]
        self.shapes = {
            name: _nominal_shape(name, given.get(name, 0.0))
            for name, value in self.sources.items()
            if not isinstance(value, PerEvent) and not (isinstance(value, Signal) and given.get(name, value) is value)
        }
        self.model, self.laws = self._blended()

    def check(self) -> None:
        for name, value in self.sources.items():
            if isinstance(value, PerEvent):
                raise Unsupported(f"{name} is drawn afresh at events, and the theory takes constant parameters")
        if not (self.moved or self.shapes):
            raise Unsupported("no member differs from the nominal")

    @property
    def nominal_values(self) -> dict[str, Any]:
        return self.values({}, 0.0) | dict.fromkeys(self.shapes, 0.0)

    @property
    def offsets(self) -> list[str]:
        return [f"{name}_offset" for name in self.shapes]

    def values(self, numbers: Mapping[str, Floats], size: float) -> dict[str, Any]:
        """Values for `model`: the nominal's but for the given numbers, with `size` times the shapes."""
        own = with_input_arrays(self.model, numbers)
        return {**self.sources, **self.laws, **self.centre, **own, **({SHARE: size} if self.shapes else {})}

    def _blended(self) -> tuple[Model, dict[str, Any]]:
        model, given = self.ensemble.model, self.ensemble.assignment.laws
        laws = {name: law for name, law in given.items() if name in self.ensemble.values and name not in self.sources}
        blends = {name: sp.Symbol(f"{name}_blend") for name in self.shapes}
        used = symbols_in(formula for law in laws.values() for formula in branches(law))
        swaps = {symbol: blends[symbol.name] for symbol in used if symbol.name in blends}
        laws = {name: map_modes(lambda formula: formula.xreplace(swaps), law) for name, law in laws.items()}
        for (name, nominal), offset in zip(self.shapes.items(), self.offsets, strict=True):
            base = sp.Symbol(f"{name}_nominal")
            laws[blends[name].name] = base + sp.Symbol(offset) + sp.Symbol(SHARE) * (sp.Symbol(name) - base)
            laws |= {base.name: nominal, offset: 0.0}
        direct = tuple((symbol, blends[symbol.name]) for symbol in model.inputs if symbol.name in blends)
        return _renamed(model, direct) if direct else model, laws


@lru_cache(maxsize=32)
def _renamed(model: Model, names: tuple[tuple[sp.Symbol, sp.Symbol], ...]) -> Model:
    return rename_inputs(model, dict(names))


def _nominal_shape(name: str, value: Any) -> Any:
    return value if isinstance(value, Signal) else as_number(value, f"The nominal {name}, which may be a Signal,")


def _centres(members: Members, numbers: Mapping[str, Any]) -> dict[str, float]:
    """A distribution's median, a joint distribution's centre, and the middle of an array's or an axis's range."""
    centres = {name: float(np.min(value) / 2 + np.max(value) / 2) for name, value in numbers.items()}
    centres |= {name: float(one.ppf(0.5)) for name, one in members.random.items()}
    for names, joint in members.joint.items():
        middle = getattr(joint, "loc", getattr(joint, "mean", None))
        middle = np.median(joint.rvs(size=_DRAWS, random_state=0), axis=0) if middle is None else middle
        centres |= zip(names, map(float, np.ravel(middle() if callable(middle) else middle)), strict=True)
    return centres
