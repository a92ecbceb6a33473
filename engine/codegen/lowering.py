"""From SymPy expressions to a graph of operations."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce

import sympy as sp

from saltus.codegen.calculus import Sizes
from saltus.codegen.graph import Graph
from saltus.description.expressions import nodes, symbols_in
from saltus.errors import SaltusError

_CALLS = {sp.exp, sp.log, sp.asin, sp.acos, sp.atan2, sp.sinh, sp.cosh, sp.tanh, sp.asinh, sp.acosh, sp.atanh, sp.floor}
_FOLDS = {sp.Min: "minimum", sp.Max: "maximum", sp.And: "and", sp.Or: "or", sp.Xor: "xor"}
_TRIGONOMETRY = (sp.sin, sp.cos, sp.tan, sp.cot, sp.sec, sp.csc)
# An angle is built up from its states' sines and cosines if it holds each at most this many times.
_LARGEST_MULTIPLE = 4


class Lowering:
    """Lowers the expressions of one mode into one graph.

    `loads` gives the text that reads each given name, and whether that name is static. `formulas` gives every other
    name: definitions, input laws and signals. `hot` are the expressions whose cost matters, which decide whether
    sines and cosines of sums of angles are built from those of single angles.
    """

    def __init__(
        self, loads: Mapping[str, tuple[str, bool]], formulas: Mapping[str, sp.Basic], hot: Iterable[sp.Basic]
    ) -> None:
        self.graph, self._loads, self._formulas = Graph(), loads, formulas
        self._lowered: dict[sp.Basic, int] = {}
        self._named: dict[str, int] = {}
        hot = list(hot)
        everything = sp.Tuple(*hot, *(formulas[name] for name in self._order(hot)), sympify=False)
        angles = {node.args[0] for node in nodes(everything) if isinstance(node, _TRIGONOMETRY)}
        sums = [multiples for multiples, _ in map(self._split_angle, angles) if multiples]
        self._expand_angles = len({symbol for multiples in sums for symbol in multiples}) < len(sums)

    def numbers(self, expressions: Iterable[sp.Basic]) -> list[int]:
        expressions = list(expressions)
        for name in self._order(expressions):
            self._named[name] = self._lower(self._formulas[name])
            self.graph.names.setdefault(self._named[name], name)
        return [self._number(expression) for expression in expressions]

    def rounded(self, condition: sp.Basic, sizes: Sizes, lenient: bool, exact: Callable[[str], bool]) -> int:
        """A condition as 0 or 1, where the sides of a comparison are equal if they differ only by rounding.

        If `lenient`, even a strict comparison then holds. The definitions that are `exact` are left as they are.
        """
        graph, true = self.graph, self.graph.truth(True)

        def holds(part: sp.Basic, lenient: bool) -> int:
            if part.is_Symbol and part.name in self._formulas and not exact(part.name):
                return holds(self._formulas[part.name], lenient)
            if isinstance(part, sp.And | sp.Or | sp.Xor):
                parts = [holds(arg, lenient and not isinstance(part, sp.Xor)) for arg in part.args]
                return reduce(lambda a, b: graph.apply(_FOLDS[part.func], a, b), parts)
            if isinstance(part, sp.Not):
                return graph.apply("xor", holds(part.args[0], False), true)
            if not part.is_Relational or (lenient and isinstance(part, sp.Ne)):
                return self._truth(part)
            sided = not isinstance(part, sp.Eq | sp.Ne)
            low, high = map(self._number, (part.lts, part.gts) if sided else part.args)
            if graph.static[excess := graph.add(low, graph.negate(high))] and not lenient:
                return self._truth(part)
            blur = sizes.rounding(excess)
            if isinstance(part, sp.Ne):
                return graph.apply("<", blur, graph.magnitude(excess))
            if lenient or "=" in part.rel_op:
                return graph.apply("<=", excess if sided else graph.magnitude(excess), blur)
            return graph.apply("<", excess, graph.negate(blur))

        self.numbers([condition])
        return graph.apply("where", holds(condition, lenient), graph.one, graph.zero)

    def _order(self, expressions: Iterable[sp.Basic]) -> list[str]:
        """The names with formulas that are used and not yet lowered, each after those that it uses."""

        def used(items: Iterable[sp.Basic]) -> list[tuple[str, bool]]:
            return sorted((s.name, False) for s in symbols_in(items) if s.name in self._formulas)

        done: dict[str, bool] = {}
        order, stack = [], used(expressions)
        while stack:
            name, ready = stack.pop()
            if ready:
                done[name] = True
                order.append(name)
            elif name not in done and name not in self._named:
                done[name] = False
                stack += [(name, True), *used([self._formulas[name]])]
            elif done.get(name) is False:
                raise SaltusError(f"{name} is given in terms of itself, through an input's law. Break the loop.")
        return order

    def _number(self, expression: sp.Basic) -> int:
        node, graph = self._lower(expression), self.graph
        return graph.apply("where", node, graph.one, graph.zero) if graph.is_truth(node) else node

    def _truth(self, expression: sp.Basic) -> int:
        node, graph = self._lower(expression), self.graph
        return node if graph.is_truth(node) else graph.apply("!=", node, graph.zero)

    def _lower(self, expression: sp.Basic) -> int:
        if expression not in self._lowered:
            self._lowered[expression] = self._translate(expression)
        return self._lowered[expression]

    def _translate(self, expression: sp.Basic) -> int:
        graph, kind, args = self.graph, expression.func, expression.args
        if expression.is_Symbol:
            if expression.name in self._named:
                return self._named[expression.name]
            graph.names[node := graph.load(*self._loads[expression.name])] = expression.name
            return node
        if expression in (sp.true, sp.false):
            return graph.truth(bool(expression))
        if expression.is_Atom:
            return graph.constant(float(expression))
        if expression.is_Add or expression.is_Mul:
            terms = sp.Add.make_args(expression)
            return graph.sum_of_products([[self._number(f) for f in sp.Mul.make_args(term)] for term in terms])
        if expression.is_Pow:
            return self._power(*args)
        if expression.is_Relational:
            left, right = args if expression.rel_op in ("==", "!=") else (expression.lts, expression.gts)
            return graph.apply(expression.rel_op.replace(">", "<"), self._number(left), self._number(right))
        if kind in _FOLDS:
            convert = self._number if kind in (sp.Min, sp.Max) else self._truth
            return reduce(lambda a, b: graph.apply(_FOLDS[kind], a, b), map(convert, args))
        if kind is sp.Not:
            return graph.apply("xor", self._truth(args[0]), graph.truth(True))
        if kind is sp.ITE:
            return self._truth(expression.to_nnf(simplify=False))
        if kind is sp.Piecewise:
            result = graph.constant(float("nan"))
            for value, condition in reversed(args):
                chosen = self._number(value)
                result = (
                    chosen if condition is sp.true else graph.apply("where", self._truth(condition), chosen, result)
                )
            return result
        if kind in _TRIGONOMETRY:
            sine, cosine = self._sine_and_cosine(args[0])
            top = {sp.sin: sine, sp.tan: sine, sp.cos: cosine, sp.cot: cosine}.get(kind, graph.one)
            bottom = {sp.tan: cosine, sp.sec: cosine, sp.cot: sine, sp.csc: sine}.get(kind)
            return top if bottom is None else graph.multiply(top, graph.reciprocal(bottom))
        return self._function(kind, [self._number(arg) for arg in args])

    def _function(self, kind: type, inputs: list[int]) -> int:
        graph, x = self.graph, inputs[0]
        if kind in _CALLS:
            return graph.apply(kind.__name__, *inputs)
        if kind is sp.Abs:
            return graph.apply("abs", graph.unsigned(x)[1])
        if kind is sp.atan:
            return graph.apply("atan2", x, graph.one)
        if kind is sp.ceiling:
            return graph.negate(graph.apply("floor", graph.negate(x)))
        if kind is sp.Mod:
            whole = graph.apply("floor", graph.apply("divide", *inputs))
            rest = graph.add(x, graph.negate(graph.multiply(whole, inputs[1])))
            overshot = graph.apply("<", graph.multiply(rest, inputs[1]), graph.zero)  # the quotient was rounded up
            return graph.apply("where", overshot, graph.add(rest, inputs[1]), rest)
        below, at_zero = (graph.constant(-1.0), graph.zero) if kind is sp.sign else (graph.zero, inputs[1])
        at_zero = graph.add(at_zero, graph.apply("subtract", x, x))  # which keeps a NaN
        not_above = graph.apply("where", graph.apply("<", x, graph.zero), below, at_zero)
        return graph.apply("where", graph.apply("<", graph.zero, x), graph.one, not_above)

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> int:
        graph = self.graph
        if exponent.is_Number and abs(exponent) <= 1024 and (halves := 2 * float(exponent)).is_integer():
            if halves % 2 == 0:
                return graph.power(self._number(base), int(halves) // 2)
            return graph.power(graph.apply("sqrt", self._number(base)), int(halves))
        return graph.apply("power", self._number(base), self._number(exponent))

    def _split_angle(self, angle: sp.Expr) -> tuple[dict[sp.Symbol, int], sp.Expr]:
        """An angle as small whole multiples of moving symbols and an offset, or no multiples if it is not so."""
        multiples, offset = {}, []
        for term in sp.Add.make_args(angle):
            count, symbol = term.as_coeff_Mul()
            if all(self._loads.get(name.name, ("", False))[1] for name in term.free_symbols):
                offset.append(term)
            elif symbol.is_Symbol and count.is_Integer and abs(count) <= _LARGEST_MULTIPLE:
                multiples[symbol] = int(count)
            else:
                return {}, angle
        return multiples, sp.Add(*offset)

    def _sine_and_cosine(self, angle: sp.Expr) -> tuple[int, int]:
        graph = self.graph

        def direct(part: sp.Expr, reverse: bool = False) -> tuple[int, int]:
            negative, bare = graph.unsigned(self._number(part))
            pair = graph.apply("sincos", bare)
            return graph.negate(graph.apply("first", pair), negative != reverse), graph.apply("second", pair)

        def rotate(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
            sine = graph.add(graph.multiply(a[0], b[1]), graph.multiply(a[1], b[0]))
            return sine, graph.add(graph.multiply(a[1], b[1]), graph.negate(graph.multiply(a[0], b[0])))

        multiples, offset = self._split_angle(angle)
        if not (self._expand_angles and multiples):
            return direct(angle)
        parts = [direct(s, multiples[s] < 0) for s in sorted(multiples, key=str) for _ in range(abs(multiples[s]))]
        return reduce(rotate, parts if offset == 0 else [*parts, direct(offset)])
