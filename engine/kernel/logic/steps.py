"""The logic after a step that was not plainly acceptable: shorten it, aim it at an event, or accept it and go on."""

from math import inf

from saltus.kernel import state as at
from saltus.kernel.job import (
    DIVERGED,
    DONE,
    LEAST_BAND,
    NOISE_BANDS,
    NONE,
    SAFETY,
    STEP_LIMIT,
    STEP_TASK,
    ZENO,
    Job,
)
from saltus.kernel.logic.common import arrive, is_armed, is_directed, now, task_of, trace_row, window
from saltus.kernel.logic.failures import (
    CRAWL,
    is_crawling,
    is_excused,
    is_run_up,
    must_let_time_pass,
    shorten,
    shortest_step,
)
from saltus.kernel.logic.hops import begin_probe, needs_probe
from saltus.kernel.logic.inputs import pass_knot
from saltus.kernel.logic.jit import Lane, Member, Notes, logic, rare
from saltus.kernel.logic.members import finish, record_crossing
from saltus.kernel.logic.scan import NOWHERE, UNSURE, coefficients, falls_steadily, first_crossing, may_hop, spread
from saltus.kernel.logic.switches import is_jumps_guard

# Primitives are resolved down to this many times the shortest step. Closer in, a stage could land on a 0/0.
FINEST_FEATURE = 256.0


@logic
def after_step(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    """Judge the step just tried, before it is committed, and return the member's next task."""
    if z[at.ATTENTION] != at.ARRIVES:
        return _judge(z, me, notes, job)
    slot = int(z[at.AIM])
    z[at.ATTENTION], z[trace_row(job, slot) + at.NEXT_SIDE], me.delays = 0.0, z[job.plan.sides + slot], 0
    return arrive(z, me, slot, z[at.SHIFT], z[at.LENGTH], True)


@rare
def _judge(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    if z[at.BUDGET] < 0.0:
        return finish(z, me, notes, job, STEP_LIMIT)
    start, length = z[at.ELAPSED], z[at.NEXT_ELAPSED] - z[at.ELAPSED]
    duration, shortest = length * z[at.STEP], shortest_step(z)
    at_floor = duration <= shortest
    earliest, first, sure = _scan_guards(z, me, notes, job, duration, at_floor)
    sure &= z[at.UNRESOLVED] == 0.0 or duration <= FINEST_FEATURE * shortest
    accurate = z[at.ERROR] <= 1.0 and z[at.POLE] != at.NEAR_POLE
    if not (sure and (accurate or is_excused(z, me, notes, job, at_floor))):
        if at_floor:
            return _give_up(z, me, notes, job)
        # A step that stops at the crossing is checked like any other, and is a better guess than half of this one.
        if not (0.01 < earliest < 0.9 and _error_of_part(z, job, earliest) < 1.0):
            return shorten(z, me, notes, job, sure and not 0.0 < earliest < 0.9)
    elif (z[at.UNRESOLVED] != 0.0 or (at_floor and not accurate)) and is_crawling(z, me):
        return finish(z, me, notes, job, ZENO)

    if earliest == 0.0 or (1.0 - earliest) * duration > max(z[at.OWN_REACH] * z[at.ROOM] * duration, shortest):
        if start + earliest * length > start:
            z[at.LIMIT] = start + earliest * length
            return task_of(me.mode, STEP_TASK)
        if not at_floor and must_let_time_pass(z, me, job, first):
            return shorten(z, me, notes, job, False)
        if needs_probe(z, me, notes, job, first):
            return begin_probe(z, me, notes, job, first)
        return _fire_now(z, me, first)

    if z[at.PENDING]:  # the instant behind us is over: no guard left zero so as to fire
        z[at.PENDING] = 0.0
        if record_crossing(z, me, notes, job):
            return DONE
    z[at.ATTENTION], end = 0.0, z[at.ORIGIN] + z[at.NEXT_ELAPSED] * z[at.STEP]
    if earliest < NOWHERE and end + (earliest - 1.0) * duration <= z[at.STOP] + window(z, end):
        me.delays = 0
        return arrive(z, me, first, (earliest - 1.0) * duration, duration * z[at.ROOM], True)
    # At most samples of a signal nothing jumps, and stepping simply goes on.
    if z[at.STOPS] == 0.0 or (job.plan.sources and pass_knot(z, me, notes, job)):
        _forget_steep_bands(z, me, notes, job)
        return task_of(me.mode, STEP_TASK)
    me.delays = 0
    return arrive(z, me, NONE, 0.0, 0.0, True)


@logic
def _scan_guards(
    z: Lane, me: Member, notes: Notes, job: Job, duration: float, at_floor: bool
) -> tuple[float, int, bool]:
    """The share of the step at which the first guard crosses, its slot, and whether every guard could be judged."""
    earliest, first, sure = NOWHERE, NONE, True
    for slot in range(job.modes[me.mode].guard_count):
        if z[trace_row(job, slot) + at.VERDICT] != at.CLEAR or slot == z[at.AIM]:
            share = _scan_guard(z, me, notes, job, slot, duration, at_floor)
            if share == UNSURE:
                sure = False
            elif share < earliest or (share == 0.0 and job.plan.switches and is_jumps_guard(me, job, slot)):
                earliest, first = share, slot
    return earliest, first, sure


@logic
def _scan_guard(z: Lane, me: Member, notes: Notes, job: Job, slot: int, duration: float, at_floor: bool) -> float:
    """One guard's crossing, which near to rounding must agree with how it left the last instant."""
    plan, row, coincident = job.plan, trace_row(job, slot), window(z, max(abs(now(z)), z[at.NEXT_ELAPSED] * z[at.STEP]))
    fresh, value, end = z[at.ELAPSED] * z[at.STEP] <= 2.0 * coincident, z[plan.values + slot], z[row + at.END]
    # The band takes in the guard's own motion within the rounding of the time. A root's first rate does not last.
    rate, speed = notes[plan.departures + slot] if fresh else 0.0, 0.0 if at_floor else abs(end - value) / SAFETY
    if fresh:
        speed = max(min(abs(rate) * duration, SAFETY * spread(coefficients(z, job, slot))), speed)
    band = z[plan.bands + slot] + speed / duration * coincident
    run_up, brief = is_run_up(z, me), duration <= FINEST_FEATURE * shortest_step(z)
    share, side = first_crossing(z, job, slot, is_directed(me, job, slot), band, at_floor, brief, run_up)
    z[row + at.NEXT_SIDE] = side
    if share == 0.0 and fresh and not at_floor:
        away = side * value > z[plan.bands + slot] + abs(rate) * window(z, now(z))
        return UNSURE if away or may_hop(z, job, slot, side, rate * duration, inf if run_up else band) else share
    if 0.0 < share < NOWHERE and max(abs(value), abs(end)) <= NOISE_BANDS * band and not at_floor:
        return share if _is_foreseen(z, notes, job, slot, side, band, fresh) else UNSURE
    return share


@rare
def _is_foreseen(z: Lane, notes: Notes, job: Job, slot: int, side: float, band: float, fresh: bool) -> bool:
    """Whether a guard's rate at the last instant leads to a crossing, by a hop or straight. Noise can look like one."""
    rise = side * notes[job.plan.departures + slot] * z[at.NEXT_ELAPSED] * z[at.STEP]
    fall = side * (z[job.plan.values + slot] - z[trace_row(job, slot) + at.END])
    hops = band < rise and (fresh or rise < NOISE_BANDS * NOISE_BANDS * band)
    straight = abs(rise + fall) < 0.25 * fall if fresh else falls_steadily(z, job, slot, band)
    return bool(hops or straight)


@logic
def _forget_steep_bands(z: Lane, me: Member, notes: Notes, job: Job) -> None:
    """A guard that saturates can have a band as large as itself where it is steep, and must not keep that past zero."""
    for slot in range(job.modes[me.mode].guard_count):
        row = trace_row(job, slot)
        if 0.0 < notes[job.plan.heights + slot] < -SAFETY * z[row + at.NEXT_SIDE] * z[row + at.END]:
            z[job.plan.bands + slot], z[at.CAREFUL] = LEAST_BAND, max(z[at.CAREFUL], 1.0)


@logic
def _error_of_part(z: Lane, job: Job, share: float) -> float:
    error = z[at.ERROR]
    for _ in range(job.plan.order):
        error *= share
    return float(error)


@logic
def _fire_now(z: Lane, me: Member, slot: int) -> int:
    """A guard crosses at the step's very start. If no step has been taken since the last instant, that goes on."""
    return arrive(z, me, slot, 0.0, 0.0, z[at.ELAPSED] > 0.0)


@rare
def _give_up(z: Lane, me: Member, notes: Notes, job: Job) -> int:
    """No step can be taken. That is an event if the flow ends on a guard, as x' = −√x does on x = 0."""
    plan = job.plan
    for slot in range(job.modes[me.mode].guard_count):
        side, near = z[plan.sides + slot], max(z[plan.bands + slot], z[at.TOLERANCE] * notes[plan.heights + slot])
        armed = is_armed(side, is_directed(me, job, slot))
        if armed and z[at.ELAPSED] > 0.0 and -z[plan.bands + slot] <= side * z[plan.values + slot] <= near:
            return _fire_now(z, me, slot)
    chatters = me.switchings > 0 and now(z) - me.switch_time <= CRAWL * shortest_step(z)
    return finish(z, me, notes, job, ZENO if chatters else DIVERGED)
