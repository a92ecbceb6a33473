"""The arguments that show whether samples of a formula can miss something.

Sums and products of resolved quantities hide nothing. Only a few primitives make narrow features, and each has a known
scale in its argument. kernel/tasks/resolution.py holds the test for each kind.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from saltus.codegen.graph import Graph

WAVE, EXPONENTIAL, POLE, ROOT, PEAK, SWITCH, STAIRS = "wave", "exponential", "pole", "root", "peak", "switch", "stairs"
# Up to this power, the peak of a resolved quantity is still wide enough for samples to show.
HIGHEST_PLAIN_POWER = 8


class Argument(NamedTuple):
    """`node` is NaN where the primitive is in a branch that is not taken. It belongs to the results in `users`.

    A PEAK is the base of a power, whose `exponent` is a static node.
    """

    kind: str
    node: int
    users: frozenset[int]
    exponent: int


def arguments(graph: Graph, results: Sequence[int], changing: Collection[int], switches: bool) -> list[Argument]:
    """Those of the results' primitives that the `changing` loads move. Kinks and steps count only with `switches`."""
    needed = [node for node in graph.needed(results, graph.static.__getitem__) if not graph.static[node]]
    moving = set(changing)
    for node in needed:
        if not moving.isdisjoint(graph.nodes[node].inputs):
            moving.add(node)
    exponential = _sums_of_exponentials(graph, needed, moving)
    taken, users = _uses(graph, needed, results)
    found: dict[tuple[str, int, int], tuple[int, frozenset[int]]] = {}
    always = graph.truth(True)
    for node in filter(moving.__contains__, needed):
        for kind, argument in _of(graph, node, moving):
            if (kind in (POLE, ROOT) and argument in exponential) or (kind in (SWITCH, STAIRS) and not switches):
                continue
            bare = argument if kind in (ROOT, STAIRS) else graph.unsigned(argument)[1]
            key = (kind, bare, _exponent(graph, node) if kind == PEAK else graph.one)
            condition, known = found.get(key, (taken[node], frozenset()))
            found[key] = _either(graph, condition, taken[node]), known | users[node]
    missing = graph.constant(math.nan)
    return [
        Argument(kind, node if condition == always else graph.apply("where", condition, node, missing), own, exponent)
        for (kind, node, exponent), (condition, own) in found.items()
        if not (
            kind == ROOT and found.get((POLE, node, graph.one), (None,))[0] == always
        )  # the stricter test covers it
    ]


def _of(graph: Graph, node: int, moving: set[int]) -> Iterator[tuple[str, int]]:
    operation, inputs, _ = graph.nodes[node]
    if node in graph.powers and graph.powers[node][1] > HIGHEST_PLAIN_POWER:
        yield PEAK, graph.powers[node][0]
    if not inputs:
        return
    x, square = inputs[0], graph.multiply
    match operation:
        case "sincos":
            yield WAVE, x
        case "exp" | "sinh" | "cosh" | "tanh":
            yield EXPONENTIAL, x
        case "sqrt":
            yield ROOT, x
        case "divide" | "log":
            yield from ((POLE, factor) for factor in _factors(graph, inputs[-1], moving))
        case "asin" | "acos" | "atanh":
            yield POLE if operation == "atanh" else ROOT, graph.add(graph.one, graph.negate(square(x, x)))
        case "acosh":
            yield ROOT, graph.add(x, graph.negate(graph.one))
        case "asinh" | "atan2":
            other = inputs[1] if operation == "atan2" else graph.one
            yield POLE, graph.add(square(x, x), square(other, other))
        case "power" if inputs[1] in moving:
            yield EXPONENTIAL, graph.multiply(inputs[1], graph.apply("log", x))
            yield from [(ROOT, x)] * (x in moving)
        case "power":
            negative, missing = graph.apply("<", inputs[1], graph.zero), graph.constant(math.nan)
            yield POLE, graph.apply("where", negative, x, missing)
            yield ROOT, x
            yield PEAK, x
        case "<" | "<=" | "==" | "!=" | "minimum" | "maximum":
            yield SWITCH, graph.add(x, graph.negate(inputs[1]))
        case "abs":
            yield SWITCH, x
        case "floor":
            yield STAIRS, x


def _exponent(graph: Graph, node: int) -> int:
    return graph.constant(graph.powers[node][1]) if node in graph.powers else graph.nodes[node].inputs[1]


def _factors(graph: Graph, node: int, moving: set[int]) -> Iterator[int]:
    """The moving factors that can make a product vanish."""
    stack = [node]
    while stack:
        operation, inputs, _ = graph.nodes[item := stack.pop()]
        if item in moving and operation in ("multiply", "negate", "sqrt"):
            stack += set(inputs)
        elif item in moving and not (operation == "divide" and inputs[0] == graph.one):
            yield item


def _sums_of_exponentials(graph: Graph, needed: Sequence[int], moving: set[int]) -> set[int]:
    """Nodes such as 1 + exp(u). They vary by large factors, and the test of u already covers them."""
    found: set[int] = set()
    for node in needed:
        operation, inputs, _ = graph.nodes[node]
        if operation in ("exp", "cosh") or (
            operation in ("add", "multiply") and all(item in found or item not in moving for item in inputs)
        ):
            found.add(node)
    return found


def _either(graph: Graph, first: int, second: int) -> int:
    always = graph.truth(True)
    return always if always in (first, second) else first if first == second else graph.apply("or", first, second)


def _uses(
    graph: Graph, needed: Sequence[int], results: Sequence[int]
) -> tuple[dict[int, int], dict[int, frozenset[int]]]:
    """For each node, the condition that a result takes its value, and the places of the results that can."""
    always = graph.truth(True)
    taken = dict.fromkeys(results, always)
    users = {node: frozenset(k for k, result in enumerate(results) if result == node) for node in results}
    for node in reversed(needed):
        operation, inputs, _ = graph.nodes[node]
        conditions = [taken[node]] * len(inputs)
        if operation == "where":
            branches = [inputs[0], graph.apply("xor", inputs[0], always)]
            conditions[1:] = [b if taken[node] == always else graph.apply("and", taken[node], b) for b in branches]
        for item, condition in zip(inputs, conditions, strict=True):
            taken[item] = _either(graph, taken.get(item, condition), condition)
            users[item] = users.get(item, frozenset()) | users[node]
    return taken, users
