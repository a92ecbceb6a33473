"""Tracking a computed run: each of its segments, extended past its events, becomes a reference."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp
from numpy.polynomial import chebyshev

from saltus.codegen.evaluate import evaluator
from saltus.description.events import as_mapping
from saltus.description.expressions import in_mode, symbols_in, time
from saltus.description.model import Model
from saltus.errors import SaltusError
from saltus.studies.homogenization.linear import Linearization, Stop
from saltus.studies.homogenization.theory import homogenize
from saltus.studies.homogenization.violations import COMPLETE, OutsideTheory
from saltus.tracking import Reference, track
from saltus.values.kinds import Floats, Signal

# A reference reaches this share of its segment's length past each event, or as much of it as is well defined.
REACH = 0.25
# Run backward, a stiff flow magnifies the nominal's own error. An extension may do so by this much.
MOST_GROWTH = 100.0
# A series stops where what is left of it is below the first share of the curve's size: ten tolerances. The kinks of a
# Signal allow only slow convergence, which is accepted down to the second.
FIT, WORST_FIT = 1e-11, 1e-5
DEGREE = 256
_HALVINGS = 16


def track_nominal(
    model: Model,
    values: Mapping[Any, Any],
    *,
    until: float,
    gains: Mapping[Any, Mapping[Any, Any]],
    withdraw: bool | Sequence[bool] = False,
    feedback_in_impacts: bool = False,
    **options: Any,
) -> tuple[Model, dict[str, Any]]:
    """The model under `saltus.track`, following the run that `values` describes, and the values that repeat that run.

    `withdraw` is one choice for all macro events, or one for each. The other options are those of `homogenize`.
    """
    linear = homogenize(model, values, until=until, **options).linear
    nominal, events = linear.nominal, linear.events
    if faults := [v for v in linear.violations if v.assumption == COMPLETE or not all(e.guards for e in events)]:
        raise OutsideTheory(faults)
    choices = [withdraw] * len(events) if isinstance(withdraw, bool) else list(withdraw)
    if len(choices) != len(events):
        raise SaltusError(f"withdraw has {len(choices)} entries. Give one for each of the {len(events)} macro events.")
    watched = {str(name) for row in as_mapping(gains, "gains").values() for name in as_mapping(row, "A row of gains")}

    closed, signals = nominal.model, {f"{name}_reference": signal for name, signal in nominal.signals.items()}
    renamed = {closed.symbols[name]: sp.Symbol(f"{name}_reference") for name in nominal.signals}
    numbers = {u.name: 0.0 for u in closed.inputs if u not in renamed} | nominal.constants
    fixed = {closed.symbols[name]: sp.Float(number) for name, number in numbers.items()}
    references: list[Reference] = []
    definitions: dict[sp.Symbol, Any] = {}
    for macro, segment in enumerate(linear.segments):
        times = _nodes(linear, macro)
        states = np.array([state for state, _ in linear.extended([Stop(macro, t) for t in times])])
        curves = {state: states[:, i] for i, state in enumerate(model.states) if state.name in watched}
        laws = {u: in_mode(closed.definitions.get(u, u), segment.mode) for u in model.inputs}
        # A law in time alone extends by itself. Any other is followed along the segment, like a state.
        fed_back = [u for u, law in laws.items() if not symbols_in([law]) <= {time, *fixed, *renamed}]
        given = {**nominal.constants, **dict(zip(nominal.names, states.T, strict=True)), "time": times}
        given |= {name: _sampled(signal, times) for name, signal in nominal.signals.items()}
        curves |= zip(fed_back, evaluator(closed, fed_back, segment.mode)(given) if fed_back else (), strict=True)
        series = _series(curves, times, f"reference{macro}", definitions)
        feedforward = {u: series.pop(u) if u in fed_back else law.xreplace(fixed | renamed) for u, law in laws.items()}
        ending = {"ends": events[macro].guards, "withdraw": choices[macro]} if macro < len(events) else {}
        references.append(Reference(series, feedforward, **ending))  # type: ignore[arg-type]

    first = nominal.start.mode
    plant = model.replace(modes={first: model.modes[first], **model.modes}, inputs=[*renamed.values(), *model.inputs])
    tracked = track(plant, references, gains, feedback_in_impacts=feedback_in_impacts, definitions=definitions)
    start = dict(zip(nominal.names, nominal.start.state.tolist(), strict=True))
    return tracked, {**start, **{str(p): nominal.constants[p.name] for p in model.parameters}, **signals}


def _nodes(linear: Linearization, macro: int) -> Floats:
    """Chebyshev points over a segment and its extensions."""
    first, last = linear.segments[macro].time, [*linear.times, linear.nominal.until][macro]
    reaches = REACH * max(last - first, linear.nominal.pace) * 0.5 ** np.arange(_HALVINGS)
    sizes, limits = linear.nominal.sizes, []
    for end, side in ((first, -1), (last, 1)):
        both = linear.extended([Stop(macro, time) for time in (end, *(end + side * reaches))])
        growth = [np.abs(matrix * sizes / sizes[:, None]).max() for _, matrix in both]
        calm = [reach for reach, one in zip(reaches, growth[1:], strict=True) if one <= MOST_GROWTH * max(growth[0], 1)]
        limits.append(end + side * next(iter(calm), 0.0))
    low, high = limits if macro else (first, limits[1])
    return np.asarray(low + (high - low) * (chebyshev.chebpts2(DEGREE + 1) + 1) / 2)


def _series(curves: Mapping[sp.Symbol, Floats], times: Floats, tag: str, definitions: dict[Any, Any]) -> dict[Any, Any]:
    """Each curve as a Chebyshev series in time, which holds its last value beyond the nodes."""
    place = (2 * time - float(times[0] + times[-1])) / float(times[-1] - times[0])
    terms = [sp.S.One, sp.Symbol(f"{tag}_term1")]
    definitions[terms[1]] = sp.Max(sp.Min(place, 1, evaluate=False), -1, evaluate=False)
    largest, series = max((np.abs(curve).max() for curve in curves.values()), default=0.0), {}
    for symbol, curve in curves.items():
        weights = chebyshev.chebfit(chebyshev.chebpts2(DEGREE + 1), np.broadcast_to(curve, times.shape), DEGREE)
        size = max(np.abs(curve).max(), 1e-3 * largest)  # a curve that is zero but for rounding has no shape
        if not np.abs(weights[-DEGREE // 8 :]).max() <= WORST_FIT * size:
            raise SaltusError(
                f"{symbol} is too rough between t = {times[0]:.6g} and {times[-1]:.6g} to be a computed reference. "
                "Shorten the run, or give the reference to saltus.track as a formula."
            )
        weights = chebyshev.chebtrim(weights, FIT * size / 10)
        while len(terms) < len(weights):
            terms.append(sp.Symbol(f"{tag}_term{len(terms)}"))
            definitions[terms[-1]] = 2 * terms[1] * terms[-2] - terms[-3]
        series[symbol] = sp.Symbol(f"{tag}_{symbol}")
        definitions[series[symbol]] = sp.Add(*[w * term for w, term in zip(weights.tolist(), terms, strict=False)])
    return series


def _sampled(signal: Signal, times: Floats) -> Floats:
    return np.asarray(np.interp(times, signal.times, signal.values, left=0, right=0))
