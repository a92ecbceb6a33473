"""The interpolant that a step leaves when it is watched. Nothing here changes a row that the motion reads."""

from functools import cache, partial
from typing import Any

import sympy as sp

from saltus.codegen.lanes import Value, dots, fma, where
from saltus.codegen.tracing import WHOLE_PACK, if_any, over_lanes, scratch, while_any
from saltus.kernel import state as at
from saltus.kernel.job import CLOCK_ROWS, DURATION, START
from saltus.kernel.methods.method import Method
from saltus.kernel.tasks.errors import ErrorEstimator
from saltus.kernel.tasks.flow import INTERLEAVE
from saltus.kernel.tasks.rounding import Rounding
from saltus.kernel.tasks.stages import END, Stages

# A step that is long beside a quick decay can end accurately, and yet swing widely on the way. Its interpolant's last
# coefficient is then more than this many times the error allowed, and about a thousand times its own error.
SWINGING = 1e4
# Scratch rows: whether a lane's interpolant swings, and how many short steps have been taken in its place.
SWINGS, TAKEN, WALK_ROWS = range(3)


class Interpolator:
    def __init__(self, stages: Stages, errors: ErrorEstimator) -> None:
        self.stages, self.errors, self.flow = stages, errors, stages.flow
        self.layout, self.rows, self.method = self.flow.layout, self.flow.rows, self.flow.method
        self.inner = self.method.coefficients - 1

    def leave(self, z: Any, clock: Any, stages: Any, point: Any, noise: Any) -> None:
        walk, start = scratch(z, WALK_ROWS), scratch(z, self.layout.states)
        spare = walk, start, scratch(z, END + 1), scratch(z, self.inner * len(self.flow.moving))
        over_lanes(self._leave_if_watched, z, clock, stages, point, noise, *spare, registers=WHOLE_PACK)

    def _leave_if_watched(self, z: Any, clock: Any, stages: Any, point: Any, noise: Any, walk: Any, *more: Any) -> None:
        def work() -> None:
            self.stages.take(self.stages.extra, z, z[at.STATE :], clock, stages, point)
            over_lanes(self._store_clock, z, clock, walk)
            for k, i in enumerate(self.flow.moving):
                out = z[self.rows.interpolant + self.layout.polynomial_of(k) :]
                over_lanes(self._store_state, z, z[i:], clock, stages[k:], out, walk, registers=INTERLEAVE)
            wanted = (z[at.ERROR] <= 1.0) & (z[at.ATTENTION] >= 0.0) & (noise[Rounding.CAREFUL] != at.NOISY)
            walk[SWINGS] = where(wanted, walk[SWINGS], 0.0)
            if_any(walk[SWINGS] > 0.0, partial(self._refit, z, clock, stages, point, walk, *more))

        if_any(z[at.WATCHING] > 0.0, work)

    def _store_clock(self, z: Any, clock: Any, walk: Any) -> None:
        """The inputs' pieces go with it, since the logic may move on to the next ones before it is used."""
        layout, out = self.layout, z[self.rows.interpolant :]
        out[START], out[DURATION], walk[SWINGS], walk[TAKEN] = clock[START], clock[DURATION], 0.0, 0.0
        for k in range(layout.held):
            out[CLOCK_ROWS + k] = z[self.rows.parameters + layout.parameters - layout.held + k]

    def _store_state(self, z: Any, own: Any, clock: Any, stages: Any, out: Any, walk: Any) -> None:
        """`own`, `stages` and `out` have one state's entries in first place."""
        rates = self.flow.across(stages, 0, len(self.stages.every))
        coefficients = self.method.interpolant(rates, own[self.rows.next_state] - own[at.STATE], clock[DURATION])
        for place, value in enumerate([own[at.STATE], *coefficients]):
            out[place] = value
        allowed = self.errors.allowed(z, own, clock, own[self.rows.next_state], self.flow.across(stages, 0))
        walk[SWINGS] = where(abs(coefficients[-1]) > SWINGING * allowed, 1.0, walk[SWINGS])

    def _refit(
        self, z: Any, whole: Any, stages: Any, point: Any, walk: Any, start: Any, clock: Any, found: Any
    ) -> None:
        """Cross the step again in short ones, and fit the polynomial to where those end."""

        def short_step() -> None:
            over_lanes(self._plan_short_step, walk, whole, clock)
            self.stages.take(self.stages.own, z, start, clock, stages, point)
            over_lanes(self._end_short_step, z, start, stages, point, found)

        for i in self.flow.moving:
            start[i] = z[at.STATE + i]
        while_any(lambda: walk[TAKEN] < float(self.inner), short_step)
        over_lanes(self._fit, z, walk, found)

    def _plan_short_step(self, walk: Any, whole: Any, clock: Any) -> None:
        first, last = (_node(self.method, walk[TAKEN] + more) for more in (0.0, 1.0))
        clock[START], clock[END] = (fma(share, whole[DURATION], whole[START]) for share in (first, last))
        clock[DURATION], walk[TAKEN] = (last - first) * whole[DURATION], walk[TAKEN] + 1.0

    def _end_short_step(self, z: Any, start: Any, stages: Any, point: Any, found: Any) -> None:
        """Each state's changes move down a row in `found`, to make room for this one."""
        for k, i in enumerate(self.flow.moving):
            start[i], stages[k], own = point[k], self.flow.across(stages, k)[-1], found[k * self.inner :]
            for place in range(self.inner):
                own[place] = own[place + 1] if place + 1 < self.inner else point[k] - z[at.STATE + i]

    def _fit(self, z: Any, walk: Any, found: Any) -> None:
        for k in range(len(self.flow.moving)):
            out = z[self.rows.interpolant + self.layout.polynomial_of(k) + 1 :]
            changes = [*(found[k * self.inner + place] for place in range(self.inner)), out[0]]
            coefficients = dots([(weights, changes) for weights in _fitting_weights(self.method)])
            better = (walk[SWINGS] > 0.0) & (0.0 * sum(changes) == 0.0)
            for place, value in enumerate(coefficients):
                out[place] = where(better, value, out[place])


def _node(method: Method, number: Value) -> Value:
    """Shares of the step that crowd toward its ends much as Chebyshev's points do."""
    share = number / float(method.coefficients)
    return share * share * fma(share, -2.0, 3.0)


@cache
def _fitting_weights(method: Method) -> list[list[float]]:
    """The coefficients from the changes up to each node. Exact arithmetic makes them the same on every machine."""
    places = range(method.coefficients)
    basis = [
        [method.interpolate([float(j == k) for j in places], _node(method, n + 1)) for k in places] for n in places
    ]
    return [[float(weight) for weight in row] for row in sp.Matrix(basis).applyfunc(sp.Rational).inv().tolist()]
