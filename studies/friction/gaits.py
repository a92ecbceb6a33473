"""A sticking gait, solved again at every member's parameters."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from saltus.description.model import Model
from saltus.mechanics.variants import without_slip
from saltus.studies.demand.models import rough_contacts
from saltus.studies.orbits.newton import Orbits, branch_sides, solve, statuses
from saltus.studies.orbits.shooting import Shooting, pick
from saltus.values.kinds import Floats
from saltus.values.members import Members

# The gait is first followed to this many anchors, which over two parameters are a twentieth of the range apart.
_ANCHORS = 400
# Anchors that lead from the model's default parameters to the others.
_BRIDGE = 16
# The front advances by this many of the anchors' spacings at a time.
_NEAR = 2.0
_SHORT_STEPS = 8


def idle_coefficients(model: Model) -> set[str]:
    """The friction coefficients on which the sticking motion does not depend. An impact's law names them in vain."""
    model = without_slip(model)
    contacts = rough_contacts(model)
    impacts = {impact["event"] for contact in contacts for impact in contact["impacts"]}
    formulas = [rate for flow in model.modes.values() for rate in flow.values()]
    formulas += [event.guard for event in model.events if event.guard is not None]
    formulas += [value for event in model.events if event.name not in impacts for value in event.reset.values()]
    formulas += [*model.section.embed.values(), *filter(None, [model.section.period])] if model.section else []
    coefficients = model.dependencies(model.symbols[contact["friction"]] for contact in contacts)
    return {symbol.name for symbol in (coefficients & model.parameters.keys()) - model.dependencies(formulas)}


class Anchors:
    """One branch of gaits at scattered settings of the parameters `names`, from which any member takes its guess.

    Newton's method from one guess would fail far from it, or land on another branch. So the branch is fixed at the
    model's default parameters, or else where the guess is nearest to a gait, and is followed outward from there,
    with all the anchors on the front in one batch.
    """

    def __init__(self, shooting: Shooting, members: Members, names: list[str], guess: Floats) -> None:
        from scipy.spatial import KDTree

        self.shooting, self.names = shooting, names
        sample, _ = members.scattered(_ANCHORS)
        table = np.unique(np.column_stack([sample[name] for name in names]), axis=0)
        middle, spread = np.median(table, axis=0), np.ptp(table, axis=0)
        self.unit = np.where(spread > 0, spread, 1.0)
        defaults = {symbol.name: value for symbol, value in shooting.model.parameters.items() if value is not None}
        home = np.array([defaults.get(name, centre) for name, centre in zip(names, middle, strict=True)])
        self.table = table = np.vstack([np.linspace(home, middle, _BRIDGE), table])
        places = table / self.unit
        self.spacing = float(np.quantile(KDTree(places).query(places, k=[2])[0], 0.9))
        self.points, self.sides = np.full((len(table), len(guess)), np.nan), np.zeros(len(table))
        self.slopes = np.zeros((len(table), len(names), len(guess)))
        for count in (1, len(table)):
            self.first = first = self._solve(np.tile(guess, (count, 1)), table[:count], {}, None)
            if first.converged.any():
                seed = np.argmin(np.where(first.converged, np.abs(first.points - guess).max(axis=1), np.inf))
                self.points[seed], self.sides[seed] = first.points[seed], branch_sides(first)[seed]
                break
        # An anchor that failed is tried again only from one that is a good deal nearer.
        tried = np.full(len(table), np.inf)
        while len(solved := np.flatnonzero(~np.isnan(self.points[:, 0]))):
            tree = KDTree(places[solved])
            distances, nearest = tree.query(places)
            # Each gait's change with the parameters is fitted to its neighbours', in the directions that they span.
            others = solved[tree.query(places[solved], k=[*range(1, min(2 * len(names) + 4, len(solved)) + 1)])[1]]
            inverse = np.linalg.pinv(places[others] - places[solved, None], rtol=0.05)
            self.slopes[solved] = inverse @ (self.points[others] - self.points[solved, None])
            if not (waiting := np.isnan(self.points[:, 0]) & (distances < 0.7 * tried)).any():
                break
            front = np.flatnonzero(waiting & (distances <= max(distances[waiting].min(), _NEAR * self.spacing)))
            found = self._advance(solved[nearest[front]], table[front], {}, None)
            own, tried[front] = found.converged, distances[front]
            self.points[front[own]], self.sides[front[own]] = found.points[own], branch_sides(found)[own]
        self.table, self.points = table[solved], self.points[solved]
        self.sides, self.slopes = self.sides[solved], self.slopes[solved]

    def solve(self, count: int, constants: Mapping[str, Any], interrupt: threading.Event | None) -> Orbits:
        from scipy.spatial import KDTree

        targets = np.column_stack([np.broadcast_to(constants[name], count) for name in self.names])
        _, nearest = KDTree(self.table / self.unit).query(targets / self.unit)
        return self._advance(nearest, targets, constants, interrupt)

    def _solve(self, guesses: Floats, settings: Floats, constants: Mapping[str, Any], interrupt: Any) -> Orbits:
        return solve(self.shooting, guesses, {**constants, **dict(zip(self.names, settings.T, strict=True))}, interrupt)

    def _advance(self, anchors: Any, targets: Floats, constants: Mapping[str, Any], interrupt: Any) -> Orbits:
        """In one step; or, where that fails or seems to have changed branch, in short ones along the secant."""
        changes = (self.slopes[anchors] * ((targets - self.table[anchors]) / self.unit)[:, :, None]).sum(axis=1)
        orbits = self._solve(self.points[anchors] + changes, targets, constants, interrupt)
        own = np.flatnonzero(~orbits.converged | (branch_sides(orbits) != self.sides[anchors]))
        orbits.status[own[orbits.converged[own]]] = statuses(self.shooting.model).index("not_converged")
        before = last = self.points[anchors[own]]
        for step in range(1, _SHORT_STEPS + 1):
            if not len(own):
                break
            between = targets[own] + (1 - step / _SHORT_STEPS) * (self.table[anchors[own]] - targets[own])
            found = self._solve(2 * last - before, between, pick(constants, own), interrupt)
            own, before, last = own[found.converged], last[found.converged], found.points[found.converged]
            if step == _SHORT_STEPS:
                orbits.put(own, found, found.converged)
        return orbits
