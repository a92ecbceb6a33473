"""Signals, noises and per-event draws, as the formulas and tables that the kernel follows."""

from typing import Any

import numpy as np
import sympy as sp

from saltus.description.expressions import time
from saltus.description.model import Model
from saltus.errors import SaltusError, suggest
from saltus.kernel import job as at
from saltus.kernel.chunk import SOURCE_ROWS, Source
from saltus.values.kinds import Axis, Floats, Noise, Normal, PerEvent, Signal
from saltus.values.sampling import key

# The autocorrelation of a cubic B-spline with independent coefficients, which is the B-spline of degree 7, falls
# to 1/e at this many knot intervals.
SPLINE_CORRELATION = 1.184696
# The kernel's normal scores stay within ±8.6. Tables stop at the last quantiles that floats can tell from 0 and 1.
_LARGEST_SCORE, _TABULATED = 9.0, 8.0
_MOST_OUTCOMES = 1_000_000


def is_source(value: Any) -> bool:
    return isinstance(value, Signal | Noise | PerEvent) or (isinstance(value, Axis) and value.holds_signals)


def source_of(model: Model, name: str, value: Any, seed: int) -> Source:
    if isinstance(value, PerEvent):
        if value.event not in model.event_names:
            raise SaltusError(
                f"{name} follows the unknown event {value.event!r}. {suggest(value.event, model.event_names)}"
            )
        table = _by_normal_score(value.distribution, name)
        return Source(at.PER_EVENT, name, key(seed, name), [table], model.event_names.index(value.event))
    if isinstance(value, Noise):
        spacing = value.correlation_time / SPLINE_CORRELATION
        return Source(at.NOISE, f"{name} 0", key(seed, name), std=value.std, spacing=spacing)
    signals = value.values if isinstance(value, Axis) else [value]
    return Source(at.SIGNAL, f"{name} 0", tables=[(signal.times, signal.values) for signal in signals])


def held_polynomial(name: str, source: Source) -> tuple[list[str], sp.Expr]:
    """The parameter rows of a signal or a noise, and its formula in them."""
    rows = [f"{name} {k}" for k in range(SOURCE_ROWS[source.kind])]
    knot, *coefficients = map(sp.Symbol, rows)
    formula = sp.S.Zero
    for coefficient in reversed(coefficients):
        formula = formula * (time - knot) + coefficient
    return rows, formula


def _by_normal_score(distribution: Any, name: str) -> tuple[Floats, Floats]:
    """A piecewise linear map from a standard normal to the distribution."""
    ends = np.array([-_LARGEST_SCORE, _LARGEST_SCORE])
    if isinstance(distribution, Normal):
        return ends, distribution.mean + distribution.std * ends
    from scipy.special import ndtr, ndtri

    if hasattr(distribution, "pmf"):
        low, high = distribution.ppf(ndtr([-_TABULATED, _TABULATED]))
        if not high - low <= _MOST_OUTCOMES:
            raise SaltusError(f"{name} can take more than {_MOST_OUTCOMES:,} values. Give a continuous distribution.")
        listed = getattr(getattr(distribution, "dist", None), "xk", None)
        if listed is None:
            outcomes = low + np.arange(round(high - low) + 1)
            below = distribution.cdf(outcomes[:-1] + 1e-6)  # past the rounding of a shifted outcome
        else:
            outcomes, below = listed + (distribution.support()[0] - listed[0]), np.cumsum(distribution.dist.pk[:-1])
        jumps = np.clip(ndtri(np.minimum(below, 1)), *ends)
        return np.concatenate([ends[:1], np.repeat(jumps, 2), ends[1:]]), np.repeat(outcomes, 2).astype(float)
    scores = np.linspace(-_TABULATED, _TABULATED, 2**13 + 1)  # close enough to move no quantile by 1e-6
    values = np.asarray(distribution.ppf(ndtr(scores)), dtype=float)
    scores, values = scores[np.isfinite(values)], values[np.isfinite(values)]
    return np.concatenate([ends[:1], scores, ends[1:]]), np.pad(values, 1, mode="edge")
