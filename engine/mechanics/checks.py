"""Mistakes in a mechanism that its formulas do not show, found by trying them at one state."""

from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from saltus.description.expressions import time
from saltus.errors import SaltusError
from saltus.mechanics.lagrange import with_rates

if TYPE_CHECKING:
    from saltus.mechanics.mechanism import Mechanism


def check_inertia(mechanism: "Mechanism") -> None:
    """Refuse a singular mass matrix, and a relabelling that is no symmetry, as one with a wrong sign is not.

    Where a formula has no real value at the trial state, or a parameter no default, nothing can be said.
    """
    rates = mechanism.coordinates
    for i, q in enumerate(rates):
        if mechanism.M[i, i].is_number and not mechanism.M[i, i] > 0:
            raise SaltusError(f"The coordinate {q} has the inertia {mechanism.M[i, i]}. Give it a positive one.")
    moving = [time, *rates, *rates.values()]
    trial = {symbol: sp.Float(value) for symbol, value in mechanism.parameters.items() if value is not None}
    # Values with no simple relation between them, at which nothing vanishes by chance.
    trial |= {symbol: sp.Float(0.2 + (k * 0.5**0.5) ** 2.5 % 0.6) for k, symbol in enumerate(moving, 1)}

    mass = np.array([[_value(entry, trial) for entry in row] for row in mechanism.M.tolist()])
    if np.isfinite(mass).all():
        scale = np.sqrt(abs(mass.diagonal()))
        if not scale.all() or np.linalg.matrix_rank(mass / np.outer(scale, scale)) < len(mass):
            raise SaltusError(
                "The mass matrix is singular at the default parameters: some motion has no inertia. "
                "Give every body a mass and an inertia, or use fewer coordinates."
            )
    for strike in mechanism.strikes:
        renamed = trial | {state: value.xreplace(trial) for state, value in with_rates(strike.relabel, rates).items()}
        before, after = _value(mechanism.kinetic, trial), _value(mechanism.kinetic, renamed)
        if abs(after - before) > 1e-9 * abs(before):  # far above rounding, far below any mistake
            kept = sp.Tuple(*(strike.relabel.get(q, q) for q in rates)).free_symbols
            for q in (q for q in rates if q not in kept):
                raise SaltusError(
                    f"The relabelling of strike {strike.name!r} loses the coordinate {q}. It may only rename parts, so "
                    "both legs need the same joints. Write a walker whose knee locks as a Model, mode by mode."
                )
            raise SaltusError(
                f"The relabelling of strike {strike.name!r} changes the kinetic energy, from {before:.6g} to "
                f"{after:.6g} at a trial state. It must describe the same motion from the other foot: check its signs."
            )


def _value(formula: sp.Expr, trial: dict[sp.Symbol, sp.Expr]) -> float:
    number = formula.xreplace(trial)
    return float(number) if number.is_number and number.is_real else np.nan
