"""Linear algebra written as chains of definitions, so that no inverse is ever formed symbolically."""

from collections.abc import Iterable, Sequence

import sympy as sp

from saltus.description.definitions import needed
from saltus.description.expressions import ByMode

Vector = Sequence[sp.Expr]

PREFIX = "mech_"
STEP, ELAPSED, LONGEST = (f"{PREFIX}{name}" for name in ("step", "elapsed", "longest_step"))
# A pivot this small beside its row's own scale is rounding: the row repeats earlier ones.
DEPENDENT = 1e-12


class Steps:
    """Numbered definitions. A formula that is asked for twice gets one name, so modes share their common work."""

    def __init__(self, prefix: str = PREFIX) -> None:
        self.prefix = prefix
        self.definitions: dict[sp.Symbol, ByMode] = {}
        self._names: dict[sp.Basic, sp.Symbol] = {}
        self.steady: set[sp.Basic] = set()  # whose kinks and steps are met only at events, so no step need look
        self.scales: dict[sp.Symbol, sp.Symbol] = {}  # each with the definition whose largest size it is

    def let(self, formula: sp.Basic) -> sp.Basic:
        """A symbol for the formula. Numbers stay as they are, so structural zeros vanish from later steps."""
        formula = sp.sympify(formula, strict=True)
        if formula.is_Atom:
            return formula
        if formula not in self._names:
            self._names[formula] = self.name(f"{self.prefix}{len(self._names)}", formula)
        return self._names[formula]

    def name(self, name: str, value: ByMode) -> sp.Symbol:
        symbol = sp.Symbol(name)
        self.definitions.setdefault(symbol, value)
        return symbol

    def scale(self, source: sp.Expr) -> sp.Expr:
        """The largest size that a formula has had at any instant of a run. Outside a run it is 1."""
        if source.is_Number:
            return abs(source)
        source = self.let(sp.Abs(source, evaluate=False))
        scale = self._supplied(f"{source}_scale", sp.S.One)
        self.scales[scale] = source
        return scale

    def step(self) -> sp.Symbol:
        """The step of a run. Outside a run it is 0.1."""
        return self._supplied(STEP, sp.Rational(1, 10))

    def pace(self) -> sp.Expr:
        """The longest step taken so far, which follows the motion where `step` is far too long."""
        longest, step = self._supplied(LONGEST, sp.S.Zero), self.step()
        return self.choose(self.above(longest), self.let(sp.Max(longest, step / 256, evaluate=False)), step)

    def elapsed(self) -> sp.Expr:
        """The time since a run began. Outside a run it is 0, so the model does not depend on time through it."""
        return self._supplied(ELAPSED, sp.S.Zero)

    def _supplied(self, name: str, otherwise: sp.Expr) -> sp.Symbol:
        """A definition that the kernel replaces. Like a numbered one, it is kept only if it is used."""
        symbol = self.name(name, otherwise)
        return self._names.setdefault(symbol, symbol)

    def above(self, left: sp.Expr, right: sp.Expr | float = 0) -> sp.Basic:
        """The condition left > right. SymPy's own > would spend its time asking about signs."""
        left, right = sp.sympify(left, strict=True), sp.sympify(right, strict=True)
        return self.let(sp.Gt(left, right, evaluate=bool(left.is_Number and right.is_Number)))

    def choose(self, condition: sp.Basic, then: sp.Expr, otherwise: sp.Expr) -> sp.Expr:
        if condition in (sp.true, sp.false) or then == otherwise:
            return otherwise if condition == sp.false else then
        return self.let(sp.Piecewise((then, self.let(condition)), (otherwise, True), evaluate=False))

    def reciprocal(self, pivot: sp.Expr, scale: sp.Expr) -> sp.Expr:
        """1/pivot, or 0 where the pivot's row depends on earlier ones, which then carry all the load."""
        if pivot == 0:
            return sp.S.Zero
        self.steady.add(independent := self.above(self.let(pivot), self.let(DEPENDENT * scale)))
        return self.choose(independent, 1 / pivot, sp.S.Zero)

    def needed(self, formulas: Iterable[sp.Basic]) -> dict[sp.Symbol, ByMode]:
        """The definitions that were given a name, and the numbered ones that they or the formulas use."""
        named = self.definitions.keys() - self._names.values()
        used = needed(self.definitions, [*formulas, *named])
        return needed(self.definitions, [*used, *(source for scale, source in self.scales.items() if scale in used)])

    def written_out(self, formulas: Vector) -> list[sp.Expr]:
        """The formulas with every definition substituted, for people to read."""
        values: dict[sp.Symbol, sp.Basic] = {}
        for symbol, value in self.needed(formulas).items():
            values[symbol] = _substituted(value, values)
        return [_substituted(formula, values) for formula in formulas]


def _substituted(formula: sp.Basic, values: dict[sp.Symbol, sp.Basic]) -> sp.Basic:
    """Like xreplace, but leaving conditions as they are: SymPy would take minutes trying to decide them."""
    if formula.is_Atom:
        return values.get(formula, formula)
    args = [_substituted(arg, values) for arg in formula.args]
    if isinstance(formula, sp.Piecewise | sp.Abs) or formula.is_Relational:
        return formula.func(*args, evaluate=False)
    return formula.func(*args)


def dot(left: Vector, right: Vector) -> sp.Expr:
    return sp.Add(*[a * b for a, b in zip(left, right, strict=True) if a != 0 and b != 0])


class Factors:
    """L D Lᵀ of a symmetric matrix, grown one row at a time so that matrices with the same first rows share it."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.lower: list[Vector] = []
        self.reciprocals: list[sp.Expr] = []

    def extended(self, row: Vector, scale: sp.Expr | None = None) -> "Factors":
        """With one more row, given up to its diagonal. With its `scale`, it may depend on the earlier ones."""
        let, grown = self.steps.let, Factors(self.steps)
        reduced = self._forward(row[:-1])
        lower = [let(entry * reciprocal) for entry, reciprocal in zip(reduced, self.reciprocals, strict=True)]
        pivot = let(row[-1] - dot(lower, reduced))
        grown.lower = [*self.lower, lower]
        grown.reciprocals = [*self.reciprocals, self.steps.reciprocal(pivot, scale) if scale else let(1 / pivot)]
        return grown

    def solve(self, right: Vector) -> list[sp.Expr]:
        solution = self._forward(right)
        for i in reversed(range(len(solution))):
            column = [row[i] for row in self.lower[i + 1 :]]
            solution[i] = self.steps.let(solution[i] * self.reciprocals[i] - dot(column, solution[i + 1 :]))
        return solution

    def _forward(self, right: Vector) -> list[sp.Expr]:
        reduced: list[sp.Expr] = []
        for entry, row in zip(right, self.lower, strict=True):
            reduced.append(self.steps.let(entry - dot(row, reduced)))
        return reduced


def eliminate(steps: Steps, matrix: Sequence[Vector], right: Vector) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """The solution of an unsymmetric system by Gaussian elimination, and the pivots."""
    rows = [[steps.let(entry) for entry in (*row, value)] for row, value in zip(matrix, right, strict=True)]
    size = len(rows)
    for i, top in enumerate(rows):
        for row in rows[i + 1 :]:
            ratio = steps.let(row[i] / top[i])
            row[i + 1 :] = [steps.let(a - ratio * b) for a, b in zip(row[i + 1 :], top[i + 1 :], strict=True)]
    solution: list[sp.Expr] = []
    for i in reversed(range(size)):
        solution.insert(0, steps.let((rows[i][size] - dot(rows[i][i + 1 : size], solution)) / rows[i][i]))
    return solution, [rows[i][i] for i in range(size)]
