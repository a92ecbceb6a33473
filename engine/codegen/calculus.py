"""Rates and rounding errors of a graph's nodes, as further nodes of that graph."""

import math
from collections.abc import Mapping, Sequence

from saltus.codegen.graph import Graph

# Rounding level, relative to a quantity's size or to the time: 64 units in the last place.
ROUNDING = 2.0**-46
# Floats keep all their digits well below this, and nothing smaller is followed.
TINY = 1e-250
# An exponential's tail is followed to about e⁻¹⁰⁰ of its coefficient, and counts as rounding beyond that.
_FAINTEST = 1e-30
# Beyond this many paths to a node, the sum along them is no guide to its rounding.
MOST_PATHS = 1 << 10
_GOLDEN_ANGLE = 2.399963
# Their slopes can be infinite where their values are not, and an argument that rests there gives them no rate.
_STEEP_AT_AN_EDGE = ("sqrt", "power", "asin", "acos", "acosh")
_COMPARISONS = ("<", "<=", "==", "!=")
_LOGIC = ("truth", "and", "or", "xor", *_COMPARISONS)


def _slopes(graph: Graph, node: int) -> list[int]:
    """The derivatives of a smooth function by each of its inputs."""
    operation, inputs, _ = graph.nodes[node]
    x, one, times, over = inputs[0], graph.one, graph.multiply, graph.reciprocal

    def plus_square(base: int, value: int, negative: bool = False) -> int:
        return graph.add(base, graph.negate(times(value, value), negative))

    match operation:
        case "divide":
            by_bottom = times(node, node) if x == one else times(node, over(inputs[1]))
            return [over(inputs[1]), graph.negate(by_bottom)]
        case "sqrt":
            return [times(graph.constant(0.5), over(node))]
        case "exp":
            return [node]
        case "log":
            return [over(x)]
        case "sinh" | "cosh":
            return [graph.apply("cosh" if operation == "sinh" else "sinh", x)]
        case "tanh":
            return [plus_square(one, node, True)]
        case "asin" | "acos":
            return [graph.negate(over(graph.apply("sqrt", plus_square(one, x, True))), operation == "acos")]
        case "asinh" | "acosh":
            return [over(graph.apply("sqrt", plus_square(graph.negate(one, operation == "acosh"), x)))]
        case "atanh":
            return [over(plus_square(one, x, True))]
        case "atan2":
            per_square = over(plus_square(times(x, x), inputs[1]))
            return [times(inputs[1], per_square), graph.negate(times(x, per_square))]
        case "power":
            lower = graph.apply("power", x, graph.add(inputs[1], graph.negate(one)))
            return [times(inputs[1], lower), times(node, graph.apply("log", x))]
    raise ValueError(f"{operation} has no derivative.")


def _chooser(graph: Graph, node: int) -> tuple[int, int, int] | None:
    """A node that takes one of two values, as its condition and those values."""
    operation, inputs, _ = graph.nodes[node]
    if operation == "where":
        return inputs[0], inputs[1], inputs[2]
    if operation in ("minimum", "maximum"):
        return graph.apply("<", *(inputs if operation == "minimum" else inputs[::-1])), inputs[0], inputs[1]
    if operation == "abs":
        return graph.apply("<", inputs[0], graph.zero), graph.negate(inputs[0]), inputs[0]
    return None


def rates(graph: Graph, results: Sequence[int], given: Mapping[int, int]) -> list[int]:
    """The results' rates of change, from those `given` for the nodes that are loaded."""
    found: dict[int, int] = {}
    for node in graph.needed(results, graph.static.__getitem__):
        inner = [found.get(item, graph.zero) for item in graph.nodes[node].inputs]
        found[node] = given[node] if node in given else _rate(graph, node, inner)
    return [found[node] for node in results]


def _rate(graph: Graph, node: int, inner: Sequence[int]) -> int:
    """One node's rate, from those of its inputs."""
    operation, inputs, _ = graph.nodes[node]
    if operation in ("floor", *_LOGIC) or all(rate == graph.zero for rate in inner):
        return graph.zero
    if operation in ("negate", "sincos"):
        return graph.negate(inner[0], operation == "negate")
    if operation in ("add", "subtract"):
        return graph.add(inner[0], graph.negate(inner[1], operation == "subtract"))
    if operation == "multiply":
        return graph.add(graph.multiply(inner[0], inputs[1]), graph.multiply(inputs[0], inner[1]))
    if operation in ("first", "second"):
        other = graph.apply("second" if operation == "first" else "first", inputs[0])
        return graph.multiply(graph.negate(other, operation == "second"), inner[0])
    if choice := _chooser(graph, node):
        pair = [graph.negate(inner[0]), inner[0]] if operation == "abs" else inner[-2:]
        return graph.apply("where", choice[0], *pair)
    rate = graph.sum_of_products(zip(_slopes(graph, node), inner, strict=True))
    if operation in _STEEP_AT_AN_EDGE and all(item == graph.zero for item in inner[1:]):
        return graph.apply("where", graph.apply("==", inner[0], graph.zero), graph.zero, rate)
    return rate


def terms(graph: Graph, node: int) -> int:
    """Σ|term| over a node's outermost sum: a quick measure of what it can lose by cancelling."""
    found, queue = set[int](), [node]
    while queue and len(found) + len(queue) < 16:
        operation, inputs, _ = graph.nodes[item := queue.pop(0)]
        if operation in ("add", "subtract", "negate"):
            queue += inputs
        else:
            found.add(item)
    return graph.sum_of_products([graph.magnitude(item)] for item in sorted({*found, *queue}))


class Sizes:
    """What each node's rounding error is relative to: the size of its terms, and what it inherits from its inputs.

    `given` has the sizes of loaded nodes. Any other is its own size.

    Sizes add up along every path, though errors that share a cause may cancel: through a recurrence they would grow
    exponentially. So a node with many paths takes its size from two trial errors, which keep their signs.
    """

    def __init__(self, graph: Graph, given: Mapping[int, int]) -> None:
        self.graph, self._given, self._found = graph, given, dict(given)
        self._paths: dict[int, int] = {}
        self._trials: dict[int, list[int]] = {}

    def __call__(self, results: Sequence[int]) -> list[int]:
        graph = self.graph
        for node in graph.needed(results, lambda node: graph.static[node] or node in self._found):
            if node in self._found:
                continue
            operation, inputs, _ = graph.nodes[node]
            counts = [self._paths.get(item, 1) for item in inputs if not graph.static[item]]
            paths = sum(counts) if operation in ("add", "subtract") else max(counts, default=1)
            if paths > MOST_PATHS:
                parts = [*self._trial_errors(node), *inputs]
                self._found[node] = graph.sum_of_products([graph.magnitude(part)] for part in parts)
            else:
                self._found[node], self._paths[node] = self._size(node), 1 if operation in _LOGIC else paths
        return [self._found[node] for node in results]

    def rounding(self, node: int) -> int:
        """How far off a node may be, or zero where its size is not finite."""
        graph = self.graph
        blur = graph.multiply(graph.constant(ROUNDING), *self([node]))
        return graph.apply("where", graph.apply("<", blur, graph.constant(math.inf)), blur, graph.zero)

    def _trial_errors(self, result: int) -> list[int]:
        """Each node adds its own rounding in another direction of a plane, so that hardly ever do both vanish."""
        graph, trials = self.graph, self._trials
        for node in graph.needed([result], lambda node: graph.static[node] or node in trials):
            if node in trials:
                continue
            operation, inputs, _ = graph.nodes[node]
            trials[node] = [graph.zero] * 2
            if not graph.static[node] and operation not in _LOGIC:
                exact = operation in ("negate", "abs", "sincos", "where", "floor")
                own, angle = graph.zero if exact else self._given.get(node, node), _GOLDEN_ANGLE * len(trials)
                for k, weight in enumerate((math.cos(angle), math.sin(angle))):
                    inherited = _rate(graph, node, [trials[item][k] for item in inputs])
                    trials[node][k] = graph.add(inherited, graph.multiply(graph.constant(round(weight, 3)), own))
        return trials[result]

    def _size(self, node: int) -> int:
        graph, (operation, inputs, _) = self.graph, self.graph.nodes[node]
        if operation in _LOGIC:
            return graph.zero
        if graph.static[node] or operation in ("load", "floor"):
            return graph.magnitude(node)
        inner = [self._found[item] for item in inputs]
        if operation in ("negate", "abs", "sincos"):
            return inner[0]
        if operation in ("add", "subtract"):
            return graph.add(*inner)
        if operation in ("first", "second"):
            slope = graph.apply("second" if operation == "first" else "first", inputs[0])
            return graph.add(graph.multiply(graph.magnitude(slope), inner[0]), graph.magnitude(node))
        if operation == "multiply":
            shares = [graph.multiply(inner[k], graph.magnitude(inputs[1 - k])) for k in (0, 1)]
            moving = [share for share, item in zip(shares, inputs, strict=True) if not graph.static[item]]
            return moving[0] if len(set(moving)) == 1 else graph.apply("maximum", *moving)
        if choice := _chooser(graph, node):
            return graph.apply("where", choice[0], *inner[-2:])
        if operation == "sqrt":  # whose slope is infinite at zero, where its error is not
            least = graph.add(graph.multiply(graph.constant(ROUNDING), inner[0]), graph.constant(TINY))
            return graph.apply("divide", inner[0], graph.apply("sqrt", graph.add(graph.magnitude(inputs[0]), least)))
        parts = zip(_slopes(graph, node), inner, inputs, strict=True)
        inherited = graph.sum_of_products(
            [graph.magnitude(slope), size] for slope, size, item in parts if not graph.static[item]
        )
        if operation == "divide" and inputs[0] == graph.one:
            return inherited
        finite = graph.apply("where", graph.apply("<", inherited, graph.constant(math.inf)), inherited, graph.zero)
        return graph.add(graph.add(finite, graph.constant(_FAINTEST * (operation == "exp"))), graph.magnitude(node))


def without_noise(graph: Graph, results: Sequence[int], sizes: Sizes) -> list[int]:
    """The same results, where an argument that is within rounding of a threshold counts as on it."""
    found, true = dict[int, int](), graph.truth(True)
    for node in graph.needed(results, graph.static.__getitem__):
        operation, inputs, _ = graph.nodes[node]
        inner = [found.get(item, item) for item in inputs]
        found[node] = graph.apply(operation, *inner) if inner != list(inputs) else node
        if graph.static[node] or operation not in ("floor", *_COMPARISONS):
            continue
        blur = sizes.rounding(inputs[0] if operation == "floor" else graph.add(inputs[0], graph.negate(inputs[1])))
        if operation == "floor":
            found[node] = graph.apply("floor", graph.add(inner[0], blur))
            continue
        tied = graph.apply("<=", graph.magnitude(graph.add(inner[0], graph.negate(inner[1]))), blur)
        joined = ("or", tied) if operation in ("<=", "==") else ("and", graph.apply("xor", tied, true))
        found[node] = graph.apply(*joined, found[node])
    return [found[node] for node in results]
