"""The tasks of an instant: arriving at it, examining the state there, and resetting it."""

from functools import partial
from math import inf
from types import SimpleNamespace
from typing import Any

from saltus.codegen.calculus import ROUNDING, TINY
from saltus.codegen.lanes import Value, fma, maximum, minimum, sqrt, where
from saltus.codegen.tracing import over_lanes, scratch
from saltus.kernel import state as at
from saltus.kernel.job import LEAST_BAND, NONE, SAFETY
from saltus.kernel.state import Layout
from saltus.kernel.tasks.aiming import LONGEST_REACH
from saltus.kernel.tasks.flow import INTERLEAVE, Flow

# A guard clearly moves if it leaves its band within this share of a step, too soon for its curvature to turn it back;
# or within this many times the time's rounding.
SOON, SOON_IN_WINDOWS = 2.0**-28, 64.0
# The last correction to an event's time is linear, which is exact to rounding within this share of the step.
LINEAR = 1e-7
# Or nearly: for a guard that turns through half a cycle in the step, it misses by this share of itself.
BENDING = 2e-6


class Examiner:
    def __init__(self, flow: Flow) -> None:
        self.flow, self.layout, self.rows, self.code, self.moving = flow, flow.layout, flow.rows, flow.code, flow.moving
        self.slots = range(self.code.GUARDS)

    def arrive(self, z: Any) -> None:
        """Cover the last short way to an event by Kutta's method of order 3, restart the grid there, and examine."""
        point, stages = self.flow.new_point(z), scratch(z, 2 * self.flow.width)
        for place, phase in enumerate((self._halfway, self._whole_way)):
            over_lanes(phase, z, stages, point)
            self.flow.evaluate(z, point, stages[place * self.flow.width :], sampled=False)
        over_lanes(self._shift, z, stages)
        self._inspect(z, self.code.inspect_guards)
        over_lanes(self._polish, z)
        over_lanes(self._place_guards, z)
        over_lanes(self._survey_arrival, z)

    def examine(self, z: Any) -> None:
        """Everything that the logic needs to know on entering the mode."""
        self._inspect(z, self.code.inspect)
        over_lanes(self._forget_motion, z)
        over_lanes(self._place_guards, z)
        over_lanes(self._survey_entry, z)

    def _inspect(self, z: Any, function: Any) -> None:
        if self.code.SCALES:
            over_lanes(self._grow_scales, z)
        over_lanes(partial(self._store_inspection, function), z)

    def _trace(self, z: Any, slot: int) -> Any:
        return z[self.rows.traces + slot * at.TRACE_ROWS :]

    def _halfway(self, z: Any, stages: Any, point: Any) -> None:
        self._advance(z, [z[self.rows.rates + i] for i in self.moving], 0.5 * z[at.SHIFT], point)

    def _whole_way(self, z: Any, stages: Any, point: Any) -> None:
        rates = [fma(stages[k], 2.0, -z[self.rows.rates + i]) for k, i in enumerate(self.moving)]
        self._advance(z, rates, z[at.SHIFT], point)

    def _advance(self, z: Any, rates: list[Value], time: Value, point: Any) -> None:
        for k, i in enumerate(self.moving):
            point[k] = fma(rates[k], time, z[at.STATE + i])
        point[len(self.moving)] = fma(z[at.ELAPSED], z[at.STEP], time) + z[at.ORIGIN]

    def _shift(self, z: Any, stages: Any) -> None:
        shift, stage = z[at.SHIFT], stages[self.flow.width :]
        for k, i in enumerate(self.moving):
            change = fma(stages[k], 4.0, z[self.rows.rates + i] + stage[k]) * (shift / 6.0)
            z[at.STATE + i] += where(shift == 0.0, 0.0, change)
            blur = z[self.rows.blur + i]  # which a state has left behind once it has moved well beyond it
            z[self.rows.blur + i] = where(
                abs(stage[k]) * maximum(z[at.ELAPSED] * z[at.STEP], z[at.LENGTH]) > SAFETY * blur, 0.0, blur
            )
        z[at.ORIGIN], z[at.ELAPSED] = fma(z[at.ELAPSED], z[at.STEP], shift) + z[at.ORIGIN], 0.0

    def _forget_motion(self, z: Any) -> None:
        for i in self.moving:
            z[self.rows.swings + i] = 0.0

    def _grow_scales(self, z: Any) -> None:
        found = self.code.scales(*self.flow.here(z, z[at.ORIGIN]))
        for row, value in enumerate(found, at.STATE + self.layout.states - len(found)):
            z[row] = maximum(where(abs(value) < inf, abs(value), 0.0), z[row])

    def _store_inspection(self, function: Any, z: Any) -> None:
        rows, first = self.rows, z[at.ORIGIN] == z[at.START_TIME]
        span = where(first, minimum(z[at.STOP] - z[at.ORIGIN], z[at.STEP]), _span(z))
        rates, values, slopes, sizes, whens, section, (inside, settled, unguarded, span) = function(
            *self.flow.here(z, z[at.ORIGIN]), z[rows.blur :], span, where(first, 1.0, 0.0)
        )
        z[at.URGENCY] = 1.0 / maximum(SOON * span, fma(_window(z), SOON_IN_WINDOWS, TINY**0.5))
        stored = [*((rows.rates + i, 0.0) for i in range(self.layout.shown) if i not in self.moving)]
        stored += [(rows.rates + i, rate) for i, rate in zip(self.moving, rates, strict=True)]
        for slot, slope, size in zip(self.slots, slopes, sizes, strict=True):
            # An infinite or undefined rate, as of a square root at zero, says nothing.
            trace, rounding = rows.traces + slot * at.TRACE_ROWS, where(size < inf, ROUNDING * size, 0.0) + LEAST_BAND
            stored += [(trace + at.RATE, where(abs(slope) < inf, slope, 0.0)), (trace + at.RESTING_BAND, rounding)]
        stored += [*enumerate(values, rows.values), *enumerate(whens, rows.whens), *enumerate(section, rows.section)]
        for row, value in [*stored, (at.INSIDE, inside), (at.SETTLED, settled), (at.UNGUARDED, unguarded)]:
            z[row] = value

    def _polish(self, z: Any) -> None:
        """Newton's method on the first guard within reach. SHIFT keeps what is left to go, if that is too far."""
        z[at.AIM], shift, at_zero = self._choose_aim(z)
        linear = abs(shift) <= LINEAR * z[at.LENGTH]
        shift = where(linear, shift, where(at_zero, 0.0, shift))
        z[at.SHIFT] = where(linear, 0.0, where(shift < inf, shift, 0.0))
        shift = where(linear, shift, 0.0)
        z[at.ORIGIN] += shift
        for i in self.moving:
            z[at.STATE + i] += where(linear, shift * z[self.rows.rates + i], 0.0)
        for slot in self.slots:
            z[self.rows.values + slot] = fma(shift, self._trace(z, slot)[at.RATE], z[self.rows.values + slot])
        for slot in range(self.code.DIRECTED):  # on the way here it may have risen through zero, or undone that
            trace, value = self._trace(z, slot), z[self.rows.values + slot]
            rate, band = trace[at.RATE], trace[at.RESTING_BAND]
            rising = (rate > band * z[at.URGENCY]) & (abs(value) < rate * _farthest(z)) & (z[at.AIM] != float(slot))
            z[self.rows.sides + slot] = where(rising, where(value > band, 1.0, -1.0), z[self.rows.sides + slot])
        self._blur(z, fma(_span(z), ROUNDING / 8.0, abs(shift) * BENDING))

    def _choose_aim(self, z: Any) -> tuple[Value, Value, Value]:
        """The first guard that is closing within reach, the time to its zero, and whether only rounding is left."""
        rows, aim, shift, excess = self.rows, z[at.AIM], inf, inf
        near, far = 2.0 * z[at.REACH] * z[at.LENGTH], _farthest(z)
        for slot in self.slots:
            side, trace = z[rows.sides + slot], self._trace(z, slot)
            rate, aimed = trace[at.RATE], z[at.AIM] == float(slot)
            wait = -z[rows.values + slot] / rate
            closing = (side > 0.0) & (rate < 0.0) if slot < self.code.DIRECTED else side * rate < 0.0
            unknown = aimed & (rate == 0.0)  # only steps can find its zero, so the arrival must not go past it
            closing, wait = closing | unknown, where(unknown, 0.0, wait)
            first = closing & (-far < wait) & (wait < minimum(where(aimed, far, near), shift))
            shift, aim = where(first, wait, shift), where(first, float(slot), aim)
            excess = where(first, fma(abs(z[rows.values + slot]), SAFETY, -trace[at.RESTING_BAND]), excess)
        return aim, shift, excess <= 0.0

    def _blur(self, z: Any, time: Value) -> None:
        """What moves within the arrival's uncertainty still counts as zero after a reset has stopped it."""
        for i in self.moving:
            speed = abs(z[self.rows.rates + i])
            z[self.rows.blur + i] = maximum(where(speed < inf, speed * time, 0.0), z[self.rows.blur + i])
        for slot in self.slots:
            trace = self._trace(z, slot)
            # A guard in the steps' band stays at zero, as does one just outside it that is the aim or lies past zero.
            size, band = abs(value := z[self.rows.values + slot]), z[self.rows.bands + slot]
            taken = (z[self.rows.sides + slot] * value <= 0.0) | (z[at.AIM] == float(slot))
            kept = where((size <= where(taken, SAFETY * band, band)) & (z[at.SHIFT] == 0.0), size + size, 0.0)
            trace[at.RESTING_BAND] = maximum(kept, fma(abs(trace[at.RATE]), time, trace[at.RESTING_BAND]))

    def _place_guards(self, z: Any) -> None:
        """Each guard's band, and its heading: its sign, or at zero the way that it clearly moves, if it does."""
        window = _window(z)
        for slot in self.slots:
            trace, value = self._trace(z, slot), z[self.rows.values + slot]
            rate = trace[at.RATE]
            band = fma(abs(rate), window, trace[at.RESTING_BAND])
            way = where(abs(value) <= band, where(abs(rate) > trace[at.RESTING_BAND] * z[at.URGENCY], rate, 0.0), value)
            trace[at.HEADING] = trace[at.NEXT_SIDE] = heading = where(way > 0.0, 1.0, where(way == 0.0, 0.0, -1.0))
            turned = where(heading == z[self.rows.sides + slot], at.AWAY, at.TURNED)
            nearness = where(abs(value) <= SAFETY * band, at.NEARLY, turned)
            trace[at.BAND], trace[at.NEARNESS] = band, where(abs(value) <= band, at.AT_ZERO, nearness)

    def _survey_arrival(self, z: Any) -> None:
        """A guard plainly fires if it is the aim and is driven through zero, while all others are away."""
        notable, due = 0.0, at.UNCLEAR
        for slot, place in enumerate(self.code.FIRST_EVENTS):
            trace, side = self._trace(z, slot), z[self.rows.sides + slot]
            notable += where(trace[at.NEARNESS] == at.AWAY, 0.0, 1.0)
            if place is not None:
                driven = trace[at.HEADING] * (maximum(side, 0.0) if slot < self.code.DIRECTED else side) < 0.0
                aimed = (z[at.AIM] == float(slot)) & (trace[at.NEARNESS] == at.AT_ZERO)
                due = where(aimed & driven, place, due)
        calm = (z[at.AIM] == NONE) & (notable == 0.0)
        z[at.OUTLOOK] = where(calm, at.CALM, where((z[at.LENGTH] > 0.0) & (notable == 1.0), due, at.UNCLEAR))

    def _survey_entry(self, z: Any) -> None:
        """A guard cannot fire if it is away from zero, or rises from there when it fires by falling."""
        outlook = where((z[at.INSIDE] != 0.0) & (z[at.UNGUARDED] == 0.0), at.CALM, at.UNCLEAR)
        for slot, place in enumerate(self.code.FIRST_EVENTS):
            trace = self._trace(z, slot)
            rises = (trace[at.NEARNESS] == at.AT_ZERO) & (trace[at.HEADING] > 0.0) & (slot < self.code.DIRECTED)
            alone = at.UNCLEAR if place is None else where(outlook == at.CALM, place, at.UNCLEAR)
            outlook = where((trace[at.NEARNESS] < at.NEARLY) | rises, outlook, alone)
        z[at.OUTLOOK] = outlook


def _farthest(z: Any) -> Value:
    """How far an aim is sought. A polynomial that passed its test by chance can miss by more than the reach."""
    return 2.0 * maximum(z[at.REACH], LONGEST_REACH) * z[at.LENGTH]


def _window(z: Any) -> Value:
    return ROUNDING * maximum(abs(z[at.ORIGIN]), abs(z[at.START_TIME]))


def _span(z: Any) -> Value:
    """A time over which the flow is smooth. One that is a polynomial allows a step far longer than the run so far."""
    return minimum(z[at.STEP] * sqrt(minimum(z[at.SIZE], 1.0)), z[at.ORIGIN] - z[at.START_TIME])


class Resetter:
    """One event's reset. `code` is its generated module."""

    def __init__(self, layout: Layout, code: SimpleNamespace) -> None:
        self.rows, self.shown, self.code = layout.rows, layout.shown, code

    def reset(self, z: Any) -> None:
        over_lanes(self._assign, z, registers=INTERLEAVE)

    def _assign(self, z: Any) -> None:
        values, terms = self.code.reset(z[at.ORIGIN], z[at.STATE :], z[self.rows.parameters :])
        for i, value, size in zip(self.code.CHANGED, values, terms, strict=True):
            z[at.STATE + i] = value
            if i < self.shown:
                of_time = where(z[self.rows.rates + i] != 0.0, z[self.rows.blur + i], 0.0)
                z[self.rows.blur + i] = maximum(of_time, size * (0.25 * ROUNDING))
