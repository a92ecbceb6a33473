"""Where the search starts: scales for the unknowns, a mesh, and random nodes, all from the survey."""

import math
from collections.abc import Sequence

import numpy as np

from saltus.errors import SaltusError
from saltus.studies.control.formulas import named
from saltus.studies.control.problem import Problem
from saltus.studies.control.resets import Resets
from saltus.studies.control.segments import H, T
from saltus.studies.control.shooting import Scales
from saltus.studies.control.survey import BEST, Route, Survey
from saltus.values.kinds import Floats

# Over one segment, the flow may grow by e to this power, and turn by this angle: under π, so that no segment holds a
# conjugate point of its own.
GROWTH, TURN = 3.0, 2.0
# The test for a minimum is dense, and takes a few seconds with this many unknowns.
MOST_UNKNOWNS = 3000


def find_scales(resets: Resets, route: Route) -> Scales:
    """Linearise the Hamiltonian flow at the survey's best states, and check that the cost is convex there.

    The scale of cost is that at which a co-state moves the states by their own scale within one arc, or more if the
    running cost of the states demands it.
    """
    problem, survey, modes = resets.problem, resets.survey, route.modes
    n, scale, hamiltonian = len(survey.scale), survey.scale, problem.hamiltonian
    for transition in set(route.transitions):  # a reset may lie further off than the target
        scale = np.maximum(
            scale, np.median(np.abs(resets.points[transition][: BEST // 4, :-1] - problem.start), axis=0)
        )
    reach, stiffness, paces = [], [], []
    for mode in dict.fromkeys(modes):
        # Where only wild runs reach a mode, the good runs' states in other modes are the better guide.
        good = survey.modes[: 4 * BEST]
        inside = good == list(problem.model.modes).index(mode)
        members, samples = (a[: 4 * BEST : 4] for a in np.nonzero(inside if inside.any() else good >= 0))
        points = np.concatenate([survey.paths[members, samples], np.zeros((len(members), n))], axis=1)
        values = problem.constants | {"time": survey.times[samples]}
        _check_convex(problem, mode, values | named(hamiltonian.phase, points))
        jacobian = flow_jacobian(problem, mode, points, survey.times[samples], np.concatenate([scale, 1 / scale]))
        paces.append(np.median(pace(jacobian)))
        reach.append(np.median(np.linalg.norm(jacobian[:, :n, n:], 2, axis=(1, 2))))
        stiffness.append(np.median(np.linalg.norm(jacobian[:, n:, :n], 2, axis=(1, 2))))
    duration = problem.span / len(modes)
    cost = max(1 / (max(reach) * duration), math.sqrt(max(stiffness) / max(reach))) if max(reach) > 0 else 1.0
    return Scales(scale, cost, max(paces))


def pace(jacobians: Floats) -> Floats:
    """The number of segments that a unit of time needs, where the Hamiltonian flow has these Jacobians."""
    eigenvalues = np.linalg.eigvals(jacobians)
    return np.maximum(np.abs(eigenvalues.real) / GROWTH, np.abs(eigenvalues.imag) / TURN).max(axis=-1)


def flow_jacobian(problem: Problem, mode: str, points: Floats, times: Floats, scale: Floats) -> Floats:
    """In scaled variables, and with the bounds lifted: a saturated control would hide how much it can do."""
    hamiltonian = problem.hamiltonian
    lifted = {end.name: side for pair in hamiltonian.limits.values() for end, side in zip(pair, (-1e100, 1e100)) if end}  # noqa: B905
    values = problem.constants | lifted | named(hamiltonian.phase, points[:, None]) | {"time": times[:, None]}
    columns = hamiltonian[mode].linearised(values | named(hamiltonian.directions, np.diag(scale)))
    return np.nan_to_num(np.swapaxes(columns / scale, -1, -2), posinf=0, neginf=0)


def _check_convex(problem: Problem, mode: str, values: dict[str, Floats]) -> None:
    count = len(problem.model.inputs)
    matrices = problem.hamiltonian[mode].curvatures(values).reshape(-1, count, count)
    matrices = matrices[np.isfinite(matrices).all(axis=(1, 2))]
    # With a unit diagonal, the test is the same in any units.
    sizes = np.sqrt(np.abs(np.einsum("kii->ki", matrices))) + np.finfo(float).tiny ** 0.25
    if (np.linalg.eigvalsh(matrices / sizes[:, None] / sizes[:, :, None]) < 1e-12).any():
        raise SaltusError(
            f"The running cost in mode {mode!r} is not strictly convex in the inputs, so no one control minimises "
            "the Hamiltonian. Give every input a positive weight."
        )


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
        clear &= np.isfinite(path).all(axis=1)
        points[group, :, clear, :-1] = path[clear, None]
    nodes = np.zeros((*shape, len(arc) + 1, 2 * n + 3))
    nodes[..., :-1, :n], nodes[..., :-1, T] = points[..., :-1], points[..., -1]
    nodes[..., :-1, H] = ((ends - begins)[..., -1] / segments)[..., arc]
    return nodes


def _arrivals(problem: Problem, survey: Survey, route: Route) -> Floats:
    """The ends of the best runs, moved onto the target."""
    ends = survey.ends[:BEST].copy()
    ends[:, -1] = problem.until
    if not problem.equations:
        return ends
    moved = problem.target(route.modes[-1]).nearest(ends, problem.constants, survey.scale)
    return np.where(np.isfinite(moved), moved, ends)
