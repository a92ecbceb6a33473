"""The resets that a solution may use: their ranks and fibres, and the routes through them."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import sympy as sp

from saltus.description.derivatives import Tangent
from saltus.description.expressions import in_mode, time
from saltus.description.model import Model
from saltus.errors import SaltusError, suggest
from saltus.studies.control.boundaries import REDUNDANT, Transition
from saltus.studies.control.formulas import Function, function, named
from saltus.studies.control.hamiltonian import TAG
from saltus.studies.control.problem import Problem
from saltus.studies.control.survey import BEST, Route, Survey, reads_inputs
from saltus.values.kinds import Floats

# In the states' own scales the identity has singular values of 1. Below this, one is the survey's integration error.
ZERO = 1e-5
# This many scales from the start, a run is too violent to say anything about the rank where solutions lie.
WILD = 30
# Each route is a search of its own.
MOST_ROUTES = 128


class Resets:
    """`points` holds places (x, t) on the guard of each usable transition.

    The maximum principle has no jump condition for an event whose guard or reset reads an input. Those are
    `avoided`: like terminal events, and those that `allowed` leaves out, no solution meets them.
    """

    def __init__(self, problem: Problem, survey: Survey, allowed: Sequence[str] | None) -> None:
        self.problem, self.survey, model = problem, survey, problem.model
        self.points: dict[Transition, Floats] = {}
        self.avoided: set[str] = set()
        self._given: dict[Transition, Floats] = {}
        self._ranks: dict[Transition, int] = {}
        self._unseen: dict[str, list[Transition]] = {mode: [] for mode in model.modes}
        seen = {transition.events[0] for transition in survey.before}
        declared = [Transition((i,), e.target) for i, e in enumerate(model.events) if i not in seen and not e.terminal]
        for transition in (*sorted(survey.before), *declared):
            event = transition.first(model)
            if event.guard is None or (allowed is not None and event.name not in allowed):
                continue
            if is_steered(model, transition):
                self.avoided.add(event.name)
            elif transition in survey.before:
                self.points[transition] = np.array(survey.before[transition][:BEST])
            else:
                self._unseen[event.mode].append(transition)
        usable = {t.first(model).name for t in (*self.points, *(t for own in self._unseen.values() for t in own))}
        # Avoiding an event is no answer if it was asked for, or if there is no other.
        self._refused = sorted(self.avoided - usable) if allowed or not usable else []

    def routes(self, count: int) -> list[Route]:
        if count and self._refused:
            raise SaltusError(
                f"The guard or the reset of {self._refused[0]!r} depends on an input, and the jump conditions hold "
                "only for resets that the state decides. Make that input a state and control its rate."
            )
        routes = self.survey.starts
        for _ in range(count):
            routes = [route.then(transition) for route in routes for transition in self.leaving(route.modes[-1])]
            if len(routes) > MOST_ROUTES:
                raise SaltusError(
                    f"There are over {MOST_ROUTES} sequences of {count} resets, and each is a search of its own. "
                    "Ask for fewer resets, or name those to use with events=[...]."
                )
        for transition in sorted({transition for route in routes for transition in route.transitions}):
            self.rank(transition)
        return routes

    def leaving(self, mode: str) -> list[Transition]:
        """The transitions out of a mode. For one that the survey never met, its states are moved onto the guard."""
        problem, survey = self.problem, self.survey
        while self._unseen[mode]:
            transition = self._unseen[mode].pop(0)
            times = np.broadcast_to(survey.times[:, None], (*survey.paths.shape[:2], 1))
            points = np.concatenate([survey.paths, times], axis=-1)[:, len(survey.times) // 2][:: len(times) // BEST]
            points = problem.surface(transition).nearest(points, problem.constants, survey.scale)
            if (valid := fires(problem, transition, points)).any():
                self.points[transition] = points[valid]
        return [transition for transition in self.points if transition.first(problem.model).mode == mode]

    def include(self, transition: Transition, points: Floats) -> None:
        """Take a transition's rank at these points too, whether or not any run meets it."""
        self._given[transition] = points

    def fibres(self, transition: Transition, point: Floats) -> Floats:
        """The directions along the guard that the reset forgets, as orthonormal rows in scaled states."""
        jacobian = self.problem.reset(transition).expand(point, self.problem.constants).jacobian
        derivative, basis = _along(jacobian[:-1], jacobian[-1:], self.survey.scale)
        _, sizes, directions = np.linalg.svd(derivative)
        return directions[(sizes > ZERO).sum() :] @ basis.T

    def rank(self, transition: Transition) -> int:
        """The rank of the reset on its guard, which must be the same all over the part that runs reach."""
        if transition not in self._ranks:
            points = np.concatenate([known[transition] for known in (self._given, self.points) if transition in known])
            tame = (np.abs(points[:, :-1] - self.problem.start) <= WILD * self.survey.scale).all(axis=1)
            points = points[tame] if tame.any() else points
            sizes = self._singular_values(transition, points)
            ranks = (sizes > ZERO).sum(axis=1)
            rank = self._ranks[transition] = int(ranks.max())
            # Points that no run has reached may lie where another piece of the reset applies.
            if transition in self.survey.before and rank and tame.any():
                weakest = points[np.argsort(sizes[:, rank - 1])[:8]]
                singular = weakest[0] if ranks.min() < rank else self._singularity(transition, weakest, rank)
                if singular is not None:
                    model = self.problem.model
                    where = ", ".join(f"{x} = {value:.3g}" for x, value in named(model.states, singular).items())
                    raise SaltusError(
                        f"The rank of the reset of {transition.first(model).name!r} is not constant: it is {rank} on "
                        f"most of the guard, and lower near {where}. The jump conditions need a constant rank. "
                        "Keep the event away from there with when=, or leave it out of events=[...]."
                    )
        return self._ranks[transition]

    def _singular_values(self, transition: Transition, points: Floats) -> Floats:
        problem = self.problem
        reset, surface = (
            b.expand(points, problem.constants) for b in (problem.reset(transition), problem.surface(transition))
        )
        return np.linalg.svdvals(_along(reset.jacobian[:, :-1], surface.jacobian, self.survey.scale)[0]).astype(float)

    def _singularity(self, transition: Transition, points: Floats, rank: int) -> Floats | None:
        """Samples miss a singular point, as v = 0 is for v ← −v³. So follow the least singular value downhill.

        Each step aims to halve it, and a point is dropped unless it about does: the jump to another piece of a
        reset, and a decay towards infinity, are no singularities.
        """
        problem, scale, origins = self.problem, self.survey.scale, points
        nudge = 1e-7  # for a difference quotient that only gives a direction
        offsets = np.vstack([np.zeros(len(scale) + 1), nudge * np.eye(len(scale), len(scale) + 1) * scale[:, None]])
        previous = np.full(len(points), np.nan)
        while len(points):
            around = (points[:, None] + offsets).reshape(-1, len(scale) + 1)
            around = problem.surface(transition).nearest(around, problem.constants, scale)
            sizes = self._singular_values(transition, around)[:, rank - 1].reshape(len(points), -1)
            points, least, slopes = around[:: len(offsets)], sizes[:, 0], (sizes[:, 1:] - sizes[:, :1]) / nudge
            near = (np.abs(points - origins)[:, :-1] <= np.maximum(scale, np.abs(origins[:, :-1]) * 1.01)).all(axis=1)
            kept = ~(np.abs(least / previous - 0.5) > 0.25) & near & fires(problem, transition, points)
            if (found := kept & (least <= ZERO)).any():
                return points[found][0]
            kept &= np.linalg.norm(slopes, axis=1) > 0.1 * least
            points, origins, previous, slopes = points[kept], origins[kept], least[kept], slopes[kept]
            points[:, :-1] -= 0.5 * scale * slopes * (previous / (slopes**2).sum(axis=1))[:, None]
        return None


def fires(problem: Problem, transition: Transition, points: Floats) -> np.ndarray:
    """Whether the event can fire at each point (x, t) of its guard."""
    values = {**problem.constants, **named([*problem.model.states, time], points)}
    return np.asarray(
        (_firing(problem.model, transition.events[0])(values) > 0).all(axis=-1) & np.isfinite(points).all(axis=-1)
    )


def _along(reset: Floats, surface: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """From Jacobians by (x, t): the reset's derivative along a surface, and the surface's basis, in scaled states.

    A guard in time alone has all of the state space for its tangent.
    """
    reset, surface = (np.nan_to_num(item[..., :-1] * scale, posinf=0, neginf=0) for item in (reset, surface))
    _, sizes, directions = np.linalg.svd(surface)
    basis = np.swapaxes(directions[..., (sizes > REDUNDANT * sizes[..., :1]).sum(axis=-1).max() :, :], -1, -2)
    return reset / scale[:, None] @ basis, basis


def check_events(model: Model, events: object) -> tuple[str, ...] | None:
    if events is None:
        return None
    names = tuple(map(str, events)) if isinstance(events, list | tuple | set) else (str(events),)
    known = list(dict.fromkeys(event.name for event in model.events if event.guard is not None and not event.terminal))
    for name in names:
        if name not in known:
            raise SaltusError(f"{name!r} is not a guarded event after which a run goes on. {suggest(name, known)}")
    return names


def is_steered(model: Model, transition: Transition) -> bool:
    first, events = transition.first(model), [model.events[place] for place in transition.events]
    resets = any(reads_inputs(model, list(event.reset.values()), event.mode) for event in events)
    return resets or reads_inputs(model, [first.guard], first.mode)


@lru_cache(maxsize=256)
def _firing(model: Model, place: int) -> Function:
    """An event's `when`, and its guard's rate in its direction: those of the two that no input can change."""
    event, definitions = model.events[place], dict(model.definitions)
    rate = Tangent(definitions, {time: 1, **model.modes[event.mode]}, f"{TAG}rate")(event.guard)
    scope = model.replace(definitions=definitions, events=(), outputs={}, section=None)
    tests = [event.when, event.direction * in_mode(rate, event.mode) if event.direction else sp.S.One]
    tests = [sp.S.One if reads_inputs(scope, [test], event.mode) else test for test in tests]
    return function(model, definitions, tests, event.mode)
