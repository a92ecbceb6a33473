"""The co-state's jump at one reset: Algorithm 1 of "Optimal Control of Hybrid Systems with Submersive Resets"."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from saltus.description.model import Model
from saltus.ensemble.assignment import by_name
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError
from saltus.studies.control.boundaries import Transition
from saltus.studies.control.problem import Problem
from saltus.studies.control.resets import Resets, check_events, fires, is_steered
from saltus.studies.control.search import STARTS, TOLERANCE, extremals
from saltus.studies.control.seeds import draw_nodes, find_scales, mesh
from saltus.studies.control.segments import NU, Integrator
from saltus.studies.control.single_arc import GLIMPSE, SingleArc, charts
from saltus.studies.control.solution import described
from saltus.studies.control.survey import Route, Survey
from saltus.values.kinds import Floats, as_number

# A point typed to six digits is on a guard, and its co-state consistent, within this share of its size.
TYPED = 1e-5


def costate_jump(
    model: Model,
    values: Mapping[Any, Any],
    *,
    running_cost: Any,
    until: float,
    event: str | None = None,
    bounds: Mapping[Any, Any] | None = None,
    samples: int = STARTS,
    seed: int = 0,
    tolerance: float = TOLERANCE,
    start_time: float = 0.0,
    start_mode: str | None = None,
) -> xr.Dataset:
    """The state and co-state just after a reset, from the states and each `costate_<state>` in `values` just before.

    The reset is that of the guard which the state lies on, at `start_time` in `start_mode`, or of `event`. Of the
    co-states that keep H and pull back to the given one, it returns those whose arc meets the next reset by `until`
    with a consistent co-state, along `solution`. A reset with no fibres needs no look ahead.
    """
    settings = Settings.of(
        until=until, samples=samples, seed=seed, tolerance=tolerance, start_time=start_time, start_mode=start_mode
    )
    values = by_name(values)
    wanted = [f"costate_{state}" for state in getattr(model, "states", ())]
    given = {name: as_number(values.pop(name), f"The value of {name}") for name in wanted if name in values}
    problem = Problem(model, values, settings, running_cost=running_cost, bounds=bounds)
    if missing := [name for name in wanted if name not in given]:
        raise SaltusError(f"No value is given for {', '.join(missing)}. Add each to the values.")
    random = np.random.default_rng(settings.seed)
    with np.errstate(all="ignore"):  # wild starts overflow
        transition, point, resets = _cross(problem, check_events(model, event), random)
        rank = resets.rank(transition)
        costate, fibres = _consistent(resets, transition, point, np.array(list(given.values())))
        mode, before = transition.first(problem.model).mode, np.array([*point[:-1], *costate, point[-1], 0, 0])
        before[NU] = Integrator(problem, settings.tolerance, problem.span).at(problem.hamiltonian[mode].rates, before)[
            -2
        ]
        found = sorted(_solutions(resets, (transition, before), len(fibres), random), key=lambda item: item[0])
        if not found:
            raise SaltusError(
                f"No co-state was found that solves the jump conditions at {transition.first(model).name!r}"
                + (f" and is consistent at a next reset by {until}. Try a later until." if len(fibres) else ".")
            )
        pictured = charts(*found[0][2:]) if len(fibres) and len(point) <= 4 else {}

    times, residuals, arcs, nodes = zip(*found, strict=True)
    firsts = np.array([item[0] for item in nodes])
    columns = {symbol.name: firsts[:, i] for i, symbol in enumerate(problem.hamiltonian.phase)}
    columns |= {"guard_multiplier": firsts[:, NU], "residual": np.array(residuals)}
    variables = {name: ("solution", column, described(model, f"after_{name}")) for name, column in columns.items()}
    names = [model.event_names.index(arc.goes.first(model).name) if arc.goes else -1 for arc in arcs]
    variables["next_event_name"] = ("solution", np.array(names), described(model, "", model.event_names))
    variables["next_event_time"] = ("solution", np.array(times), described(model, "event_time"))
    shape = {"rank": ((), rank), "fibres": (("fibre", "state"), fibres)}
    shape |= {f"{name}_set": ((f"{name}_row", f"{name}_column", "state"), chart) for name, chart in pictured.items()}
    attrs = {"model": model.name, "event": transition.first(model).name, "mode_after": transition.target}
    return xr.Dataset({**variables, **shape}, {"state": list(map(str, model.states))}, attrs)


def _cross(problem: Problem, named: Any, random: np.random.Generator) -> tuple[Transition, Floats, Resets]:
    """The transition at the problem's start, and that point put exactly on its guard. The start moves to just after."""
    model, constants = problem.model, problem.constants
    mode, start = problem.start_mode, np.append(problem.start, problem.start_time)
    size = np.full(len(problem.start), np.abs(problem.start).max() or 1.0)
    for place, event in enumerate(model.events):
        bare = Transition((place,), event.target)
        if event.mode != mode or event.guard is None or event.terminal or event.name not in (named or [event.name]):
            continue
        if not is_steered(model, bare):
            point = problem.surface(bare).nearest(start[None], constants, size)
            *after, guard, _ = problem.reset(bare).values(point, constants)[0]
            on_it = np.abs(point - start).max() <= TYPED * size[0] and abs(guard) <= TYPED
            if on_it and fires(problem, bare, point).all():
                break
    else:
        raise SaltusError(
            f"In mode {mode!r} the given state is not about to cross a guard that the state alone decides. "
            "Give the state just before the reset, on its guard and moving in the event's direction."
        )
    problem.start, problem.start_mode = np.array(after), event.target
    survey = Survey(problem, random)
    del survey.starts[1:]
    following = [place for place in survey.openings.get(survey.starts[0], ()) if model.events[place].guard is None]
    transition, resets = Transition((place, *following), survey.starts[0].mode), Resets(problem, survey, None)
    resets.include(transition, point)
    return transition, point[0], resets


def _consistent(resets: Resets, transition: Transition, point: Floats, costate: Floats) -> tuple[Floats, Floats]:
    """The co-state, freed of its rounding along the fibres, and unit vectors that span the fibres."""
    scale, fibres = resets.survey.scale, resets.fibres(transition, point)
    along = fibres @ (costate * scale)
    units = fibres * scale / np.linalg.norm(fibres * scale, axis=1, keepdims=True)
    if np.linalg.norm(along) > TYPED * np.linalg.norm(costate * scale):
        worst = units[np.abs(along).argmax()]
        raise SaltusError(
            f"No jump exists, as the co-state is not consistent. The reset forgets the direction "
            f"{(worst.round(6) + 0).tolist()}, along which the co-state must be 0 and is {worst @ costate:.6g}."
        )
    return costate - along @ fibres / scale, units


def _solutions(
    resets: Resets, came: tuple[Transition, Floats], freedom: int, random: np.random.Generator
) -> Iterator[tuple[float, float, SingleArc, Floats]]:
    """The time of the next reset, the residual, the equations and the nodes of each solution."""
    problem = resets.problem
    after = problem.reset(came[0]).values(
        np.append(came[1][: len(problem.start)], problem.start_time), problem.constants
    )
    route = Route(came[0].target, tuple(after[:-2]))
    scales = find_scales(resets, route)
    segments = mesh(scales, problem.span / 2, 1)
    # A next reset that forgets less than this one leaves a continuum of co-states.
    options: list[Transition | None] = [None]
    if freedom:
        options = [t for t in resets.leaving(route.mode) if len(resets.fibres(t, resets.points[t][0])) >= freedom]
    if not options:
        raise SaltusError(
            f"This reset forgets {freedom} directions, and no reset that can follow forgets as many, so the next one "
            "does not decide the jump. Use optimal_control, where the target does."
        )

    def draw(goes: Transition | None, shape: tuple[int, int]) -> Floats:
        nodes = draw_nodes(resets, route.then(goes) if goes else route, segments * (1 + bool(goes)), random, shape)
        nodes = nodes[:, :, : segments[0] + 1]
        if not goes:
            nodes[:] = nodes[:, :, :1] * [*np.ones(nodes.shape[-1] - 2), GLIMPSE, 0]
        nodes[:, :, -1] = 0
        return nodes

    for goes in options:
        equations = partial(SingleArc, came, goes, problem, route)
        if result := extremals(problem, equations, partial(draw, goes), scales, segments, Counter(), random):
            arc, nodes, residuals = result
            assert isinstance(arc, SingleArc)
            points = arc.last_points(nodes)
            good = arc.clear(nodes) & (fires(problem, goes, points) if goes else True)
            for i in np.flatnonzero(good):
                yield points[i, -1] if goes else np.nan, residuals[i], arc, nodes[i]
