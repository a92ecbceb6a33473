"""Guards and outputs during a slide, with each sliding argument exactly on its threshold.

The integrator drifts off that surface, and its drift must not fire an event or choose the side of a jump.
"""

import sympy as sp

from saltus.description.expressions import nodes, symbols_in
from saltus.transforms.cells import Switch
from saltus.transforms.freezing import Frozen, multiple_of

# SymPy is asked to cancel a quotient only up to this size.
MOST_OPERATIONS = 40


def on_surfaces(frozen: Frozen, switches: list[Switch], formula: sp.Basic) -> sp.Basic:
    """Each part of a formula that is a multiple of an argument's distance from a threshold takes that from its cell."""
    formulas = frozen.formulas
    swaps = {switch.high: formulas.choose(switch.is_sliding(), switch.low, switch.high) for switch in switches}
    parts = nodes(sp.Tuple(formula, *formulas.used([formula], frozen.mode).values(), sympify=False))
    for part in parts:
        for switch in switches:
            own = part.lhs - part.rhs if part.is_Relational else part
            if isinstance(own, sp.Expr) and part not in swaps and (held := _held(frozen, switch, own)) is not None:
                chosen = formulas.choose(switch.is_sliding(), held, own)
                swaps[part] = part.func(chosen, 0, evaluate=False) if part.is_Relational else chosen
    return formulas.swapped([formula], swaps, frozen.mode)[0]


def _held(frozen: Frozen, switch: Switch, part: sp.Expr) -> sp.Expr | None:
    forms = [switch.argument, frozen.arguments[switch]]
    named = frozen.formulas.used(forms, frozen.mode)
    for form in forms:  # which grows, as a name leads to its formula
        forms += [named[form]] if form in named else []
    if part in forms:
        return switch.low
    for form in forms if part.is_Add else ():
        moving = {s for s in symbols_in([form]) if frozen.formulas.reads([s], frozen.mode) & frozen.register.moving}
        for threshold in switch.thresholds if moving <= symbols_in([part]) else ():
            ratio = multiple_of(part, form - threshold)
            if ratio is None and sp.count_ops(part) + sp.count_ops(form) <= MOST_OPERATIONS:
                ratio = sp.cancel(part / (form - threshold))
            if ratio is not None and moving.isdisjoint(symbols_in([ratio])):
                return frozen.formulas.let(ratio) * frozen.formulas.let(switch.low - threshold)
    return None
