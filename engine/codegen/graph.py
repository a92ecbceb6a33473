"""A graph of floating-point operations, in which equal operations are one node."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple


class Node(NamedTuple):
    operation: str
    inputs: tuple[int, ...]
    # A constant's value, or the text that loads a value.
    detail: Any = None


class Graph:
    """Nodes are numbered in an order in which they can be computed. A *static* node depends on parameters alone."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.static: list[bool] = []
        self.names: dict[int, str] = {}
        self.powers: dict[int, tuple[int, int]] = {}  # the base and exponent of a product that is a power
        self._numbers: dict[Node, int] = {}
        self.zero, self.one = self.constant(0.0), self.constant(1.0)

    def _number(self, node: Node, static: bool) -> int:
        if node not in self._numbers:
            self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
            self.static.append(static)
        return self._numbers[node]

    def constant(self, value: float) -> int:
        return (
            self.negate(self.constant(-value)) if value < 0 else self._number(Node("constant", (), value + 0.0), True)
        )

    def truth(self, value: bool) -> int:
        return self._number(Node("truth", (), value), True)

    def load(self, text: str, static: bool) -> int:
        return self._number(Node("load", (), text), static)

    def apply(self, operation: str, *inputs: int) -> int:
        return self._number(Node(operation, inputs), all(self.static[node] for node in inputs))

    def is_truth(self, node: int) -> bool:
        return self.nodes[node].operation in ("truth", "and", "or", "xor", "<", "<=", "==", "!=")

    def unsigned(self, node: int) -> tuple[bool, int]:
        """Whether a node is a negation, and of what. Signs are carried outward, so that a·b and −a·b are shared."""
        operation, inputs, _ = self.nodes[node]
        return (True, inputs[0]) if operation == "negate" else (False, node)

    def negate(self, node: int, wanted: bool = True) -> int:
        negative, bare = self.unsigned(node)
        return bare if negative == wanted or bare == self.zero else self.apply("negate", bare)

    def add(self, left: int, right: int) -> int:
        if self.zero in (left, right):
            return right if left == self.zero else left
        (a_negative, a), (b_negative, b) = sorted(map(self.unsigned, (left, right)), key=lambda term: term[1])
        return self.negate(self.apply("add" if a_negative == b_negative else "subtract", a, b), a_negative)

    def multiply(self, left: int, right: int) -> int:
        (a_negative, a), (b_negative, b) = sorted(map(self.unsigned, (left, right)), key=lambda factor: factor[1])
        product = self.zero if a == self.zero else b if a == self.one else self.apply("multiply", a, b)
        return self.negate(product, a_negative != b_negative)

    def reciprocal(self, node: int) -> int:
        negative, bare = self.unsigned(node)
        return self.negate(self.apply("divide", self.one, bare), negative)

    def power(self, base: int, exponent: int) -> int:
        if exponent < 0:
            return self.power(self.reciprocal(base), -exponent)
        if exponent < 2:
            return base if exponent else self.one
        half = self.power(base, exponent // 2)
        product = self.multiply(self.multiply(half, half), self.power(base, exponent % 2))
        self.powers[self.unsigned(product)[1]] = base, exponent
        return product

    def magnitude(self, node: int) -> int:
        operation, inputs, _ = self.nodes[bare := self.unsigned(node)[1]]
        is_square = operation == "multiply" and inputs[0] == inputs[1]
        return bare if is_square or operation in ("abs", "constant", "sqrt", "exp") else self.apply("abs", bare)

    def split_product(self, factors: Iterable[int]) -> tuple[int, int]:
        """A product as its static part, which is computed outside the step, and the rest."""
        static, moving = self.one, self.one
        for negative, factor in sorted(map(self.unsigned, factors), key=lambda item: item[1]):
            static = self.negate(static, negative)
            if self.static[factor]:
                static = self.multiply(static, factor)
            else:
                moving = self.multiply(moving, factor)
        return static, moving

    def sum_of_products(self, terms: Iterable[Iterable[int]]) -> int:
        """Σ Π factors, with the static coefficients of equal moving parts added first."""
        coefficients = {self.one: self.zero}
        for static, moving in map(self.split_product, terms):
            coefficients[moving] = self.add(coefficients.get(moving, self.zero), static)
        # Plain terms come first, so that each product after them fuses with its addition.
        ordered = sorted(coefficients, key=lambda moving: self.unsigned(coefficients[moving])[1] != self.one)
        return reduce(self.add, (self.multiply(coefficients[moving], moving) for moving in ordered), self.zero)

    def needed(self, results: Sequence[int], known: Callable[[int], bool] = lambda _: False) -> list[int]:
        """The nodes that the results are computed from, in order, going no further back than `known` ones."""
        found, stack = set(results), list(results)
        while stack:
            if not known(node := stack.pop()):
                fresh = set(self.nodes[node].inputs) - found
                found |= fresh
                stack += fresh
        return sorted(found)

    def waves(self, results: Sequence[int]) -> list[int]:
        """The sines and cosines that the results need, of angles that move."""
        needed = self.needed(results, self.static.__getitem__)
        return [node for node in needed if self.nodes[node].operation in ("first", "second") and not self.static[node]]
