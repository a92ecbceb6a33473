"""Following a curve of orbits by pseudo-arclength steps, and naming what happens along it.

Each round corrects a fan of points ahead as one batch, and keeps those that continue the present piece: the same
events, the same number of unstable multipliers, and no sharp turn. Where the fan fails, the next is finer, which
closes in on the end of the piece. The next piece is then sought just beyond it.
"""

from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from saltus.codegen.evaluate import evaluator
from saltus.studies.orbits.curve import Curve, Point
from saltus.studies.orbits.newton import distance
from saltus.values.kinds import Floats

KINDS = (
    *("period_doubling", "fold", "complex_crossing", "branch_point"),
    *("grazing", "sequence_change", "corner", "end"),
)
FAN = 8
# Lengths are shares of `Curve.reach`. The end of a piece is bracketed to this, well above the corrector's error.
FINEST = 1e-9
# Bracketing takes about a dozen fans. Many more without headway are a crawl through the map's rounding errors.
MOST_ROUNDS = 30
# The next piece is sought at these distances: nearer, a new event is too shallow to be told from none.
STRIDES_BEYOND = np.array([1e-6, 1e-5, 1e-4, 1e-3])
RADII, DIRECTIONS = np.array([1e-4, 1e-3, 1e-2]), 32
# The cosine of the sharpest turn in one step, about 18°. A branch that crosses this one turns by more.
STRAIGHT = 0.95
# Shots for a point that was predicted along the curve, and for one that was guessed round a corner.
PREDICTED, GUESSED = 6, 60
# A located multiplier is this near the unit circle, even at a fold, where it moves as the root of the parameter.
CRITICAL = 1e-2
# A crossing this shallow, for the orbit's size, is about to be lost.
SHALLOW = 1e-4
# The corrector is singular where a doubled branch joins its parent, so it stops with the orbit's halves this far
# apart. The parameter is then within the square of that.
JOINED = 1e-4
# Tangents with a cosine above this, 2° apart, show no bend.
PARALLEL = 0.9995


@dataclass(frozen=True)
class Mark:
    """A bifurcation, at the point of that index."""

    kind: str
    index: int
    detail: str = ""


@dataclass
class Branch:
    curve: Curve
    points: list[Point]
    marks: list[Mark] = field(default_factory=list)
    ending: str = ""


def trace(curve: Curve, start: Point, stride: float, most: int) -> Branch:
    """Follow the curve from `start` along its tangent, in steps of at most `stride`, for about `most` points."""
    branch = Branch(curve, [start])
    points, stuck = branch.points, 0
    while True:
        entry = points[-1]
        obstacle = _follow_piece(curve, points, stride, most)
        if obstacle in ("limit", "closed", "point_limit", "no_headway"):
            branch.ending = obstacle
            return branch
        # At a fold or a branch point the tangent itself is barely defined, so the way in is kept too.
        before, here = points[max(len(points) - 2, 0)], points[-1]
        if distance(here.split, 0) <= min(4 * JOINED * curve.size, max(distance(p.split, 0) for p in points) / 2):
            branch.marks.append(Mark("period_doubling", len(points) - 1, "joins the orbit of half its period"))
            branch.ending = "period_halving"
            return branch
        short = np.linalg.norm(here.place - entry.place) < stride * curve.reach(here.place, here.tangent) / FAN
        if (stuck := stuck + 1 if short else 0) > FAN:  # piece after piece of no length is rounding, not structure
            branch.ending = "no_headway"
            return branch
        beyond = _straight_on(curve, here, before) or _round_a_corner(curve, here)
        if beyond is None:
            branch.marks.append(Mark("end", len(points) - 1, f"beyond it: {obstacle}"))
            branch.ending = obstacle
            return branch
        if not here.regular:  # a shallow crossing blurs this side of the border, so place it from the other
            back = [beyond.heading(-beyond.tangent)]
            _follow_piece(curve, back, RADII[0], FAN * FAN)
            points[-1] = back[-1] if back[-1].regular else here
        if mark := _classify(curve, before, here, beyond):
            branch.marks.append(Mark(mark[0], len(points) - 1, mark[1]))
        points.append(beyond)


def _follow_piece(curve: Curve, points: list[Point], longest: float, most: int) -> str:
    """Add the points of one smooth piece, its very end included, and return what stopped it."""
    here = known = points[-1]
    stride, fresh, milestone, rounds = longest, len(points), here, 0
    while len(points) < most:
        reach = curve.reach(here.place, here.tangent)
        length, rounds = stride * reach, rounds + 1
        if np.linalg.norm(here.place - milestone.place) >= longest * reach / FAN:
            milestone, rounds = here, 0
        elif rounds > MOST_ROUNDS:
            return "no_headway"
        fan = curve.correct(
            here.place + length * np.arange(1, FAN + 1)[:, None] * here.tangent, here.tangent, PREDICTED
        )
        for ahead in fan:
            if isinstance(ahead, str) or not _continues(
                curve, here, known, ahead := ahead.heading(here.tangent), length
            ):
                stride /= FAN
                break
            # Points that only closed in on an end make way for the next, unless they show a bend.
            if len(points) > fresh and _crowded(curve, points[-2], points[-1], longest):
                points.pop()
            here, known = ahead, ahead if ahead.regular else known
            points.append(here)
            if min(abs(here.place[-1] - end) for end in curve.ends) <= 1e-13 * curve.size:
                return "limit"
            if len(points) > 2 * FAN and _passes(points[-2], here, points[0]):
                points[-1] = points[0]
                return "closed"
        else:
            stride = min(4 * stride, longest)
        if stride < FINEST / FAN:
            return ahead if isinstance(ahead, str) else "not_converged"
    return "point_limit"


def _continues(curve: Curve, here: Point, known: Point, ahead: Point, length: float) -> bool:
    """`known` is the latest point of the piece that has multipliers."""
    alike = ahead.unstable == known.unstable or not (ahead.regular and known.regular)
    near = np.linalg.norm(ahead.place - here.place) <= 2 * length
    straight = ahead.tangent @ here.tangent >= STRAIGHT
    apart = ahead.split @ here.split > 0 and distance(ahead.split, 0) >= min(
        JOINED * curve.size, distance(here.split, 0)
    )
    return bool(ahead.sequence == here.sequence and alike and near and straight and apart)


def _crowded(curve: Curve, earlier: Point, later: Point, longest: float) -> bool:
    near = np.linalg.norm(later.place - earlier.place) < longest * curve.reach(later.place, later.tangent) / 2
    return bool(near and earlier.tangent @ later.tangent > PARALLEL)


def _passes(earlier: Point, later: Point, start: Point) -> bool:
    """Whether a step went through the start of the branch, in the same direction."""
    way = [np.linalg.norm(a.place - b.place) for a, b in ((earlier, start), (start, later), (earlier, later))]
    return bool(way[0] + way[1] <= 1.05 * way[2] and later.tangent @ start.tangent >= STRAIGHT)


def _straight_on(curve: Curve, here: Point, before: Point) -> Point | None:
    heading = here.tangent if here.tangent @ before.tangent > PARALLEL or before is here else before.tangent
    lengths = STRIDES_BEYOND * curve.reach(here.place, heading)
    fan = curve.correct(here.place + lengths[:, None] * heading, heading, PREDICTED)
    for ahead, length in zip(fan, lengths, strict=True):
        if isinstance(ahead, Point) and ahead.regular and 0 < np.linalg.norm(ahead.place - here.place) <= 20 * length:
            return ahead.heading(heading)
    return None


def _round_a_corner(curve: Curve, here: Point) -> Point | None:
    """The nearest point of another piece that starts here, in whatever direction.

    Where an event passes through the time of a strobe, the curve goes on from the other side of that event's reset.
    """
    model, origins = curve.shooting.model, [here.place]
    if model.section and model.section.period is not None and here.twins:
        coordinates = evaluator(model, model.section.coordinates.values())
        numbers = {**curve.shooting.shared, curve.parameter: curve.value(here.place)}
        origins += [np.append(coordinates(numbers | state), here.place[-1]) for state in here.twins]
    directions = np.random.default_rng(0).normal(size=(len(RADII) * DIRECTIONS, len(here.place)))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    radii = np.repeat(RADII, DIRECTIONS) * curve.size
    for origin in origins:
        options = []
        fan = curve.correct(origin + radii[:, None] * directions, directions, GUESSED)
        for point, radius in zip(fan, radii, strict=True):
            if isinstance(point, Point) and point.regular:
                gap = float(np.linalg.norm(away := point.place - origin))
                behind = point.sequence == here.sequence and away @ here.tangent < -STRAIGHT * gap
                # A piece that starts at the origin points back at it, where one that merely passes by does not.
                starts = gap <= min(20 * radius, 2 * radii[-1]) and abs(away @ point.tangent) >= STRAIGHT * gap
                if starts and not (behind and origin is here.place):
                    options.append((gap, point.heading(away)))
        if options:
            return min(options, key=lambda option: option[0])[1]
    return None


def _classify(curve: Curve, before: Point, here: Point, beyond: Point) -> tuple[str, str] | None:
    turned = bool(before.tangent[-1] * beyond.tangent[-1] < 0)
    if before.sequence != beyond.sequence:
        change = f"{describe(before.sequence)} becomes {describe(beyond.sequence)}" + "; the branch turns back" * turned
        return "grazing" if _grazes(here, beyond) else "sequence_change", change
    if before.unstable == beyond.unstable:
        kinked = (
            here.tangent @ beyond.tangent < STRAIGHT and distance(here.place, beyond.place) < RADII[-1] * curve.size
        )
        return ("corner", "the branch turns back" * turned) if kinked else None
    crossed = min(before.unstable, beyond.unstable)
    change = f"unstable multipliers: {before.unstable} to {beyond.unstable}"
    value = here.multipliers[crossed]
    if not abs(abs(value) - 1) <= CRITICAL or abs(beyond.multipliers[crossed] - value) > 10 * CRITICAL:
        return "corner", f"{change}, by a jump"
    if abs(before.unstable - beyond.unstable) == 2 and value.imag:
        return "complex_crossing", f"{change}, at the angle {abs(np.angle(value)):.6f}"
    return "period_doubling" if value.real < 0 else "fold" if turned else "branch_point", change


def _grazes(one: Point, other: Point) -> bool:
    """Whether the first event that tells two sequences apart is a guard that is only just crossed."""
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one.sequence, other.sequence, strict=False))))
    for point in (one, other):
        # A new event that bears the name of its neighbours may be any of them.
        named = [
            i
            for i in range(min(shared + 1, len(point.sequence)))
            if i == shared or point.sequence[i] in point.sequence[shared:]
        ]
        steps = np.diff(point.sharpness, prepend=0.0)[named]
        if (steps * SHALLOW > 1).any():
            return True
    return False


def describe(sequence: tuple[str, ...]) -> str:
    return " ".join(sequence) or "no events"


def doubled(curve: Curve, point: Point, mode: Floats) -> tuple[Curve, Point] | None:
    """The first point of the branch of twice the period, which leaves a period doubling along the flipping `mode`."""
    longer, along = curve.with_crossings(2 * len(point.visits)), np.append(mode, 0.0)
    normal = along - (along @ point.tangent) * point.tangent  # a plane that the parent does not cross
    radii = np.geomspace(1e-2, 1e-6, 9) * curve.size
    for ahead, radius in zip(longer.correct(point.place + radii[:, None] * along, normal, GUESSED), radii, strict=True):
        # With a multiplier still near 1, no later bifurcation has been passed.
        young = isinstance(ahead, Point) and np.abs(ahead.multipliers - 1).min() <= 5 * CRITICAL
        if young and isinstance(ahead, Point) and np.linalg.norm(ahead.split) >= radius:
            return longer, ahead.heading(along)
    return None
