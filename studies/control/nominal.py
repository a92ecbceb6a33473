"""An optimal arc as the nominal of an ensemble: a model that applies its control, open loop or with tracking."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp
import xarray as xr
from numpy.polynomial import Chebyshev, Polynomial, chebyshev

from saltus.description.events import as_mapping
from saltus.description.expressions import in_mode, map_modes, time
from saltus.description.model import Model
from saltus.description.names import STATUSES
from saltus.ensemble.assignment import by_name
from saltus.ensemble.simulate import simulate
from saltus.errors import SaltusError
from saltus.storage.files import PathLike, check_destination, load, save
from saltus.studies.control.formulas import function
from saltus.studies.control.hamiltonian import TAG
from saltus.studies.control.solution import Arcs, read_arcs, sampled_names
from saltus.tracking import Reference, track
from saltus.values.kinds import PerEvent

RUNNING_COST = sp.Symbol("running_cost")
# Higher degrees lose more than they gain when they are written as powers.
DEGREE = 12
# A piece's error, times its share of the arc, against the curve's size. So halving ends at a kink too.
FIT = 1e-10

Pieces = list[tuple[float, Polynomial]]


def optimal_nominal(
    solution: xr.Dataset | PathLike,
    *,
    resets: int | None = None,
    gains: Mapping[Any, Mapping[Any, Any]] | None = None,
    by_clock: bool = False,
) -> tuple[Model, dict[str, float]]:
    """A model that follows a result of `optimal_control`, and the values with which it runs the optimal arc itself.

    It applies u = ū(t) + K (x̄(t) − x) within the bounds, where `gains` is K as {input: {state: gain}}; without them
    it is open loop. Each input becomes a disturbance on top, and the state `running_cost` integrates the cost.
    ū and x̄ change to the next arc's at the member's own reset, or with `by_clock` at the time of the nominal's.
    `resets` picks a solution, by default the cheapest.
    """
    return _nominal(
        read_arcs(solution if isinstance(solution, xr.Dataset) else load(solution), resets), gains, by_clock
    )


def optimal_ensemble(
    solution: xr.Dataset | PathLike,
    values: Mapping[Any, Any],
    *,
    resets: int | None = None,
    gains: Mapping[Any, Mapping[Any, Any]] | None = None,
    by_clock: bool = False,
    out: PathLike | None = None,
    overwrite: bool = False,
    **options: Any,
) -> xr.Dataset:
    """Simulate `optimal_nominal` with `values` in place of its own: perturbed starts, parameters and disturbances.

    The result is that of `simulate`, with each member's whole `cost`, the target's equations as `target_miss` along
    `equation`, and their Euclidean norm `miss`. All three are NaN for a member that ended early.
    """
    if out is not None:
        check_destination(out, overwrite)
    for name in options.keys() & {"until", "start_time"}:
        raise SaltusError(f"{name} is that of the optimal arc. Leave it out, or simulate optimal_nominal yourself.")
    arcs = read_arcs(solution if isinstance(solution, xr.Dataset) else load(solution), resets)
    (model, own), problem, values = _nominal(arcs, gains, by_clock), arcs.problem, by_name(values)
    replaced = {name for key in values for name in (key if isinstance(key, tuple) else [key])}
    own = {name: value for name, value in own.items() if name not in replaced}

    formulas = [*problem.equations, problem.terminal_cost]
    names = {symbol.name for symbol in problem.model.dependencies(formulas)} - {*map(str, problem.model.definitions)}
    given = {name: value for name, value in (own | values).items() if name in names}
    if drawn := [name for name, value in given.items() if isinstance(value, PerEvent)]:
        raise SaltusError(f"The target depends on {drawn[0]}, which is drawn at events. Keep it in a state.")

    result = simulate(model, values | own, until=problem.until, start_time=problem.start_time, **options)
    finals = given | {
        name: result.get(f"{name}_value", result[name]).broadcast_like(result.status).values
        for name in names
        if name in result
    }
    ends = np.full((*result.status.shape, len(formulas)), np.nan)
    for code, mode in enumerate(model.modes):
        if (here := ((result["mode"] == code) & (result.status == STATUSES.index("finished"))).values).any():
            ends[here] = np.broadcast_to(function(model, dict(model.definitions), formulas, mode)(finals), ends.shape)[
                here
            ]
    dimensions = result.status.dims
    result["cost"] = result[RUNNING_COST.name] + ends[..., -1]
    result["miss"] = (dimensions, np.linalg.norm(ends[..., :-1], axis=-1) + 0 * ends[..., -1])
    if problem.equations:
        result["target_miss"] = ((*dimensions, "equation"), ends[..., :-1])
    if out is not None:
        save(result, out, overwrite)
    return result


def _nominal(arcs: Arcs, gains: Any, by_clock: bool) -> tuple[Model, dict[str, float]]:
    problem, plant = arcs.problem, arcs.problem.model
    for name in {"cost", "miss", "target_miss", "equation"} & {*map(str, (*plant.states, *plant.parameters))}:
        raise SaltusError(f"The name {name!r} is also that of a variable in the ensemble. Rename it.")
    gains = as_mapping(gains, "gains")
    watched = {str(state) for row in gains.values() for state in as_mapping(row, "The gains of an input")}
    symbols = [*plant.inputs, *(state for state in plant.states if state.name in watched)]
    fits = [_fit(arcs, arc, symbols) for arc in range(len(arcs.events) + 1)]
    if by_clock:
        fits = [[[piece for fit in fits for piece in fit[i]] for i in range(len(symbols))]]
    definitions: dict[sp.Symbol, sp.Expr] = {}
    references = []
    for arc, (fit, ends) in enumerate(zip(fits, [*arcs.events[: len(fits) - 1], ()], strict=True)):
        curves = {symbol: sp.Symbol(f"{TAG}arc{arc}_{symbol}") for symbol in symbols}
        definitions |= {curves[symbol]: _formula(pieces) for symbol, pieces in zip(symbols, fit, strict=True)}
        feedforward = {u: curves.pop(u) for u in plant.inputs}
        references.append(Reference(curves, feedforward, ends=ends))
    modes = {
        mode: {**plant.modes[mode], RUNNING_COST: in_mode(problem.running_cost, mode)}
        for mode in (str(arcs.modes[0]), *plant.modes)
    }
    model = track(
        plant.replace(states=[*plant.states, RUNNING_COST], modes=modes, section=None),
        references,
        gains,
        definitions=definitions,
    )
    laws = dict(model.definitions)
    for u, (low, high) in problem.bounds.items():

        def limited(law: sp.Expr, u: sp.Symbol = u, low: float = low, high: float = high) -> sp.Expr:
            law = law - u if low == -np.inf else sp.Max(law - u, low, evaluate=False)
            return u + (law if high == np.inf else sp.Min(law, high, evaluate=False))

        laws[model.symbols[f"applied_{u}"]] = map_modes(limited, laws[model.symbols[f"applied_{u}"]])
    values = dict(zip(map(str, plant.states), arcs.nodes[0].tolist(), strict=False)) | {RUNNING_COST.name: 0.0}
    values |= {symbol.name: problem.constants[symbol.name] for symbol in plant.parameters}
    return model.replace(definitions=laws) if problem.bounds else model, values


def _fit(arcs: Arcs, arc: int, symbols: Sequence[sp.Symbol]) -> list[Pieces]:
    """Each curve of one arc as Chebyshev interpolants, each with the time at which it starts."""
    columns = [sampled_names(arcs.problem).index(symbol.name) for symbol in symbols]
    first, last = arcs.limits[arc : arc + 2]
    points, size = chebyshev.chebpts2(DEGREE + 1), 0.0
    fits: list[Pieces] = [[] for _ in symbols]
    pending = [(first, last, list(range(len(symbols))))]
    while pending:
        start, end, rough = pending.pop()
        samples = arcs.at(start + (end - start) * (points + 1) / 2, arc)[:, columns]
        size = np.maximum(size, np.abs(samples).max(axis=0))
        # A curve that is zero but for rounding has no shape to follow.
        allowed = FIT * np.maximum(size, 1e-4 * size.max()) * (last - first) / (end - start)
        weights = chebyshev.chebfit(points, samples, DEGREE)
        smooth = [i for i in rough if not np.abs(weights[-2:, i]).max() > allowed[i]]
        for i in smooth:
            series = Chebyshev(weights[:, i], (start, end)).trim(FIT * size[i] / 100)
            fits[i].append((start, series.convert((start, end), Polynomial)))
        if rough := [i for i in rough if i not in smooth]:
            pending += [((start + end) / 2, end, rough), (start, (start + end) / 2, rough)]
    return fits


def _formula(pieces: Pieces) -> sp.Expr:
    """The pieces, continued beyond both ends by parabolas, which keep two derivatives and do not run away."""

    def parabola(piece: Polynomial, at: float) -> Polynomial:
        return Polynomial([piece(at), piece.deriv()(at), piece.deriv(2)(at) / 2], (at, at + 1), (0, 1))

    def horner(piece: Polynomial) -> sp.Expr:
        offset, slope = map(float, piece.mapparms())
        formula = sp.S.Zero
        for weight in piece.coef[::-1].tolist():
            formula = formula * (offset + slope * time) + weight
        return formula

    (first, head), tail = pieces[0], pieces[-1][1]
    last = tail.domain[1]
    every = [parabola(head, first), *(piece for _, piece in pieces), parabola(tail, last)]
    limits = [*(sp.Lt(time, float(start)) for start, _ in pieces), sp.Le(time, float(last)), sp.true]
    return sp.Piecewise(*zip(map(horner, every), limits, strict=True), evaluate=False)
