"""How much of a member's last step to watch, and its output times within that."""

from math import nan

from saltus.kernel import state as at
from saltus.kernel.job import DURATION, MOST_ARRIVALS, START, Job
from saltus.kernel.logic.common import window
from saltus.kernel.logic.jit import Lane, Member, logic
from saltus.kernel.logic.members import next_sample_time, store_sample


@logic
def watch_step(z: Lane, me: Member, stepping_on: bool) -> None:
    """After a step's commit. One that leads to an arrival waits, since only that shows where it really ends."""
    accepted = z[at.ATTENTION] == 0.0
    me.unwatched, z[at.WATCH_SHARE] = accepted and not stepping_on, 1.0 if accepted and stepping_on else 0.0


@logic
def watch_arrival(z: Lane, me: Member, job: Job) -> None:
    z[at.WATCH_SHARE] = 0.0
    if me.unwatched and (z[at.SHIFT] == 0.0 or me.arriving >= MOST_ARRIVALS):
        step, me.unwatched = job.plan.interpolant, 0
        z[at.WATCH_SHARE] = (z[at.ORIGIN] - z[step + START]) / z[step + DURATION]


@logic
def aim_sample(z: Lane, me: Member, job: Job) -> bool:
    """Ask for the next output time, if it lies in what is watched. One at the very end waits for any event there."""
    duration = z[at.WATCH_SHARE] * z[job.plan.interpolant + DURATION]
    end, wanted = z[job.plan.interpolant + START] + duration, next_sample_time(me, job)
    inside = duration > 0.0 and wanted < end - window(z, end) - 0.1 * z[at.TOLERANCE] * min(duration, abs(wanted))
    z[at.SAMPLE_TIME] = wanted if inside else nan
    return bool(inside)


@logic
def keep_sample(z: Lane, me: Member, job: Job) -> None:
    if z[at.SAMPLE_TIME] == z[at.SAMPLE_TIME]:
        store_sample(z, me, job, job.plan.sample, job.plan.sample + job.plan.states)
