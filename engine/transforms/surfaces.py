"""Guards and outputs during a slide, with each sliding argument exactly on its threshold.

The integrator drifts off that surface, and its drift must not fire an event or choose the side of a jump.
"""

import sympy as sp

from saltus.description.expressions import nodes, symbols_in
from saltus.transforms.cells import Formulas, Switch
from saltus.transforms.freezing import Frozen, multiple_of

Forms = dict[sp.Basic, set[sp.Symbol]]
# SymPy is asked to cancel a quotient only up to this size.
MOST_OPERATIONS = 40


def on_surfaces(frozen: Frozen, switches: list[Switch], formula: sp.Basic) -> sp.Basic:
    """Each part of a formula that is a multiple of an argument's distance from a threshold takes that from its cell."""
    formulas = frozen.formulas
    swaps = {switch.high: formulas.choose(switch.is_sliding(), switch.low, switch.high) for switch in switches}
    parts = list(nodes(sp.Tuple(formula, *formulas.used([formula], frozen.mode).values(), sympify=False)))
    for switch in switches:
        forms = _forms(frozen, switch)
        for part in parts if forms else ():
            own = part.lhs - part.rhs if part.is_Relational else part
            if part not in swaps and (held := _held(formulas, switch, forms, own)) is not None:
                chosen = formulas.choose(switch.is_sliding(), held, own)
                swaps[part] = part.func(chosen, 0, evaluate=False) if part.is_Relational else chosen
    return formulas.swapped([formula], swaps, frozen.mode)[0]


def _forms(frozen: Frozen, switch: Switch) -> Forms:
    """The ways in which an argument is written, each with its moving symbols. A state has none, as it cannot drift."""
    formulas, forms = frozen.formulas, [switch.argument, frozen.arguments[switch]]
    named = formulas.used(forms, frozen.mode)
    if switch.argument.is_Symbol and switch.argument not in named:
        return {}
    for form in forms:  # which grows, as a name leads to its formula
        forms += [named[form]] if form in named else []
    return {
        form: {
            symbol for symbol in symbols_in([form]) if formulas.reads([symbol], frozen.mode) & frozen.register.moving
        }
        for form in forms
    }


def _held(formulas: Formulas, switch: Switch, forms: Forms, part: sp.Basic) -> sp.Expr | None:
    if part in forms:
        return switch.low
    for form, moving in forms.items() if part.is_Add else ():
        for threshold in switch.thresholds if moving <= symbols_in([part]) else ():
            ratio = multiple_of(part, form - threshold)
            if ratio is None and sp.count_ops(part) + sp.count_ops(form) <= MOST_OPERATIONS:
                ratio = sp.cancel(part / (form - threshold))
            if ratio is not None and moving.isdisjoint(symbols_in([ratio])):
                return formulas.let(ratio) * formulas.let(switch.low - threshold)
    return None
