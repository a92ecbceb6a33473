"""Signals, noise and per-event draws. Each lives in parameter rows, which are rewritten as the run goes on.

A signal or a noise is a polynomial in time between its knots: the rows hold the last knot's time, then the
coefficients. Steps stop at the knots, so the flow is smooth within every step.
"""

from math import cos, floor, inf, log, pi, sqrt

from numpy import int64, uint64

from saltus.kernel import state as at
from saltus.kernel.job import DRAW_INDEX, NOISE, NONE, PER_EVENT, PERIOD, SIGNAL, UNTIL, Job
from saltus.kernel.logic.common import given, window
from saltus.kernel.logic.jit import Lane, Member, Notes, logic, rare
from saltus.kernel.logic.switches import unsettle

# A cubic B-spline with independent coefficients of variance 1 has this variance, on average over a knot interval.
SPLINE_VARIANCE = 151 / 315
# Steps allowed between instants, beyond those that the span needs, before a member counts as stuck.
SPARE_STEPS, SPARE_STEPS_WITHOUT_END, MOST_HALVINGS = 1e6, 1e5, 1e3


@logic
def _mix(word: uint64) -> uint64:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    word = (word ^ (word >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> uint64(27))) * uint64(0x94D049BB133111EB)
    return word ^ (word >> uint64(31))


@logic
def _uniform(stream: uint64, counter: int | int64) -> float:
    """A number in (0, 1) that depends on the stream and the counter alone. Counters may be negative."""
    word = _mix(stream + uint64(counter + (1 << 62)) * uint64(0x9E3779B97F4A7C15))
    return (float(word >> uint64(12)) + 0.5) * 2.0**-52


@rare
def _normal(stream: uint64, counter: int | int64) -> float:
    return sqrt(-2.0 * log(_uniform(stream, 2 * counter))) * cos(2.0 * pi * _uniform(stream, 2 * counter + 1))


@logic
def _stream(me: Member, job: Job, index: int) -> uint64:
    return _mix(job.sources[index].key + _mix(uint64(given(me, job, DRAW_INDEX))))


@rare
def _cell(job: Job, table: int, length: int, x: float, guess: int) -> int:
    """How many of a table's increasing abscissas are at or below x."""
    low, high = 0, length
    if 0 < guess < length and job.heap[table + guess - 1] <= x < job.heap[table + guess]:
        return guess
    while low < high:
        middle = (low + high) // 2
        if job.heap[table + middle] <= x:
            low = middle + 1
        else:
            high = middle
    return low


@logic
def _slope(job: Job, table: int, length: int, cell: int) -> float:
    """A table holds its abscissas, then its ordinates."""
    heap, left = job.heap, table + cell - 1
    return float((heap[left + length + 1] - heap[left + length]) / (heap[left + 1] - heap[left]))


@rare
def redraw(z: Lane, me: Member, notes: Notes, job: Job, event: int) -> None:
    """Draw the parameters that follow an event, or with NONE all of them. Tables map a normal score to a value."""
    for index in range(job.plan.sources):
        source = job.sources[index]
        if source.kind == PER_EVENT and (event == NONE or event == source.event):
            count = 0 if event == NONE else int(notes[job.plan.cursors + index]) + 1
            notes[job.plan.cursors + index] = count
            score = _normal(_stream(me, job, index), count)
            cell = _cell(job, source.table, source.length, score, 0)
            left = source.table + cell - 1
            slope = _slope(job, source.table, source.length, cell)
            z[source.row] = job.heap[left + source.length] + slope * (score - job.heap[left])
            unsettle(z, job)


@logic
def _hold_signal(z: Lane, me: Member, notes: Notes, job: Job, index: int, time: float) -> float:
    source, note = job.sources[index], job.plan.cursors + index
    table, length = int(given(me, job, source.column)), int(given(me, job, source.column + 1))
    cell = _cell(job, table, length, time, int(notes[note]) + 1)
    notes[note] = cell
    z[source.row], z[source.row + 1], z[source.row + 2] = 0.0, 0.0, 0.0
    if 0 < cell < length:
        z[source.row], z[source.row + 1] = job.heap[table + cell - 1], job.heap[table + length + cell - 1]
        z[source.row + 2] = _slope(job, table, length, cell)
    return float(job.heap[table + cell]) if cell < length else inf


@logic
def _hold_noise(z: Lane, me: Member, job: Job, index: int, time: float) -> float:
    source, stream = job.sources[index], _stream(me, job, index)
    # Knots start at a random phase, which makes the ensemble's statistics the same at every time.
    phase, spacing = _uniform(_mix(stream), 0), source.spacing
    knot = int64(floor(time / spacing - phase))  # on CUDA, floor gives a float
    knot += (knot + 1 + phase) * spacing <= time
    a, b, c, d = _normal(stream, knot), _normal(stream, knot + 1), _normal(stream, knot + 2), _normal(stream, knot + 3)
    size = source.strength / (6.0 * sqrt(SPLINE_VARIANCE))
    z[source.row] = (knot + phase) * spacing
    z[source.row + 1] = size * (a + 4.0 * b + c)
    z[source.row + 2] = size * 3.0 * (c - a) / spacing
    z[source.row + 3] = size * 3.0 * (a - 2.0 * b + c) / (spacing * spacing)
    z[source.row + 4] = size * (d - a + 3.0 * (b - c)) / (spacing * spacing * spacing)
    return float((knot + 1 + phase) * spacing)


@logic
def next_strobe(z: Lane, me: Member, job: Job) -> float:
    return float(z[at.START_TIME] + (me.strobes + 1.0) * given(me, job, PERIOD))


@logic
def refill_budget(z: Lane, me: Member, job: Job, time: float) -> None:
    if job.plan.max_steps == 0.0:
        needed = (given(me, job, UNTIL) - time) / z[at.STEP]
        z[at.BUDGET] = SPARE_STEPS + MOST_HALVINGS * needed if needed < inf else SPARE_STEPS_WITHOUT_END


@rare
def hold_inputs(z: Lane, me: Member, notes: Notes, job: Job, time: float) -> None:
    """Give signals and noises the pieces that follow `time`, and set the next stop."""
    time += window(z, time)
    stop = min(given(me, job, UNTIL), next_strobe(z, me, job))
    for index in range(job.plan.sources):
        if job.sources[index].kind == SIGNAL:
            stop = min(stop, _hold_signal(z, me, notes, job, index, time))
        elif job.sources[index].kind == NOISE:
            stop = min(stop, _hold_noise(z, me, job, index, time))
    z[at.STOP] = stop


@logic
def pass_knot(z: Lane, me: Member, notes: Notes, job: Job) -> bool:
    """Step over a stop that is only a knot at which no input jumps, and return whether it was one."""
    time = z[at.STOP]
    after = time + window(z, time)
    if min(given(me, job, UNTIL), next_strobe(z, me, job)) <= after:
        return False
    ends = given(me, job, UNTIL) < inf  # a noise alone has knots for ever
    for index in range(job.plan.sources):
        source = job.sources[index]
        if source.kind == SIGNAL:
            table, length = int(given(me, job, source.column)), int(given(me, job, source.column + 1))
            if min(abs(job.heap[table] - time), abs(job.heap[table + length - 1] - time)) <= after - time:
                return False
            ends |= time < job.heap[table + length - 1]
    hold_inputs(z, me, notes, job, time)
    if ends:
        refill_budget(z, me, job, time)
    return True
