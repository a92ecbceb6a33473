"""Dormand and Prince's method of order 8."""

from collections.abc import Sequence

from saltus.codegen.lanes import Value, dots, fma, maximum, sqrt
from saltus.kernel.methods import dop853_tableau as tableau
from saltus.kernel.methods.method import Method, Stage
from saltus.kernel.polynomial import Quintic

END = 12
SAMPLED = range(5, END + 1)
SPREAD = (6, 9, 10, END)  # at 1/4, 3/5, 6/7 and 1
_STAGES = [Stage(*pair, k in SAMPLED) for k, pair in enumerate(zip(tableau.NODES, tableau.WEIGHTS, strict=True))]
_ESTIMATES = (
    tableau.THIRD_ORDER_ERROR,
    tableau.FIFTH_ORDER_ERROR,
    tableau.SIXTH_ORDER_ERROR,
    tableau.SEVENTH_DIFFERENCE,
)
# Lagrange's weights for the stages at 0, 1/4, 3/5 and 1.
_CUBIC_AT_TWO = {0: -49 / 3, 6: 128 / 3, 9: -125 / 3, END: 49 / 3}
_NEVER_ZERO = 1e-290


class Dop853(Method):
    order, coefficients = 8, 7
    stages, interpolant_stages = _STAGES[: END + 1], _STAGES[END + 1 :]

    def estimates(self, rates: Sequence[Value]) -> list[Value]:
        return dots([(formula, rates) for formula in _ESTIMATES])

    def error(self, squares: Sequence[Value]) -> Value:
        third, fifth, sixth, seventh = squares
        # Hairer's combination of the third and the fifth is of eighth order, but blind wherever the fifth passes
        # through zero: one long step in a hundred is then accepted at 10 to 10⁶ times the tolerance. Three formulas
        # hardly ever vanish together, and with these weights the worst of a million such steps is at 8 times.
        expected = fma(seventh, 10.0**2, fma(sixth, 30.0**2, fifth))
        return expected / sqrt(fma(third, 0.01, expected + _NEVER_ZERO))

    def is_rough(self, squares: Sequence[Value]) -> Value:
        return squares[1] + squares[2] > 1e-2 * squares[0]

    def polynomial(self, values: Sequence[Value]) -> Quintic:
        inner = [values[0] + change for change in dots([(weights, _changes(values)) for weights in tableau.BERNSTEIN])]
        return values[0], inner[0], inner[1], inner[2], inner[3], values[END]

    def misfit(self, values: Sequence[Value], rounding: Value) -> Value:
        changes = _changes(values)
        fifth, sixth, seventh = dots([(formula[SAMPLED[0] :], changes) for formula in _ESTIMATES[1:]])
        return fma(maximum(0.0, fma(rounding, -0.25, abs(sixth) + abs(seventh))), 30.0, abs(fifth))

    def roughness(self, values: Sequence[Value]) -> Value:
        return abs(dots([(tableau.FIFTH_ORDER_ERROR, values)])[0])

    def spread(self, values: Sequence[Value]) -> list[Value]:
        return [values[stage] for stage in SPREAD]

    def bow(self, values: Sequence[Value]) -> Value:
        change = values[END] - values[0]
        return maximum(*(abs(fma(change, -tableau.NODES[k], values[k] - values[0])) for k in SPREAD[:-1]))

    def ahead(self, values: Sequence[Value]) -> Value:
        return dots([(list(_CUBIC_AT_TWO.values()), [values[stage] for stage in _CUBIC_AT_TWO])])[0]

    def interpolant(self, rates: Sequence[Value], change: Value, length: Value) -> list[Value]:
        higher = [total * length for total in dots([(weights, rates) for weights in tableau.INTERPOLANT])]
        return [change, fma(rates[0], length, -change), fma(rates[0] + rates[END], -length, change + change), *higher]

    def interpolate(self, coefficients: Sequence[Value], share: Value) -> Value:
        total, factors = coefficients[-1], (1.0 - share, share)
        for k in reversed(range(self.coefficients - 1)):
            total = fma(total, factors[k % 2], coefficients[k])
        return total * share

    def initial_slope(self, coefficients: Sequence[Value]) -> Value:
        return coefficients[0] + coefficients[1]


def _changes(values: Sequence[Value]) -> list[Value]:
    return [values[stage] - values[0] for stage in SAMPLED]


METHOD = Dop853()
