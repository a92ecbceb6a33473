"""An optimal arc as the nominal of an ensemble: a model that applies its control, open loop or with tracking."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp
import xarray as xr
from numpy.polynomial import Chebyshev

from saltus.description.arguments import as_mapping
from saltus.description.expressions import in_mode, map_modes
from saltus.description.model import Model
from saltus.errors import SaltusError
from saltus.storage.files import PathLike
from saltus.studies.control.hamiltonian import TAG
from saltus.studies.control.solution import Arcs, read_arcs, sampled_names
from saltus.studies.series import LOW_DEGREE, Writer, fit
from saltus.tracking import Reference, track

RUNNING_COST = sp.Symbol("running_cost")
# Of a curve's size: ten times the tolerance to which arcs are solved by default.
FIT = 1e-10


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
    return following(read_arcs(solution, resets), gains, by_clock)


def following(arcs: Arcs, gains: Any, by_clock: bool) -> tuple[Model, dict[str, float]]:
    problem, plant = arcs.problem, arcs.problem.model
    for name in {"cost", "miss", "target_miss", "equation"} & {*map(str, (*plant.states, *plant.parameters))}:
        raise SaltusError(f"The name {name!r} is also that of a variable in the ensemble. Rename it.")
    gains = as_mapping(gains, "gains")
    watched = {str(state) for row in gains.values() for state in as_mapping(row, "The gains of an input")}
    symbols = [*plant.inputs, *(state for state in plant.states if state.name in watched)]
    fits = [_fitted(arcs, arc, symbols) for arc in range(len(arcs.events) + 1)]
    if by_clock:
        fits = [[[piece for own in fits for piece in own[i]] for i in range(len(symbols))]]
    definitions: dict[sp.Symbol, sp.Expr] = {}
    # Parabolas beyond an arc's ends keep two derivatives.
    writer, references = Writer(definitions, TAG, beyond=2), []
    for arc, (own, ends) in enumerate(zip(fits, [*arcs.events[: len(fits) - 1], ()], strict=True)):
        curves = {symbol: sp.Symbol(f"{TAG}arc{arc}_{symbol}") for symbol in symbols}
        definitions |= {curves[symbol]: writer.formula(pieces) for symbol, pieces in zip(symbols, own, strict=True)}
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


def _fitted(arcs: Arcs, arc: int, symbols: Sequence[sp.Symbol]) -> list[list[Chebyshev]]:
    """Many short pieces, since a bounded control has kinks."""
    columns = [sampled_names(arcs.problem).index(symbol.name) for symbol in symbols]
    return fit(lambda times: arcs.at(times, arc)[:, columns], arcs.limits[arc : arc + 2].tolist(), LOW_DEGREE, FIT)
