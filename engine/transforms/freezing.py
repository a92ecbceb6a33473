"""One mode's formulas with each kink and step frozen on the piece that its switch's cell names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import Any

import sympy as sp
from sympy.logic.boolalg import BooleanFunction

from saltus.description.expressions import symbols_in
from saltus.transforms.cells import Formulas, Switch

STEPS = (sp.sign, sp.Heaviside, sp.floor, sp.ceiling, sp.Rel)
SWITCHED = (*STEPS, sp.Abs, sp.Min, sp.Max, sp.Mod, sp.atan2)
_WITH_EDGES = (sp.log, sp.asin, sp.acos, sp.acosh, sp.atanh)


@dataclass
class Register:
    """What all modes share. `moving` are the symbols, definitions included, that move in any mode, and `steady` the
    definitions whose own kinks and steps are left as they are.
    """

    formulas: Formulas
    moving: set[sp.Symbol]
    steady: set[str]
    apart: bool  # whether each threshold that is not a number has a switch of its own, as its derivative may differ
    switches: dict[tuple[Any, ...], Switch] = field(default_factory=dict)

    def key(self, argument: sp.Expr, threshold: sp.Expr | None) -> tuple[Any, ...]:
        """Stairs have no `threshold`."""
        return argument, threshold is None, threshold if self.apart and threshold and not threshold.is_number else None

    def switch(self, argument: sp.Expr, threshold: sp.Expr | None) -> Switch:
        if (key := self.key(argument, threshold)) not in self.switches:
            self.switches[key] = Switch(len(self.switches), argument, threshold is None, self.formulas)
        return self.switches[key]


class Frozen:
    """Freezes what a mode's steps follow. `arguments` are then its switches' frozen arguments, the inner ones first.

    `jumps` has the switches across which each formula jumps, and `mixed` the pairs whose jumps do not simply add.
    """

    def __init__(self, register: Register, mode: str, moving: set[sp.Symbol], followed: Sequence[sp.Basic]) -> None:
        self.register, self.formulas, self.mode = register, register.formulas, mode
        self.arguments: dict[Switch, sp.Expr] = {}
        self.jumps: dict[sp.Basic, frozenset[Switch]] = {}
        self.mixed: set[frozenset[Switch]] = set()
        self._frozen: dict[sp.Basic, sp.Basic] = {}
        self._children: dict[sp.Basic, Sequence[sp.Basic]] = {}  # each formula comes after its own
        self._own: dict[sp.Basic, list[Switch]] = {}
        self._flowing, self._partial = set[sp.Basic](moving), set[sp.Basic]()
        self._locating, self._known = True, set[tuple[Switch, Any]]()
        self.followed = self(followed)
        self.taken = self._conditions_taken(followed)
        # Conditions and resets see the same pieces as the flow, but ask for no switches of their own.
        self._locating, self._known = False, {pair for pair in self._known if pair[0] not in self.taken}

    def __call__(self, formulas: Iterable[sp.Basic]) -> list[sp.Basic]:
        formulas = list(formulas)
        for symbol, value in self.formulas.used(formulas, self.mode).items():
            if symbol not in self._frozen:
                frozen = self._freeze(value, symbol.name in self.register.steady)
                self._note(symbol, [value], symbol if frozen == value else self.formulas.let(frozen))
        return [self._freeze(formula) for formula in formulas]

    def _note(self, node: sp.Basic, children: Sequence[sp.Basic], frozen: sp.Basic) -> None:
        self._frozen[node], self._children[node] = frozen, children
        self.jumps[node] = frozenset(self.jumps.get(node, ())).union(*(self.jumps[child] for child in children))
        if not isinstance(node, STEPS) and not self._flowing.isdisjoint(children):
            self._flowing.add(node)
        if _has_edge(node) or (node.is_Pow and node.exp.is_negative) or not self._partial.isdisjoint(children):
            self._partial.add(node)
        if not node.is_Add and not isinstance(node, sp.Piecewise):
            parts = [self.jumps[child] for child in children]
            is_linear = node.is_Mul or node.is_Symbol or isinstance(node, sp.Tuple)
            for first, second in combinations(parts, 2) if is_linear else [(self.jumps[node],) * 2]:
                self.mixed |= set(map(frozenset, product(first, second)))
        elif not node.is_Add:
            deciding = frozenset().union(*(self.jumps[condition] for _, condition in node.args))
            self.mixed |= set(map(frozenset, product(deciding, self.jumps[node])))

    def _freeze(self, node: sp.Basic, steady: bool = False) -> sp.Basic:
        if node not in self._frozen and (plain := _plainer(node)) is not None:
            self._note(node, [plain], self._freeze(plain, steady))
        if node not in self._frozen:
            args = [self._freeze(arg, steady) for arg in node.args]
            frozen = self._switched(node, args) if isinstance(node, SWITCHED) and not steady else None
            if frozen is None:
                frozen = node if args == list(node.args) else self._rebuilt(node, args)
            self._note(node, node.args, frozen)
        return self._frozen[node]

    def _rebuilt(self, node: sp.Basic, args: list[sp.Basic]) -> sp.Basic:
        formulas = self.formulas
        if node.is_Add or node.is_Mul:
            return node.func(*args)
        if isinstance(node, sp.Tuple | BooleanFunction):  # a Tuple is a piece and its condition
            return node.func(*map(formulas.let, args))
        frozen = node.func(*(args if node.is_Piecewise else map(formulas.let, args)), evaluate=False)
        # Past its switch a frozen piece may have no value, as the root of a frozen Max(x, 0) has none.
        ends = _has_edge(node)
        if node.is_Piecewise:
            ends = any(value in self._partial for value, _ in node.args)
            ends &= any(self._frozen[condition] != condition for _, condition in node.args)
        return formulas.if_finite(frozen, node) if ends else frozen

    def _switched(self, node: sp.Basic, args: list[sp.Basic]) -> sp.Basic | None:
        """The frozen form of a kink or a step, or None where its argument stands still."""
        choose, live = self.formulas.choose, node.args
        if isinstance(node, sp.floor | sp.ceiling | sp.Mod):
            argument = live[0] / live[1] if isinstance(node, sp.Mod) else live[0]
            if not (switch := self._track(node, argument, None, True)):
                return None
            whole = switch.high if isinstance(node, sp.ceiling) else switch.low
            return args[0] - args[1] * whole if isinstance(node, sp.Mod) else whole
        if isinstance(node, sp.Min | sp.Max):
            return self._extreme(node)
        if isinstance(node, sp.atan2) and live[1].is_positive:
            return None
        difference = live[0] - live[1] if node.is_Relational else live[0]
        if not (sides := self._sides(node, difference, not isinstance(node, sp.Abs))):
            return None
        below, above = sides
        if node.is_Relational:
            cases = {">": above, "<": below, ">=": ~below, "<=": ~above, "==": ~above & ~below, "!=": above | below}
            return cases[node.rel_op]
        if isinstance(node, sp.Abs):
            return choose(below, -args[0], args[0])
        if isinstance(node, sp.atan2):  # which goes on smoothly across its cut
            y, x, let = *args, self.formulas.let
            behind = sp.atan2(let(-y), let(-x), evaluate=False) + choose(below, -sp.pi, sp.pi)
            return choose(self.formulas.above(0, x), behind, sp.atan2(let(y), let(x), evaluate=False))
        low, middle = (-1, 0) if isinstance(node, sp.sign) else (0, args[1])
        return choose(above, 1, choose(below, low, middle))

    def _extreme(self, node: sp.Basic) -> sp.Basic | None:
        """Min or Max, a pair at a time, from the arguments that stand still."""
        ordered = sorted(node.args, key=self._flowing.__contains__)
        if len(ordered) > 2:
            ordered = [node.func(*ordered[:-1], evaluate=False), ordered[-1]]
        first, second = map(self._freeze, ordered)
        if not (sides := self._sides(node, ordered[1] - ordered[0], False)):
            return None
        return self.formulas.choose(sides[isinstance(node, sp.Max)], second, first)

    def _sides(self, node: sp.Basic, difference: sp.Expr, jumps: bool) -> tuple[sp.Basic, sp.Basic] | None:
        """The frozen conditions that a formula is below zero, and above it."""
        terms = sp.Add.make_args(difference)
        fixed = sp.Add(*[term for term in terms if self.register.moving.isdisjoint(symbols_in([term]))])
        argument = difference - fixed
        turned = argument.could_extract_minus_sign()
        argument, threshold = (-argument, fixed) if turned else (argument, -fixed)
        if not (switch := self._track(node, argument, threshold, jumps)):
            return None
        if node.is_Relational and self._locating:
            op = {"<": ">", ">": "<"}.get(node.rel_op, node.rel_op) if turned else node.rel_op
            switch.comparisons.add((threshold, op))
        sides = switch.is_below(threshold), switch.is_above(threshold)
        return sides[::-1] if turned else sides

    def _track(self, node: sp.Basic, argument: sp.Expr, threshold: sp.Expr | None, jumps: bool) -> Switch | None:
        frozen, key = self._freeze(argument), self.register.key(argument, threshold)
        if not self._locating:
            switch = self.register.switches.get(key)
            return switch if (switch, threshold) in self._known else None
        if argument not in self._flowing:
            return None
        switch = self.register.switch(argument, threshold)
        self.arguments.setdefault(switch, self.formulas.let(frozen))
        if threshold is not None and threshold not in switch.thresholds:
            switch.thresholds.append(threshold)
        self._known.add((switch, threshold))
        self._own.setdefault(node, []).append(switch)
        if jumps:
            switch.jumps, self.jumps[node] = True, frozenset([switch])
        return switch

    def _conditions_taken(self, followed: Sequence[sp.Basic]) -> dict[Switch, sp.Basic]:
        """When a switch matters, if not always. Elsewhere its argument may have no value, or endless stairs."""
        delicate = [switch for switch in self.arguments if switch.stairs or switch.argument in self._partial]
        if not delicate:
            return {}
        let, paths = self.formulas.let, {node: {sp.true} for node in followed}
        of_switch: dict[Switch, set[sp.Basic]] = {}
        for node in reversed(self._children):
            here = let(sp.Or(*paths.get(node, [sp.true])))
            for switch in self._own.get(node, ()):
                of_switch.setdefault(switch, set()).add(here)
            for child, condition in self._branches(node) if node in paths else ():
                paths.setdefault(child, set()).add(let(here & condition))
        conditions = {switch: let(sp.Or(*of_switch[switch])) for switch in delicate}
        return {switch: condition for switch, condition in conditions.items() if condition != sp.true}

    def _branches(self, node: sp.Basic) -> Iterable[tuple[sp.Basic, sp.Basic]]:
        """Each part of a formula, and when its value counts."""
        let, children = self.formulas.let, self._children[node]
        if node.is_Piecewise:
            open_so_far = sp.true
            for value, condition in node.args:
                yield condition, open_so_far
                yield value, let(open_so_far & let(self._frozen[condition]))
                open_so_far = let(open_so_far & ~let(self._frozen[condition]))
        elif isinstance(node, sp.And | sp.Or):
            safe = node.func(*[let(self._frozen[part]) for part in children if part not in self._partial])
            undecided = safe if isinstance(node, sp.And) else ~safe
            yield from ((part, undecided if part in self._partial else sp.true) for part in children)
        else:
            yield from ((child, sp.true) for child in children)


def is_switched(node: sp.Basic) -> bool:
    return isinstance(node, SWITCHED) or _as_size(node) is not None


def _plainer(node: sp.Basic) -> sp.Basic | None:
    """Another way to write a kink or a step, where this one would hide it."""
    if node.is_Mul:
        sizes = {factor: size for factor in node.args if (size := _as_size(factor)) is not None}
        return sp.Mul(*[sizes.get(factor, factor) for factor in node.args]) if sizes else _as_sign(node)
    return _as_size(node) if node.is_Pow else _without_size(node)


def _as_size(node: sp.Basic) -> sp.Expr | None:
    """√(u²) as |u|."""
    if node.is_Pow and node.base.is_Pow and node.base.exp == 2 and abs(node.exp) == sp.S.Half:
        return sp.Abs(node.base.base, evaluate=False) ** (2 * node.exp)
    return None


def _without_size(node: sp.Basic) -> sp.Basic | None:
    """|u| > 0 as u ≠ 0, and the like. The size itself only touches zero, and would cross no threshold."""
    if not node.is_Relational or 0 not in node.args:
        return None
    size, sign = (node.lhs, node.rel_op) if node.rhs == 0 else (node.rhs, node.reversed.rel_op)
    kind = {">": sp.Ne, "!=": sp.Ne, "<=": sp.Eq, "==": sp.Eq}.get(sign)
    return kind(size.args[0], 0, evaluate=False) if kind and isinstance(size, sp.Abs) else None


def _as_sign(node: sp.Mul) -> sp.Expr | None:
    """u / |u| and |u| / u as sign(u), which has a value where the motion sticks."""
    powers = node.as_powers_dict()
    for size in [base for base, power in powers.items() if isinstance(base, sp.Abs) and power in (1, -1)]:
        for base, power in powers.items():
            if power == -powers[size] and (ratio := multiple_of(base, size.args[0])) is not None:
                rest = [factor**exponent for factor, exponent in powers.items() if factor not in (size, base)]
                return sp.Mul(*rest, ratio**power, sp.sign(size.args[0]))
    return None


def multiple_of(first: sp.Expr, second: sp.Expr) -> sp.Expr | None:
    """The number by which one sum is a multiple of another, if it is."""
    tops, bottoms = first.as_coefficients_dict(), second.as_coefficients_dict()
    ratios = {tops[term] / bottoms[term] for term in tops} if tops.keys() == bottoms.keys() else set()
    return ratios.pop() if len(ratios) == 1 else None


def _has_edge(node: sp.Basic) -> bool:
    """Whether a function has no real value beyond some point."""
    return isinstance(node, _WITH_EDGES) or (node.is_Pow and not node.exp.is_Integer and not node.base.is_number)
