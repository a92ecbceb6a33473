"""Tracking a computed run: each of its segments, extended past its events, becomes a reference."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp
from numpy.polynomial import Chebyshev

from saltus.codegen.evaluate import evaluator
from saltus.description.arguments import as_mapping
from saltus.description.expressions import in_mode, symbols_in, time
from saltus.description.model import Model
from saltus.errors import SaltusError
from saltus.studies.homogenization.linear import Linearization, Stop
from saltus.studies.homogenization.theory import homogenize
from saltus.studies.homogenization.violations import COMPLETE, OutsideTheory
from saltus.studies.series import TooRough, Writer, fit
from saltus.tracking import Reference, track
from saltus.values.kinds import Floats

# A reference reaches this share of its segment's length past each event, or as much of it as is well defined.
REACH = 0.25
# Run backward, a stiff flow magnifies the nominal's own error. An extension may do so by this much.
MOST_GROWTH = 100.0
# A smooth segment is fitted to rounding at this degree. The kinks of a Signal allow only slow convergence, which is
# accepted down to this share of the curve's size.
DEGREE, WORST_FIT = 256, 1e-5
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
    writer = Writer(definitions, "reference", beyond=0)
    for macro, segment in enumerate(linear.segments):
        laws = {u: in_mode(closed.definitions.get(u, u), segment.mode) for u in model.inputs}
        # A law in time alone extends by itself. Any other is followed along the segment, like a state.
        fed_back = [u for u, law in laws.items() if not symbols_in([law]) <= {time, *fixed, *renamed}]
        curves = [*(state for state in model.states if state.name in watched), *fed_back]
        series = {symbol: sp.Symbol(f"reference{macro}_{symbol}") for symbol in curves}
        for symbol, pieces in zip(curves, _fitted(linear, macro, curves), strict=True):
            definitions[series[symbol]] = writer.formula(pieces)
        feedforward = {u: series.pop(u) if u in fed_back else law.xreplace(fixed | renamed) for u, law in laws.items()}
        ending = {"ends": events[macro].guards, "withdraw": choices[macro]} if macro < len(events) else {}
        references.append(Reference(series, feedforward, **ending))  # type: ignore[arg-type]

    first = nominal.start.mode
    plant = model.replace(modes={first: model.modes[first], **model.modes}, inputs=[*renamed.values(), *model.inputs])
    tracked = track(plant, references, gains, feedback_in_impacts=feedback_in_impacts, definitions=definitions)
    start = dict(zip(nominal.names, nominal.start.state.tolist(), strict=True))
    return tracked, {**start, **{str(p): nominal.constants[p.name] for p in model.parameters}, **signals}


def _span(linear: Linearization, macro: int) -> tuple[float, float]:
    """Of a segment with its extensions."""
    first, last = linear.segments[macro].time, [*linear.times, linear.nominal.until][macro]
    reaches = REACH * max(last - first, linear.nominal.pace) * 0.5 ** np.arange(_HALVINGS)
    sizes, limits = linear.nominal.sizes, []
    for end, side in ((first, -1), (last, 1)):
        both = linear.extended([Stop(macro, time) for time in (end, *(end + side * reaches))])
        growth = [np.abs(matrix * sizes / sizes[:, None]).max() for _, matrix in both]
        calm = [reach for reach, one in zip(reaches, growth[1:], strict=True) if one <= MOST_GROWTH * max(growth[0], 1)]
        limits.append(end + side * next(iter(calm), 0.0))
    return limits[0] if macro else first, limits[1]


def _fitted(linear: Linearization, macro: int, curves: Sequence[sp.Symbol]) -> list[list[Chebyshev]]:
    """Some states and input laws along an extended segment."""
    nominal, span = linear.nominal, _span(linear, macro)
    evaluate = evaluator(nominal.model, curves, linear.segments[macro].mode)

    def sample(times: Floats) -> Floats:
        states = np.array([state for state, _ in linear.extended([Stop(macro, t) for t in times])])
        given = {**nominal.constants, **dict(zip(nominal.names, states.T, strict=True)), "time": times}
        given |= {name: np.interp(times, one.times, one.values, 0, 0) for name, one in nominal.signals.items()}
        return np.stack([np.broadcast_to(curve, times.shape) for curve in evaluate(given)], axis=-1)

    try:
        return fit(sample, span, DEGREE, WORST_FIT, most_pieces=1) if curves else []
    except TooRough as rough:
        raise SaltusError(
            f"{curves[rough.curve]} is too rough between t = {span[0]:.6g} and {span[1]:.6g} to be a computed "
            "reference. Shorten the run, or give the reference to saltus.track as a formula."
        ) from None
