"""Steps that fail: how far to shorten them, and which must be taken all the same."""

from math import inf

from saltus.kernel import state as at
from saltus.kernel.job import AT_REST, NONE, STEP_TASK, Job
from saltus.kernel.logic.common import height, now, task_of
from saltus.kernel.logic.jit import Lane, Member, Notes, logic, rare

# No step is shorter than 16 units in the last place of the time, or than floats can express.
TIME_FLOOR, SMALLEST = 2.0**-48, 1e-290
# A state that starts from rest as a high power of time has the same relative error in every step, however short. So it
# is judged by this share of its coming motion. Failing that, the step is cut by 4, 16, 64 and 256, and then taken.
FORESEEN, RUN_UP = 1e-4, 4
# Halving a step divides the error of a smooth motion by far more than this.
LESSENED = 8.0
# After this many failures from one point, the step is far too long, and each further cut is deeper than the last.
PATIENCE, DEEPEST_CUT = 8, 40
# A guard that leaves zero as a high power of time looks the same in every step too, and is trusted after this many.
LONG_RUN_UP = PATIENCE + 6
# In a step that cannot be shortened, a state may move by this many tolerances of its size, or by this share of it.
LEAP_IN_TOLERANCES, LEAP = 1e4, 1e-6
# This many such steps, each within this many times their length of the last, are a motion that chatters.
MOST_CRAWLS, CRAWL = 2000, 2.0**18
# An instant to which steps keep leading back is left by letting time pass, but only this many times in a row.
MOST_DELAYS, MOST_STALLS = 3, 8
_WAITING = 1 << 20


@logic
def shortest_step(z: Lane) -> float:
    clock = max(abs(now(z)), z[at.NEXT_ELAPSED] * z[at.STEP])
    return float(max(TIME_FLOOR * clock, SMALLEST * max(z[at.STEP], 1.0)))


@rare
def shorten(z: Lane, me: Member, notes: Notes, job: Job, only_error: bool) -> int:
    """Halve a step that failed, or cut it further. With `only_error`, nothing else was amiss."""
    plan, time = job.plan, now(z)
    if time != me.failed_at:
        me.failed_at, me.failures, me.run_up, me.failed_size, me.failed_error = time, 0, 0, z[at.SIZE], z[at.ERROR]
        for i in range(plan.shown):
            notes[plan.largest + i] = max(notes[plan.largest + i], abs(z[at.STATE + i]))
        for slot in range(job.modes[me.mode].guard_count):
            notes[plan.heights + slot] = max(notes[plan.heights + slot], height(z, job, slot))
    me.failures, me.retries = me.failures + 1, me.retries + 1
    if z[at.JAGGED] and _may_be_rounding(z, me) and only_error:
        z[at.SIZE] = me.failed_size
        return task_of(me.mode, STEP_TASK)
    me.run_up = me.run_up + 1 if only_error and z[at.MOVING_ERROR] <= 1.0 < z[at.ERROR] else 0
    if me.run_up == 1:
        _expect_motion(z, job)
    if me.failures > 2:
        z[at.CAREFUL] = max(z[at.CAREFUL], 1.0)
    halvings = max(_halvings_for(z[at.ERROR], plan.order), 2 * me.run_up, min(me.failures - PATIENCE, DEEPEST_CUT))
    length = z[at.NEXT_ELAPSED] - z[at.ELAPSED]
    longest = min(max(length / (1 << (halvings - 1)), shortest_step(z) / z[at.STEP]), length)
    z[at.LIMIT] = inf
    z[at.SIZE] *= 0.5
    while z[at.SIZE] >= longest:
        z[at.SIZE] *= 0.5
    return task_of(me.mode, STEP_TASK)


@logic
def _halvings_for(error: float, order: int) -> int:
    """A halving divides the error by 2 to the order, or by about a quarter of that in a step that is far too long."""
    if not error > 2 << order:
        return 1
    gain = float(1 << (order - 2))
    return 2 + (error > gain * gain) + (error > gain * gain * gain)


@logic
def _may_be_rounding(z: Lane, me: Member) -> bool:
    """Make the next step careful if a jagged error calls for that, and return whether to try the first one again.

    The first step after an instant is often merely too long, which is jagged too. So there a member first takes care
    when a shorter one is no better.
    """
    wary = me.noisy or z[at.ELAPSED] > 0.0
    found = not wary and me.failures == 2 and LESSENED * z[at.ERROR] > me.failed_error
    if wary or found:
        me.noisy, z[at.CAREFUL] = me.noisy or found, max(z[at.CAREFUL], 1.0)
    return bool(found or (wary and me.failures == 1))


@rare
def _expect_motion(z: Lane, job: Job) -> None:
    """A step that suits all else shows how far the states that start from rest are about to move."""
    plan = job.plan
    for i in range(plan.shown):
        moved, size = abs(z[plan.next_state + i] - z[at.STATE + i]), abs(z[at.STATE + i])
        if abs(z[plan.rates + i]) <= AT_REST * abs(z[plan.next_rates + i]):
            # One that has a size of its own may grow in proportion to that, and so may its error.
            z[plan.swings + i] = -FORESEEN * (min(moved, size) if size > AT_REST * moved else moved)


@logic
def is_run_up(z: Lane, me: Member) -> bool:
    """Whether so many steps have failed from here that this one is a billionth of the first."""
    return bool(me.failures >= LONG_RUN_UP and me.failed_at == now(z))


@rare
def is_excused(z: Lane, me: Member, notes: Notes, job: Job, at_floor: bool) -> bool:
    """Whether a step may be taken in spite of its error: it ends a run-up, or it can be no better and hardly moves."""
    plan = job.plan
    run_up = me.run_up >= RUN_UP and me.failed_at == now(z) and z[at.MOVING_ERROR] <= 1.0
    stuck = z[at.ERROR] <= 1.0 or (at_floor and z[at.POLE] != at.ACROSS_POLE)
    if not ((run_up or stuck) and z[at.ERROR] < inf):
        return False
    share, harmless = max(LEAP_IN_TOLERANCES * z[at.TOLERANCE], LEAP), True
    for i in range(plan.shown):
        if z[at.STATE + i] == 0.0 == notes[plan.largest + i]:
            # It has yet to move, so it has no size to be judged by, unless it sets out at once.
            notes[plan.largest + i] = inf if abs(z[plan.rates + i]) <= abs(z[plan.next_rates + i]) else 0.0
        moved = abs(z[plan.next_state + i] - z[at.STATE + i])
        harmless &= moved <= share * max(notes[plan.largest + i], abs(z[at.STATE + i]))
    return bool(run_up or harmless)


@rare
def is_crawling(z: Lane, me: Member) -> bool:
    """Count a step that was taken only because none is shorter, and return whether there is no end to them."""
    me.crawls = me.crawls + 1 if now(z) - me.crawl_time <= CRAWL * shortest_step(z) else 0
    me.crawl_time = now(z)
    return bool(me.crawls > MOST_CRAWLS)


@rare
def must_let_time_pass(z: Lane, me: Member, job: Job, slot: int) -> bool:
    """Whether a guard that leaves zero so as to fire has done just that before at this instant.

    Then a release has sent it on a hop lower than rounding. It fires where it leaves its band, by when the hop is over.
    """
    if z[at.ELAPSED] > 0.0 or (me.switch_time == z[at.ORIGIN] and me.switchings > 0):
        return False
    mode, key = job.modes[me.mode], me.mode * job.plan.guards + slot
    for index in range(mode.first_event, mode.end_event if me.firings else 0):
        if job.events[index].slot == slot and job.events[index].name == job.events[me.event].name:
            return False  # it is only bouncing on, which ends as an accumulation
    if me.stall_time != z[at.ORIGIN]:
        me.stall_time, me.stall, me.stalls = z[at.ORIGIN], key, 0
        return False
    if me.stalls < _WAITING:
        me.stalls += 1
        released = me.firings > 0 and job.events[me.event].slot == NONE
        if not (released and key == me.stall) and (me.stalls < MOST_STALLS or me.zeno_time == z[at.ORIGIN]):
            return False
        me.stalls, me.delays = _WAITING, me.delays + 1
    return bool(me.delays <= MOST_DELAYS)
