"""An ensemble about an optimal arc, with each member's cost and its miss of the target."""

import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp
import xarray as xr

from saltus.campaign.run import run_ensemble
from saltus.description.model import Model
from saltus.description.names import STATUSES
from saltus.ensemble.assignment import by_name
from saltus.ensemble.columns import Columns
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.storage.files import PathLike
from saltus.studies.control.formulas import Function, function
from saltus.studies.control.nominal import RUNNING_COST, following
from saltus.studies.control.solution import read_arcs
from saltus.studies.derived import checked_options
from saltus.values.kinds import PerEvent


def optimal_ensemble(
    solution: xr.Dataset | PathLike,
    values: Mapping[Any, Any],
    *,
    resets: int | None = None,
    gains: Mapping[Any, Mapping[Any, Any]] | None = None,
    by_clock: bool = False,
    **options: Any,
) -> xr.Dataset:
    """Simulate `optimal_nominal` with `values` in place of its own: perturbed starts, parameters and disturbances.

    The result is that of `simulate`, with each member's whole `cost`, the target's equations as `target_miss` along
    `equation`, and their Euclidean norm `miss`. All three are NaN for a member that ended early.
    """
    for name in options.keys() & {"until", "start_time"}:
        raise SaltusError(f"{name} is that of the optimal arc. Leave it out, or simulate optimal_nominal yourself.")
    arcs, values = read_arcs(solution, resets), by_name(values)
    (model, own), problem = following(arcs, gains, by_clock), arcs.problem
    how, deciding = checked_options(model, options)
    formulas = (*problem.equations, problem.terminal_cost)
    for symbol in problem.model.dependencies(formulas):
        if isinstance(values.get(symbol.name), PerEvent):
            raise SaltusError(f"The target depends on {symbol}, which is drawn at events. Keep it in a state.")
    replaced = {name for key in values for name in (key if isinstance(key, tuple) else [key])}
    values |= {name: value for name, value in own.items() if name not in replaced}
    settings = Settings.of(until=problem.until, start_time=problem.start_time, **deciding)
    return run_ensemble(_Judged(model, values, settings, formulas, by_equation=how.summary is None), how)


class _Judged(Ensemble):
    """`formulas` are the target's equations, and then the terminal cost."""

    def __init__(
        self, model: Model, values: Any, settings: Settings, formulas: tuple[sp.Expr, ...], by_equation: bool
    ) -> None:
        super().__init__(model, values, settings)
        self.formulas, self.by_equation = formulas, by_equation and len(formulas) > 1

    def run(self, start: int, stop: int, interrupt: threading.Event | None = None) -> Columns:
        columns = super().run(start, stop, interrupt)
        finals = self.members.between(start, stop)[0] | {n: columns[n] for n in (*self.assignment.starts, "time")}
        ends, finished = (
            np.full((stop - start, len(self.formulas)), np.nan),
            columns["status"] == STATUSES.index("finished"),
        )
        for code in np.unique(columns["mode"][finished]):
            found = _at_end(self.model, self.formulas, list(self.model.modes)[code])(finals)
            np.copyto(ends, found, where=(finished & (columns["mode"] == code))[:, None])
        columns["cost"] = columns[RUNNING_COST.name] + ends[:, -1]
        columns["miss"] = np.linalg.norm(ends[:, :-1], axis=-1) + 0 * ends[:, -1]
        return columns | {"target_miss": ends[:, :-1]} if self.by_equation else columns

    def dimensions(self, name: str) -> tuple[str, ...] | None:
        return ("equation",) if name == "target_miss" else None


@lru_cache(maxsize=64)
def _at_end(model: Model, formulas: tuple[sp.Expr, ...], mode: str) -> Function:
    return function(model, dict(model.definitions), formulas, mode)
