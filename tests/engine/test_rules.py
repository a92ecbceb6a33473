"""The rules for crossing, firing and accumulation, run as plain Python on numbers that are put into a lane by hand."""

from math import comb, inf

import numpy as np
import pytest
import sympy as sp
from numpy.polynomial import Polynomial

import saltus as sl
from saltus.kernel import state as at
from saltus.kernel.chunk import Chunk, Orders
from saltus.kernel.job import NONE
from saltus.kernel.logic import guards, instants, scan, zeno
from saltus.kernel.program import Program

y, v = sp.symbols("y v")
BOUNCE = sl.Event("bounce", "flight", y, -1, reset={v: -v / 2}, zeno="rest")
BALL = sl.Model("ball", [y, v], {}, {"flight": {y: v, v: -2}, "rest": {y: 0, v: 0}}, [BOUNCE])
BAND = 1e-14


class Lane:
    """One member of the ball, at its start."""

    def __init__(self):
        values = {"y": 1, "v": 0, " step": 1, " start_time": 0, " until": 9, " period": inf, " draw_index": 0}
        orders = Orders(tolerance=5e-8, start_mode=0, max_events=100)
        chunk = Chunk(Program(BALL, {}, [], [], [], False), orders, 1, values)
        self.z, self.job, self.plan, self.event = chunk.rows, chunk.job, chunk.job.plan, chunk.job.events[0]
        self.me, self.notes = np.zeros(1, at.MEMBER).view(np.recarray)[0], np.zeros(chunk.notes)
        self.all = self.z, self.me, self.notes, self.job
        instants.begin(*self.all, 0)
        self.trace = self.z[self.plan.traces :]

    def crossing(self, guard, side=1.0, directed=True, estimate=0.0):
        powers = np.pad(guard.coef, (0, 6))
        start, *rest = (sum(comb(k, j) / comb(5, j) * powers[j] for j in range(k + 1)) for k in range(6))
        self.z[[self.plan.values, self.plan.sides, self.plan.bands]] = start, side, BAND
        self.z[[at.OWN_REACH, at.ROOM]] = 1e-3, 1
        self.trace[: at.VERDICT + 1] = *rest, estimate, at.DOUBTFUL
        return scan.first_crossing(self.z, self.job, 0, directed, BAND, False, False, False)

    def is_due(self, value, rate, side=None):
        """With a `side`, the flow has just brought the guard here from there."""
        at_zero = abs(value) <= BAND
        self.z[self.plan.values], self.z[at.URGENCY], self.me.opening = value, 1e6, side is not None
        self.z[self.plan.sides], self.me.forced = side or 0, NONE
        self.trace[[at.RATE, at.RESTING_BAND, at.BAND]] = rate, BAND, BAND
        self.trace[at.NEARNESS] = at.AT_ZERO if at_zero else at.AWAY
        self.trace[at.HEADING] = np.sign(rate if at_zero else value)
        return tuple(map(bool, guards.is_due(*self.all, self.event, True)))

    def bounce(self, time, speed):
        self.z[[at.ORIGIN, at.STATE, at.STATE + 1]] = time, 0, speed / 2
        self.me.event, self.me.rate, self.me.band = 0, -speed, BAND
        zeno.note_firing(*self.all, 0)
        with np.errstate(all="ignore"):
            return zeno.time_to_accumulation(*self.all)


def with_roots(*roots):
    """Positive before the first."""
    return Polynomial.fromroots(roots) * (-1) ** len(roots)


@pytest.mark.parametrize("roots", [[0.3], [0.3, 0.8], [0.5, 0.5001], [0.9995], [1.0005]])
def test_a_step_finds_the_first_zero_within_it_or_within_reach(roots):
    share, side = Lane().crossing(with_roots(*roots))
    assert (share, side) == (pytest.approx(roots[0], abs=1e-6), 1)


def test_a_near_miss_and_a_zero_beyond_reach_are_no_crossings():
    assert Lane().crossing(with_roots(0.5, 0.5) + 1e-9) == (scan.NOWHERE, 1)
    assert Lane().crossing(with_roots(1.1)) == (scan.NOWHERE, 1)


def test_a_step_that_cannot_tell_asks_to_be_halved():
    assert Lane().crossing(with_roots(0.5, 0.5) + 1e-9, estimate=1e-8)[0] == scan.UNSURE
    assert Lane().crossing(with_roots(0.1, 0.5, 0.9))[0] == scan.UNSURE


def test_a_rise_arms_a_guard_with_a_direction_and_fires_one_without():
    rising = -with_roots(0.4)
    assert Lane().crossing(rising, side=-1.0) == (scan.NOWHERE, 1)
    assert Lane().crossing(rising, side=-1.0, directed=False) == (pytest.approx(0.4), -1)


def test_a_guard_at_zero_crosses_at_once_or_after_its_hop():
    assert Lane().crossing(Polynomial([0, 0, -1]))[0] == 0
    assert Lane().crossing(Polynomial([0, 0.25, -1]))[0] == pytest.approx(0.25, abs=1e-5)


def test_a_crossing_within_the_steps_own_error_waits_to_be_confirmed():
    drift = Polynomial([0, -6 * BAND])
    assert Lane().crossing(drift, estimate=BAND / 2) == (scan.NOWHERE, 1)
    assert Lane().crossing(drift)[0] == 0


@pytest.mark.parametrize(
    ("value", "rate", "side", "due", "undecided"),
    [
        (0, -1, 1, True, False),  # it has come down to zero
        (-1, 0, 1, True, False),  # it has jumped through
        (0, 1, -1, False, False),  # it has come up, against its direction
        (0, -1, None, True, False),  # it starts at zero, and falls
        (0, 0, None, False, True),  # only a step can tell
        (-1, -1, None, False, False),  # it starts beyond zero
    ],
)
def test_when_a_guard_is_due(value, rate, side, due, undecided):
    assert Lane().is_due(value, rate, side) == (due, undecided)


@pytest.mark.parametrize(("rate", "pushing"), [(-1, False), (0, True), (0.5, True)])
def test_a_guard_that_has_fired_is_not_due_again(rate, pushing):
    lane = Lane()
    assert lane.is_due(0, -1, side=1)[0]
    guards.mark_fired(lane.me, lane.notes, lane.event, -1)
    assert not lane.is_due(0, rate)[0]
    assert guards.is_pushing(lane.notes, lane.event) == pushing


def test_bounces_that_shrink_geometrically_are_taken_to_their_limit():
    lane, count = Lane(), 0
    while (left := lane.bounce(time := 3 - 2.0 ** (1 - count), speed := 2.0 ** (1 - count))) == zeno.NOT_YET:
        count += 1
    assert speed**2 < 1e-7 and count < 25
    assert [time + left, lane.z[at.STATE + 1]] == pytest.approx([3, 0], abs=1e-12)


def test_firings_that_only_bunch_up_go_on():
    lane = Lane()
    assert all(lane.bounce(3 - 2.0**-count, 2.0**count) == zeno.NOT_YET for count in range(25))


def test_a_cycle_that_takes_no_time_and_changes_nothing_has_accumulated():
    lane = Lane()
    assert [lane.bounce(1, 1), lane.bounce(1, 1)] == [zeno.NOT_YET, 0]
