"""Where the search starts: scales for the unknowns, a mesh, and random nodes, all from the survey."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from saltus.errors import SaltusError
from saltus.studies.control.problem import Problem
from saltus.studies.control.resets import Resets
from saltus.studies.control.segments import H, T
from saltus.studies.control.shooting import Scales, Shooting
from saltus.studies.control.survey import BEST, Route, Survey
from saltus.values.kinds import Floats

# Over one segment, the flow may grow by e to this power, and turn by this angle: under π, so that no segment holds a
# conjugate point of its own.
GROWTH, TURN = 3.0, 2.0
# The test for a minimum is dense, and takes a few seconds with this many unknowns.
MOST_UNKNOWNS = 3000
# A scale may be this many times a solution's largest value. A run that goes as many scales has run away.
OVERSIZED = 100


def find_scales(resets: Resets, route: Route) -> Scales:
    """The scales of one route, from the survey's best states, at which the cost must be convex."""
    problem, survey = resets.problem, resets.survey
    scale, samples = survey.scale, {}
    for transition in set(route.transitions):  # a reset may lie further off than the target
        distances = np.abs(resets.points[transition][: BEST // 4, :-1] - problem.start)
        scale = np.maximum(scale, np.median(distances, axis=0))
    for mode in dict.fromkeys(route.modes):
        # Where only wild runs reach a mode, the good runs' states in other modes are the better guide.
        good = survey.modes[: 4 * BEST]
        inside = good == list(problem.model.modes).index(mode)
        members, places = (a[: 4 * BEST : 4] for a in np.nonzero(inside if inside.any() else good >= 0))
        samples[mode] = survey.paths[members, places], survey.times[places]
        problem.curvatures(mode, *samples[mode])
    return _balanced(problem, scale, samples, len(route.modes))


def tightened(shooting: Shooting, nodes: Floats) -> Scales | None:
    """Smaller scales, if these solutions show some to be far too large, so that residuals would hide errors."""
    scale, sizes = shooting.scales.state, np.abs(nodes[:, :-1, shooting.x]).max(axis=1)
    # A state that a solution leaves at zero is measured against the others.
    sizes = np.maximum(sizes, 0.01 * sizes.max(axis=1, keepdims=True)).min(axis=0)
    if not (loose := (sizes > 0) & (sizes * OVERSIZED < scale)).any():
        return None
    samples = {mode: (nodes[0, places, shooting.x], nodes[0, places, T]) for mode, places in shooting.by_mode()}
    return _balanced(shooting.problem, np.where(loose, sizes, scale), samples, len(shooting.segments))


def _balanced(problem: Problem, scale: Floats, samples: Mapping[str, tuple[Floats, Floats]], arcs: int) -> Scales:
    """Linearise the Hamiltonian flow at some states and times in each mode.

    The scale of cost is that at which a co-state moves the states by their own scale within one arc, or more if the
    running cost of the states demands it.
    """
    n, reach, stiffness, paces = len(scale), [], [], []
    for mode, (states, times) in samples.items():
        points = np.hstack([states, 0 * states])
        jacobian = problem.flow_jacobian(mode, points, times, np.concatenate([scale, 1 / scale]))
        paces.append(np.median(pace(jacobian)))
        reach.append(np.median(np.linalg.norm(jacobian[:, :n, n:], 2, axis=(1, 2))))
        stiffness.append(np.median(np.linalg.norm(jacobian[:, n:, :n], 2, axis=(1, 2))))
    if not max(reach) > 0:
        return Scales(scale, 1.0, max(paces))
    return Scales(scale, max(arcs / problem.span / max(reach), math.sqrt(max(stiffness) / max(reach))), max(paces))


def pace(jacobians: Floats) -> Floats:
    """The number of segments that a unit of time needs, where the Hamiltonian flow has these Jacobians."""
    eigenvalues = np.linalg.eigvals(jacobians)
    return np.maximum(np.abs(eigenvalues.real) / GROWTH, np.abs(eigenvalues.imag) / TURN).max(axis=-1)


def mesh(scales: Scales, span: float, arcs: int) -> list[int]:
    """The number of segments in each arc."""
    count = max(math.ceil(span / arcs * scales.pace), 1)
    # Polishing splits each in two at least.
    if (unknowns := 2 * arcs * count * (2 * len(scales.state) + 3)) > MOST_UNKNOWNS:
        raise SaltusError(
            f"This problem needs {2 * count} shooting segments in each of {arcs} arcs, which is {unknowns} unknowns, "
            f"and the limit is {MOST_UNKNOWNS}. Shorten the horizon, ask for fewer resets, or raise the inputs' cost."
        )
    return [count] * arcs


def draw_nodes(
    resets: Resets, route: Route, segments: Sequence[int], random: np.random.Generator, shape: tuple[int, int]
) -> Floats:
    """Nodes with no co-states, as (group, variant, node, column). The variants of a group share their reset times.

    States run straight between points that the survey met at each reset. Where some of its runs took this very
    route, a quarter of the groups follow those.
    """
    problem, survey, groups = resets.problem, resets.survey, shape[0]
    n, arcs = len(problem.start), len(segments)
    # From very uneven arcs to nearly equal ones, which are the only good guess where there are many.
    shares = random.gamma(10 ** random.uniform(0.2, 1.5, (groups, 1)), size=(groups, arcs))
    shares /= shares.sum(axis=1, keepdims=True)
    times = problem.start_time + problem.span * np.cumsum(shares, axis=1)
    pools = [*(resets.points[transition] for transition in route.transitions), _arrivals(problem, survey, route)]
    ends = np.stack([pool[random.integers(len(pool), size=shape)] for pool in pools], axis=2)
    ends[..., -1] = times[:, None]
    followers = survey.followers.get(route, [])[: groups // 4]
    for group, (_, passed) in enumerate(followers):
        ends[group, :, :-1] = np.reshape(passed, (-1, n + 1))
    ends[..., -1, -1] = problem.until
    begins = np.empty_like(ends)
    begins[..., 0, :], begins[..., 1:, -1] = [*route.state, problem.start_time], ends[..., :-1, -1]
    for k, transition in enumerate(route.transitions):
        begins[..., k + 1, :-1] = problem.reset(transition).values(ends[..., k, :], problem.constants)[..., :n]

    arc = np.repeat(np.arange(arcs), segments)
    along = np.concatenate([np.arange(count) / count for count in segments])[:, None]
    points = np.nan_to_num((1 - along) * begins[..., arc, :] + along * ends[..., arc, :])
    for group, (member, _) in enumerate(followers):
        at = points[group, 0, :, -1]
        path = np.stack([np.interp(at, survey.times, column) for column in survey.paths[member].T], axis=-1)
        # Within one sample of a reset, the path would be blended across it.
        clear = np.minimum(at - begins[group, 0, arc, -1], ends[group, 0, arc, -1] - at) > np.diff(survey.times)[0]
        clear &= (np.abs(path - problem.start) < OVERSIZED * survey.scale).all(axis=1)
        points[group, :, clear, :-1] = path[clear, None]
    nodes = np.zeros((*shape, len(arc) + 1, 2 * n + 3))
    nodes[..., :-1, :n], nodes[..., :-1, T] = points[..., :-1], points[..., -1]
    nodes[..., :-1, H] = ((ends - begins)[..., -1] / segments)[..., arc]
    return nodes


def _arrivals(problem: Problem, survey: Survey, route: Route) -> Floats:
    """The ends of the best runs, moved onto the target."""
    ends = survey.ends[:BEST].copy()
    ends[:, :-1] = np.clip(ends[:, :-1], *(problem.start + side * OVERSIZED * survey.scale for side in (-1, 1)))
    ends[:, -1] = problem.until
    if not problem.equations:
        return ends
    moved = problem.target(route.modes[-1]).nearest(ends, problem.constants, survey.scale)
    return np.where(np.isfinite(moved), moved, ends)
