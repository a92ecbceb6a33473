"""The call that solves an optimal control problem."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from tqdm import tqdm

from saltus.description.model import Model
from saltus.ensemble.assignment import by_name
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.storage.files import PathLike, check_destination, save
from saltus.studies.control.jump import costate_jump
from saltus.studies.control.problem import Problem
from saltus.studies.control.resets import Resets, check_events
from saltus.studies.control.search import STARTS, TOLERANCE, Findings, search
from saltus.studies.control.seeds import MOST_UNKNOWNS, find_scales, mesh
from saltus.studies.control.solution import to_dataset
from saltus.studies.control.survey import Survey
from saltus.values.kinds import as_count

OUTPUT_TIMES = 501


def optimal_control(
    model: Model,
    values: Mapping[Any, Any],
    *,
    running_cost: Any,
    until: float,
    target: Any = None,
    resets: int | Iterable[int] = (0, 1, 2, 3),
    terminal_cost: Any = 0,
    bounds: Mapping[Any, Any] | None = None,
    events: Any = None,
    jump: Mapping[Any, Any] | None = None,
    samples: int = STARTS,
    seed: int = 0,
    tolerance: float = TOLERANCE,
    start_time: float = 0.0,
    start_mode: str | None = None,
    times: Any = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> xr.Dataset:
    """Minimise ∫ running_cost dt + terminal_cost over the inputs that `values` leaves out, for each number of resets.

    The arcs solve the hybrid maximum principle, whose co-state jump has a manifold of solutions where a reset loses
    dimension ("Optimal Control of Hybrid Systems with Submersive Resets", Theorems 1 and 2). No guess is needed.

    | Option | Meaning |
    |---|---|
    | `running_cost` | a formula or {mode: formula}, quadratic and strictly convex in the inputs |
    | `target` | {state: value}, or a list of equations that hold at `until` |
    | `resets` | the numbers of resets to try |
    | `bounds` | {input: (low, high)}, with None for no bound |
    | `events` | the names of the events to reset at, by default all that the state alone decides |
    | `jump` | states and `costate_<state>` just before a reset: adds `costate_jump` there, as `jump_...` |
    | `samples`, `seed` | the number of random starts for each sequence of events, and their seed |
    | `times` | when to store the arcs, by default at 501 even times |

    A number of resets with no solution has the `cost` NaN, and a `status` that says why.
    """
    settings = Settings.of(
        **{"until": until, "samples": samples, "seed": seed, "tolerance": tolerance, "times": times},
        **{"start_time": start_time, "start_mode": start_mode},
    )
    counts = _counts(resets)
    if out is not None:
        check_destination(out, overwrite)
    problem = Problem(
        model, values, settings, running_cost=running_cost, bounds=bounds, target=target, terminal_cost=terminal_cost
    )
    allowed = check_events(model, events)
    jumped = None
    if jump is not None:
        shared = {"running_cost": running_cost, "bounds": bounds, "until": until, "start_time": start_time}
        jumped = costate_jump(model, problem.values | by_name(jump), start_mode=start_mode, seed=seed, **shared)
    with np.errstate(all="ignore"):  # wild starts overflow, and are counted as failed
        usable = Resets(problem, Survey(problem, np.random.default_rng(settings.seed)), allowed)
        # Whatever is refused is refused here, before any search.
        plans = []
        for count in counts:
            for route in usable.routes(count):
                scales = find_scales(usable, route)
                plans.append((count, route, scales, mesh(scales, problem.span, count + 1)))
        found = {count: Findings([], [], Counter()) for count in counts}
        for count, route, scales, segments in tqdm(
            plans, unit=" sequences", leave=False, disable=None if progress else True
        ):
            # Draws of its own make one count's result the same whichever others are asked for.
            random = np.random.default_rng([settings.seed, count, found[count].tally["sequences"]])
            found[count].tally["sequences"] += 1
            search(usable, route, scales, segments, found[count], random)
    if (shown := settings.times) is None:
        shown = np.linspace(problem.start_time, problem.until, OUTPUT_TIMES)
    result = to_dataset(model, usable, found, shown, {"events": allowed})
    if jumped is not None:
        result = result.assign({f"jump_{name}": variable for name, variable in jumped.data_vars.items()})
    if out is not None:
        save(result, out, overwrite)
    return result


def _counts(resets: Any) -> list[int]:
    given = resets if isinstance(resets, Iterable) and not isinstance(resets, str) else [resets]
    counts = set()
    for item in given:
        counts.add(count := as_count(item, "A number of resets", least=0))
        if 10 * count > MOST_UNKNOWNS:  # even one state takes two nodes of five unknowns in each arc
            raise SaltusError(f"{count} resets take more than the limit of {MOST_UNKNOWNS} unknowns. Ask for fewer.")
    if not counts:
        raise SaltusError("resets is empty. List the numbers of resets to try, such as [0, 1, 2].")
    return sorted(counts)
