"""The tasks that read outputs and states from a step's interpolant. They change nothing that the motion reads."""

from types import SimpleNamespace
from typing import Any

from saltus.codegen.calculus import ROUNDING
from saltus.codegen.lanes import Value, fma, minimum, where
from saltus.codegen.tracing import over_lanes, scratch
from saltus.kernel import state as at
from saltus.kernel.job import CLOCK_ROWS, DURATION, START
from saltus.kernel.methods.method import Method
from saltus.kernel.state import Layout
from saltus.kernel.tasks.extremes import ExtremeFinder

# The interpolant's error is at most about this share of its last coefficient.
LAST_TERM = 0.01


class Watcher:
    """`code` is the generated module of a mode's outputs. Its scratch rows `work` hold a share of the step, the states
    and the time there, and then what the outputs make of the constants.
    """

    def __init__(self, layout: Layout, code: SimpleNamespace, method: Method) -> None:
        self.layout, self.rows, self.code, self.method = layout, layout.rows, code, method
        self.width = layout.outputs + len(code.KINDS)
        self._time = 1 + layout.states
        self._hoisted = self._time + 1

    def read(self, z: Any) -> None:
        """The outputs at the member's own state."""
        over_lanes(self._read, z, self.new_work(z), scratch(z, self.width))

    def extremes(self, z: Any) -> None:
        if self.layout.outputs:
            ExtremeFinder(self).find(z)

    def sample(self, z: Any) -> None:
        """The states and outputs at the output time."""
        over_lanes(self._sample, z, self.new_work(z), scratch(z, self.width))

    def new_work(self, z: Any) -> Any:
        work = scratch(z, self._hoisted + self.code.HOISTED)
        over_lanes(self._hoist, z, work)
        return work

    def evaluate(self, z: Any, work: Any, share: Value, out: Any) -> None:
        """The outputs and their primitives' arguments, at a share of the step."""
        work[0] = share
        over_lanes(self._interpolate, z, work)
        over_lanes(self._formulas, z, work, out)

    def uncertainties(self, z: Any, work: Any) -> list[Value]:
        """How far off those may be where they were last evaluated, through rounding and the interpolant's error."""
        sizes = [abs(work[1 + i]) for i in range(self.layout.states)]
        for k, i in enumerate(self.code.MOVING):
            start, *coefficients = self._polynomial(z, k)
            motion = abs(coefficients[0]) + abs(self.method.initial_slope(coefficients))
            error = minimum(0.5 * z[at.TOLERANCE] * motion, LAST_TERM * abs(coefficients[-1]))
            sizes[i] = fma(error, 1.0 / ROUNDING, fma(abs(start) + motion, 0.125, sizes[i]))
        found = self.code.sizes(*self._arguments(z, work), sizes)
        return [where(size * 0.0 == 0.0, ROUNDING * size, 0.0) for size in found[: self.width]]

    def exponents(self, z: Any, work: Any) -> list[Value]:
        return self.code.exponents(z[self.rows.parameters :], work[self._hoisted :])

    def _hoist(self, z: Any, work: Any) -> None:
        for place, value in enumerate(self.code.prepare(z[self.rows.parameters :]), self._hoisted):
            work[place] = value

    def _polynomial(self, z: Any, place: int) -> list[Value]:
        first = self.rows.interpolant + self.layout.polynomial_of(place)
        return [z[first + k] for k in range(1 + self.method.coefficients)]

    def _interpolate(self, z: Any, work: Any) -> None:
        share, step = work[0], z[self.rows.interpolant :]
        states = [z[at.STATE + i] for i in range(self.layout.states)]
        for k, i in enumerate(self.code.MOVING):
            start, *coefficients = self._polynomial(z, k)
            states[i] = start + self.method.interpolate(coefficients, share)
        for place, value in enumerate([*states, fma(share, step[DURATION], step[START])], 1):
            work[place] = value

    def _arguments(self, z: Any, work: Any, own_pieces: bool = False) -> tuple[Any, ...]:
        layout, rows = self.layout, self.rows
        parameters = [z[rows.parameters + k] for k in range(layout.parameters)]
        if layout.held and not own_pieces:
            parameters[-layout.held :] = [z[rows.interpolant + CLOCK_ROWS + k] for k in range(layout.held)]
        return work[self._time], work[1:], parameters, work[self._hoisted :]

    def _formulas(self, z: Any, work: Any, out: Any, own_pieces: bool = False) -> None:
        for place, value in enumerate(self.code.outputs(*self._arguments(z, work, own_pieces), z[self.rows.blur :])):
            out[place] = value

    def _read(self, z: Any, work: Any, out: Any) -> None:
        for place, row in enumerate([*range(at.STATE, at.STATE + self.layout.states), at.ORIGIN], 1):
            work[place] = z[row]
        self._formulas(z, work, out, own_pieces=True)
        for output in range(self.layout.outputs):
            z[self.rows.readings + output] = out[output]

    def _sample(self, z: Any, work: Any, out: Any) -> None:
        """A time before the step lies in what was skipped to reach an accumulation, where all motion is linear."""
        step = z[self.rows.interpolant :]
        work[0] = share = (z[at.SAMPLE_TIME] - step[START]) / step[DURATION]
        over_lanes(self._interpolate, z, work)
        for k, i in enumerate(self.code.MOVING):
            start, *coefficients = self._polynomial(z, k)
            work[1 + i] = where(share < 0.0, fma(share, self.method.initial_slope(coefficients), start), work[1 + i])
        over_lanes(self._formulas, z, work, out)
        found = [*(work[1 + i] for i in range(self.layout.states)), *(out[k] for k in range(self.layout.outputs))]
        for row, value in enumerate(found, self.rows.sample):
            z[row] = value
