"""Formulas from text. The text is mathematics and never code: its syntax tree is walked, and nothing is run."""

import ast
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import sympy as sp
from sympy.logic.boolalg import Boolean

from saltus.description.expressions import FUNCTIONS, is_condition, nodes, time
from saltus.errors import SaltusError, suggest
from saltus.storage.printing import COMPARISONS, CONSTANTS, KEYWORDS

_LOGIC = (sp.And, sp.Or, sp.Not, sp.Xor, sp.ITE)
_CALLS = {
    **{function.__name__: function for function in (*FUNCTIONS, *_LOGIC, sp.Add, sp.Mul, sp.Pow, sp.sqrt)},
    **{"Eq": sp.Eq, "Ne": sp.Ne, "abs": sp.Abs, "min": sp.Min, "max": sp.Max, "ceil": sp.ceiling, "ln": sp.log},
}
_RELATIONS = dict(zip((ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq), COMPARISONS, strict=True))
_OPERATORS = {ast.Pow: sp.Pow, ast.Mod: sp.Mod, ast.BitAnd: sp.And, ast.BitOr: sp.Or, ast.And: sp.And, ast.Or: sp.Or}
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9_]+)(?:[eE][+-]?[0-9]+)?)"
    r"|(?P<sign>[-+*/%^()<>=!:,&|~])|(?P<name>`[^`]*`|[^-+*/%^()<>=!:,&|~\s`]+|`)"
)
# Four times the bits of the largest double. Exact arithmetic beyond it is of no use to a run, and may never end.
_MOST_BITS = 4096


def parse_formula(
    text: str, symbols: Mapping[str, sp.Basic] | Iterable[sp.Symbol] | None = None, *, evaluate: bool = True
) -> sp.Basic:
    """The formula or condition that `text` spells.

    It may use numbers, `+ - * / %`, powers (`^` or `**`), comparisons, `and`, `or`, `not`, `a if condition else b`,
    `Piecewise((a, condition), ...)`, the functions that a model can, `pi` and `time`. Any other name is a symbol,
    taken from `symbols` if it is there. With `evaluate=False` SymPy rearranges nothing, so that the text from
    `format_formula` gives back the very tree, even one that was built unevaluated.

    >>> parse_formula("gamma * E^2 + lambda")
    E**2*gamma + lambda
    """
    if not isinstance(text, str):
        raise SaltusError(f"A formula must be text, not {text!r:.80}.")
    scope = symbols if isinstance(symbols, Mapping) else {str(symbol): symbol for symbol in symbols or ()}
    try:
        return _Reader(scope, evaluate).read(text)
    except (RecursionError, MemoryError):
        reason = "It is too long or nests too deeply. Split it into definitions."
    except SyntaxError as error:
        reason = f"Its syntax is wrong ({error.msg}). Check its brackets, and write products with *."
    except (TypeError, ValueError, ArithmeticError) as error:
        reason = str(error).strip()
    raise SaltusError(f"Cannot read the formula {text[:200]!r}. {reason}")


class _Reader:
    def __init__(self, scope: Mapping[str, sp.Basic], evaluate: bool) -> None:
        self.scope, self.evaluate = scope, evaluate
        self.names: list[str] = []
        self.shared: dict[str, sp.Basic] = {}
        self.checked: set[sp.Basic] = set()

    def read(self, text: str) -> sp.Basic:
        return self.visit(ast.parse(f"({_TOKEN.sub(self._token, text)})", mode="eval").body)

    def _token(self, match: re.Match[str]) -> str:
        """Names reach Python as numbered stand-ins: it would refuse `lambda`, and respell some Greek letters."""
        word = match.group()
        if match.lastgroup != "name" or word in KEYWORDS:
            return word.replace("^", "**")
        if not (word.isidentifier() or re.fullmatch(r"`[^`]*`|\$[0-9]+", word)):
            raise SaltusError(f"{word!r} is not a name, a number or an operator. Write plain mathematics.")
        self.names.append(word)
        return f" n{len(self.names) - 1} "

    def _word(self, node: ast.Name) -> str:
        return self.names[int(node.id[1:])]

    def visit(self, node: ast.expr) -> sp.Basic:
        match node:
            case ast.Constant(value=bool(value)):
                return sp.true if value else sp.false
            case ast.Constant(value=int(value)):
                return sp.Integer(value)
            case ast.Constant(value=float(value)):
                if not math.isfinite(value):
                    raise SaltusError("A number in it is too large for double precision.")
                return sp.Float(value)
            case ast.Name():
                return self._name(self._word(node))
            case ast.NamedExpr() if not self.evaluate:
                return self.shared.setdefault(self._word(node.target), self.visit(node.value))
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                terms = _chain(node, ast.Add, ast.Sub)
                return self._apply(sp.Add, [self._product(term, negated) for term, negated in terms])
            case ast.BinOp(op=ast.Mult() | ast.Div()) | ast.UnaryOp(op=ast.USub()):
                return self._product(node, negated=False)
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return self._apply(_OPERATORS[type(node.op)], [self.visit(node.left), self.visit(node.right)])
            case ast.UnaryOp(op=ast.UAdd()):
                return self.visit(node.operand)
            case ast.UnaryOp():
                return self._apply(sp.Not, [self.visit(node.operand)])
            case ast.BoolOp():
                return self._apply(_OPERATORS[type(node.op)], [self.visit(value) for value in node.values])
            case ast.Compare():
                sides = [self.visit(side) for side in (node.left, *node.comparators)]
                links = [self._apply(_RELATIONS[type(op)], sides[i : i + 2]) for i, op in enumerate(node.ops)]
                return links[0] if len(links) == 1 else self._apply(sp.And, links)
            case ast.IfExp():
                return self._piecewise([(node.body, node.test), (node.orelse, ast.Constant(True))])
            case ast.Call(func=ast.Name() as function, keywords=[]):
                return self._call(self._word(function), node.args)
        raise SaltusError("It is not one formula. Use numbers, names, + - * / ^, comparisons and functions.")

    def _name(self, word: str) -> sp.Basic:
        if word.startswith("$"):
            if word not in self.shared:
                raise SaltusError(f"{word} is not defined.")
            return self.shared[word]
        # `format_formula` quotes a symbol that is named after a constant; a person does not.
        if word in CONSTANTS and not (self.evaluate and word in self.scope):
            return CONSTANTS[word]
        name = word.strip("`")
        return self.scope[name] if name in self.scope else time if name == time.name else sp.Symbol(name)

    def _product(self, node: ast.expr, negated: bool) -> sp.Basic:
        """A whole chain at once: taken two at a time, SymPy would multiply out the 2*(x + y) of 2*(x + y)*z."""
        (first, _), *rest = _chain(node, ast.Mult, ast.Div)
        while isinstance(first, ast.UnaryOp) and isinstance(first.op, ast.USub):
            first, negated = first.operand, not negated
        factors = [self.visit(first)]
        for item, divides in rest:
            factor = self.visit(item)
            if divides and len(factors) == 1 and factors[0].is_Integer and factor.is_Integer and factor != 0:
                factors = [factors[0] / factor]
            elif divides and factor.is_Pow and factor.exp.is_Rational and not self.evaluate:
                factors.append(self._apply(sp.Pow, [factor.base, -factor.exp]))
            else:
                factors.append(self._apply(sp.Pow, [factor, sp.S.NegativeOne]) if divides else factor)
        if negated:
            factors = [-factors[0], *factors[1:]] if factors[0].is_Number else [sp.S.NegativeOne, *factors]
        if len(factors) > 1 and factors[0] is sp.S.One:
            del factors[0]
        return factors[0] if len(factors) == 1 else self._apply(sp.Mul, factors)

    def _call(self, name: str, items: list[ast.expr]) -> sp.Basic:
        if name == "Piecewise":
            pairs = [item.elts for item in items if isinstance(item, ast.Tuple) and len(item.elts) == 2]
            if not items or len(pairs) != len(items):
                raise SaltusError("Piecewise takes pairs, as in Piecewise((a, x > 0), (b, True)).")
            return self._piecewise(pairs)
        arguments = [self.visit(item) for item in items]
        if name == "Float" and len(arguments) == 3 and all(item.is_Integer for item in arguments):
            mantissa, exponent, bits = map(int, arguments)
            if 0 < bits <= _MOST_BITS and abs(exponent) <= 2 * _MOST_BITS:
                return sp.Float((int(mantissa < 0), abs(mantissa), exponent), precision=bits)
        if name == "exp" and arguments == [sp.S.One]:
            return sp.E
        if name not in _CALLS:
            raise SaltusError(f"There is no function {name!r}. {suggest(name, _CALLS)}")
        if not arguments or (name == "sqrt" and len(arguments) > 1) or (name == "Pow" and len(arguments) != 2):
            raise SaltusError(f"{name} cannot take {len(arguments)} arguments.")
        return self._apply(_CALLS[name], arguments)

    def _piecewise(self, pairs: Iterable[Any]) -> sp.Basic:
        pieces = [(_number(self.visit(value)), _condition(self.visit(test))) for value, test in pairs]
        return sp.Piecewise(*pieces, evaluate=self.evaluate)

    def _apply(self, function: Any, arguments: list[sp.Basic]) -> sp.Basic:
        if function not in (sp.Eq, sp.Ne):
            arguments = [(_condition if function in _LOGIC else _number)(item) for item in arguments]
        if not self.evaluate:
            return function(*arguments, evaluate=False)
        if function in (sp.Pow, sp.exp):
            _check_size(function(*arguments, evaluate=False))
        result = function(*arguments)
        for node in nodes(result):
            if node not in self.checked:
                _check_size(node)
                self.checked.add(node)
        return result


def _chain(node: ast.expr, plain: type, inverse: type) -> list[tuple[ast.expr, bool]]:
    """The operands of a + b - c or a * b / c, each with whether it is inverted."""
    operands = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, (plain, inverse)):
        operands.append((node.right, isinstance(node.op, inverse)))
        node = node.left
    return [(node, False), *reversed(operands)]


def _number(item: sp.Basic) -> sp.Basic:
    if is_condition(item):
        raise SaltusError(f"{item} is a condition, where a number is needed. Write `a if condition else b`.")
    return item


def _condition(item: sp.Basic) -> sp.Basic:
    if not isinstance(item, Boolean):
        raise SaltusError(f"{item} is not a condition. Join comparisons with `and` and `or`, as in x > 0 and y < 1.")
    return item


def _check_size(node: sp.Basic) -> None:
    """Refuse what would set SymPy computing with huge numbers, such as 9^9^9 or exp(10^9 * log(9))."""

    def exact(expression: sp.Basic) -> list[sp.Rational]:
        return [item for item in nodes(expression) if item.is_Rational]

    def bits(numbers: Iterable[sp.Rational]) -> int:
        return max(((max(abs(item.p), item.q) - 1).bit_length() for item in numbers), default=0)

    size = bits([node]) if node.is_Rational else 0
    if node.is_Pow or isinstance(node, sp.exp):
        bases = [node.base] if node.is_Pow else [item for item in nodes(node.exp) if isinstance(item, sp.log)]
        base_bits = bits(number for base in bases if not base.is_Add for number in exact(base))
        size = base_bits * max((abs(item.p) for item in exact(node.exp)), default=0)
    if size > _MOST_BITS:
        raise SaltusError("An exact number in it would be too large. Write the power with a decimal point.")
    if isinstance(node, sp.Expr) and node.is_number and node not in (sp.oo, -sp.oo):
        value = node.evalf()
        if not (value.is_Number and math.isfinite(value)):
            raise SaltusError("A part of it is not a finite real number in double precision.")
