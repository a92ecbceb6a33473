"""Formulas as text that a person can read, and from which `parse_formula` rebuilds the same tree."""

from collections import Counter

import sympy as sp

from saltus.description.expressions import nodes

COMPARISONS = (sp.Lt, sp.Le, sp.Gt, sp.Ge, sp.Eq, sp.Ne)
CONSTANTS = {str(item): item for item in (sp.pi, sp.oo, sp.EulerGamma, sp.GoldenRatio, sp.Catalan)}
KEYWORDS = ("and", "or", "not", "if", "else", "True", "False")

# How tightly a piece of text binds.
_LOGIC, _COMPARISON, _SUM, _PRODUCT, _POWER, _ATOM = range(6)
# Python's parser nests a chain of operators, and gives up on long ones; a call's arguments lie side by side.
_LONGEST_CHAIN = 100
# A repeated part longer than this is written once and named, or else the text could double with each level.
_LONGEST_REPEAT = 400


def format_formula(expression: sp.Basic | float) -> str:
    """The text of a formula or condition, with its terms in SymPy's inner order and every digit of its floats.

    >>> x, y = sp.symbols("x y")
    >>> format_formula(0.1 * x**2 / y)
    '0.1*x^2/y'
    """
    return _Writer(tree := sp.sympify(expression, strict=True)).text(tree)


class _Writer:
    def __init__(self, tree: sp.Basic) -> None:
        self.uses = Counter(argument for node in nodes(tree) for argument in node.args)
        self.shared: dict[sp.Basic, str] = {}

    def text(self, node: sp.Basic, least: int = _LOGIC) -> str:
        if node in self.shared:
            return self.shared[node]
        text, binding = self._spell(node)
        if len(text) > _LONGEST_REPEAT and self.uses[node] > 1 and not node.is_Atom:
            self.shared[node] = f"${len(self.shared) + 1}"
            return f"({self.shared[node]} := {text})"
        return text if binding >= least else f"({text})"

    def _spell(self, node: sp.Basic) -> tuple[str, int]:
        if node.is_Atom or not node.args:
            return _atom(node)
        if node.is_Add and len(node.args) <= _LONGEST_CHAIN and not any(term.is_Add for term in node.args):
            first, *rest = [self.text(term, _PRODUCT) for term in node.args]
            return first + "".join(f" - {term[1:]}" if term[0] == "-" else f" + {term}" for term in rest), _SUM
        if _is_plain_product(node) or _is_divisor(node):
            return self._product(node.args if node.is_Mul else (node,)), _PRODUCT
        if node.is_Pow:
            return self._power(*node.args)
        if isinstance(node, COMPARISONS):
            return f"{self.text(node.lhs, _SUM)} {node.rel_op} {self.text(node.rhs, _SUM)}", _COMPARISON
        if isinstance(node, sp.And | sp.Or):
            return f" {type(node).__name__.lower()} ".join(self.text(item, _COMPARISON) for item in node.args), _LOGIC
        if isinstance(node, sp.Piecewise):
            items = [f"({self.text(value)}, {self.text(test)})" for value, test in node.args]
        else:
            items = [self.text(item) for item in node.args]
        return f"{type(node).__name__}({', '.join(items)})", _ATOM

    def _product(self, factors: tuple[sp.Basic, ...]) -> str:
        leading = factors[0].is_Number
        text = _atom(factors[0])[0] if leading else "1"
        for factor in factors[leading:]:
            if not _is_divisor(factor):
                text += "*" + self.text(factor, _POWER)
            elif factor.exp == -1:
                text += "/" + self.text(factor.base, _POWER)
            else:
                text += "/" + self._power(factor.base, -factor.exp)[0]
        return text.replace("1*", "", 1) if text.startswith(("1*", "-1*")) else text

    def _power(self, base: sp.Basic, exponent: sp.Basic) -> tuple[str, int]:
        if exponent is sp.S.Half:
            return f"sqrt({self.text(base)})", _ATOM
        return f"{self.text(base, _ATOM)}^{self.text(exponent, _ATOM)}", _POWER


def _is_divisor(node: sp.Basic) -> bool:
    return bool(
        node.is_Pow and node.exp.is_Rational and node.exp.p < 0 and not (node.base.is_Number or node.base.is_Pow)
    )


def _is_plain_product(node: sp.Basic) -> bool:
    """Others were built unevaluated or are very long, and are written as Mul(...)."""
    if not node.is_Mul or len(node.args) > _LONGEST_CHAIN or node.args[0] is sp.S.One:
        return False
    return not node.args[0].is_Mul and not any(factor.is_Number or factor.is_Mul for factor in node.args[1:])


def _atom(node: sp.Basic) -> tuple[str, int]:
    if node.is_Symbol:
        plain = node.name.isidentifier() and node.name not in CONSTANTS and node.name not in KEYWORDS
        return node.name if plain else f"`{node.name}`", _ATOM
    if node is sp.E:
        return "exp(1)", _ATOM
    if node.is_Float and sp.Float(float(node)) != node:  # not a double: mantissa, binary exponent and precision
        negative, mantissa, exponent, _ = node._mpf_
        return f"Float({-mantissa if negative else mantissa}, {exponent}, {node._prec})", _ATOM
    text = repr(float(node)) if node.is_Float else str(node)
    return text, _PRODUCT if text[0] == "-" or "/" in text else _ATOM
