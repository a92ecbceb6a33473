"""Motion along switches that the flow pushes into from both sides, by Filippov's rule.

A sliding switch keeps the cell above its threshold. With f the flow there and Δⱼ what it gains in the cell below
switch j, the motion is f + Σ αⱼΔⱼ, with the shares α that hold each sliding argument still.
"""

from collections.abc import Mapping

import sympy as sp

from saltus.description.derivatives import Tangent
from saltus.transforms.cells import PREFIX, Formulas, Switch
from saltus.transforms.freezing import Frozen
from saltus.transforms.surfaces import on_surfaces

Flow = dict[sp.Symbol, sp.Expr]
# A pivot this small beside its switch's own effect is rounding: other switches already hold that argument.
DEPENDENT = 1e-12


class Sliding:
    """`switches` are those of a mode that can slide, and `flow` is the motion while any of them do.

    `exits` has two formulas for each, which are positive while the flows above and below it push into it.
    `landing` is the reset that takes back the integrator's drift off the thresholds.
    `clocks` are the rates of time and of the inputs.
    """

    def __init__(self, frozen: Frozen, flow: Flow, clocks: Mapping[sp.Symbol, sp.Expr], tag: int) -> None:
        self.frozen, self.formulas, self._tag = frozen, frozen.formulas, tag
        self._flow, self._clocks = flow, clocks
        gains = {switch: self._gain(switch) for switch in frozen.arguments if self._is_free(switch)}
        read = {switch: self.formulas.reads([frozen.arguments[switch]], frozen.mode) for switch in gains}
        gains = {switch: gain for switch, gain in gains.items() if read[switch] & gain.keys()}
        self.switches, self.flow, self.exits = list(gains), dict(flow), dict[Switch, list[sp.Expr]]()
        self.landing: Flow = {}
        if gains:
            self._slide(gains, self._rates({**flow, **clocks}, "flow"))

    def _is_free(self, switch: Switch) -> bool:
        """Whether crossing a switch makes a jump, and leaves the cells of all others as they are."""
        frozen = self.frozen
        nested = any(switch in frozen.jumps[other.argument] for other in frozen.arguments)
        return switch.jumps and not nested and switch.low not in self.formulas.reads(frozen.taken.values(), frozen.mode)

    def held(self, formula: sp.Basic) -> sp.Basic:
        return on_surfaces(self.frozen, self.switches, formula)

    def _flow_in(self, cell: Flow) -> Flow:
        rates = self.formulas.swapped(list(self._flow.values()), cell, self.frozen.mode)
        return dict(zip(self._flow, rates, strict=True))

    def _gain(self, switch: Switch) -> Flow:
        gains = {state: rate - self._flow[state] for state, rate in self._flow_in(switch.cell_below()).items()}
        return {state: self.formulas.choose(switch.is_sliding(), gain, 0) for state, gain in gains.items() if gain != 0}

    def crossing(self, switch: Switch, beyond: Flow, way: int) -> Flow:
        """The reset to the cell `beyond`, or onto the threshold if its own piece holds the argument there."""
        if switch not in self.switches or not switch.has_own_piece():
            return beyond
        formulas, argument, threshold = (
            self.formulas,
            self.frozen.arguments[switch],
            switch.high if way > 0 else switch.low,
        )
        onto = {switch.low: threshold, switch.high: threshold}
        on, past = (
            self._along({**self._flow_in(cell), **self._clocks}, f"{name}{switch.index}_{way + 1}", [argument])[0]
            for name, cell in (("on", onto), ("past", beyond))
        )
        # Where the flow beyond pushes back, it slides.
        rests = formulas.let(sp.Eq(formulas.let(on), 0, evaluate=False)) & formulas.above(way * past, 0)
        pinned = {argument: threshold} if argument in self._flow else {}
        return {
            state: formulas.choose(rests, value, beyond.get(state, state)) for state, value in (onto | pinned).items()
        }

    def _along(self, direction: Flow, name: object, arguments: list[sp.Expr]) -> list[sp.Expr]:
        formulas = self.formulas
        seeds = {symbol: formulas.let(rate) for symbol, rate in direction.items()}
        own = formulas.used(arguments, self.frozen.mode)
        rates = list(map(Tangent(own, seeds, f"{PREFIX}_{self._tag}_{name}"), arguments))
        formulas.definitions |= {symbol: value for symbol, value in own.items() if symbol not in formulas.definitions}
        return rates

    def _rates(self, direction: Flow, name: object) -> list[sp.Expr]:
        """The rate of each sliding argument along a direction."""
        rates = self._along(direction, name, [self.frozen.arguments[switch] for switch in self.switches])
        return [
            self.formulas.choose(switch.is_sliding(), rate, 0)
            for switch, rate in zip(self.switches, rates, strict=True)
        ]

    def _slide(self, gains: dict[Switch, Flow], drifts: list[sp.Expr]) -> None:
        formulas, columns = self.formulas, [self._rates(gain, switch.index) for switch, gain in gains.items()]
        matrix = [list(row) for row in zip(*columns, strict=True)]
        shares = _solve(formulas, matrix, [-drift for drift in drifts])
        self.flow = _moved(self.flow, shares, gains)
        arguments = self.frozen.arguments
        if any(switch.argument not in self.flow for switch in self.switches):
            gaps = [formulas.choose(s.is_sliding(), s.low - arguments[s], 0) for s in self.switches]
            pushed = {state: state for gain in gains.values() for state in gain}
            self.landing = _moved(pushed, _solve(formulas, matrix, gaps), gains)
        for j, switch in enumerate(self.switches):
            above = formulas.let(
                drifts[j] + sp.Add(*[matrix[j][k] * share for k, share in enumerate(shares) if k != j])
            )
            self.exits[switch] = [-above, above + matrix[j][j]]
            if switch.argument in self.flow:  # a state stays exactly on its threshold
                self.flow[switch.argument] = formulas.choose(switch.is_sliding(), 0, self.flow[switch.argument])


def _moved(values: Flow, shares: list[sp.Expr], gains: dict[Switch, Flow]) -> Flow:
    parts = list(zip(shares, gains.values(), strict=True))
    return {
        state: sp.Add(value, *[share * gain.get(state, 0) for share, gain in parts]) for state, value in values.items()
    }


def _solve(formulas: Formulas, matrix: list[list[sp.Expr]], right: list[sp.Expr]) -> list[sp.Expr]:
    """Gaussian elimination, in which an unknown with no pivot is zero."""
    rows, let = [[*row, value] for row, value in zip(matrix, right, strict=True)], formulas.let
    reciprocals = []
    for i, top in enumerate(rows):
        size, least = (sp.Abs(let(entry), evaluate=False) for entry in (top[i], DEPENDENT * matrix[i][i]))
        reciprocals.append(formulas.choose(formulas.above(size, least), 1 / top[i], 0) if top[i] != 0 else sp.S.Zero)
        for row in rows[i + 1 :]:
            ratio = let(row[i] * reciprocals[i])
            row[i + 1 :] = [let(a - ratio * b) for a, b in zip(row[i + 1 :], top[i + 1 :], strict=True)]
    solution: list[sp.Expr] = []
    for i in reversed(range(len(rows))):
        known = sp.Add(*[a * b for a, b in zip(rows[i][i + 1 : -1], solution, strict=True)])
        solution.insert(0, let((rows[i][-1] - known) * reciprocals[i]))
    return solution
