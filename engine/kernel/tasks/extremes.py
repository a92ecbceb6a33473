"""The minima and maxima of outputs over a step, found on its interpolant.

The step is covered by intervals, each short enough for a quintic to resolve every output and the arguments of its
primitives. The quintic only places a peak, where the output itself is then computed.
"""

from functools import partial
from math import comb, inf, nan, sqrt
from typing import TYPE_CHECKING, Any

from saltus.codegen import primitives
from saltus.codegen.calculus import TINY
from saltus.codegen.lanes import Value, dots, floor, fma, maximum, minimum, where
from saltus.codegen.tracing import if_any, over_lanes, scratch, while_any
from saltus.kernel import state as at
from saltus.kernel.polynomial import Quintic, derivative, powers, value
from saltus.kernel.tasks.resolution import Hull, hides, hull

if TYPE_CHECKING:
    from saltus.kernel.tasks.watching import Watcher

# Scratch rows, in shares of the step. The interval is FROM to TO. The next will be WIDTH long, or CUT if that is less.
# One of SHORTEST passes whatever it shows. COUNT counts them. FAILED says that this one is not resolved. A switch is
# at SWITCH_AT, as a share of this interval, give or take SWITCH_BLUR.
FROM, TO, WIDTH, CUT, SHORTEST, COUNT, FAILED, SWITCH_AT, SWITCH_BLUR, ROWS = range(10)
FIRST_SHORTEST = 2.0**-46
# It grows by this factor each time that it is needed, so that an output that is only noise comes to an end.
GIVING_WAY = 1.1
# After this many intervals in one step, the extremes are given up as unknown.
MOST_INTERVALS = 1e7
# An output is resolved once its quintic's error is this share of its variation.
RESOLUTION = 1e-2
# An interval that is a small part of an output's whole range is still judged by this share of that range.
RANGE_SHARE = 1e-3
# The quintic's slope is this many times less sure near the ends of an interval, and so is a peak there.
AT_AN_END = 8.0
# A switch is leapt over if rounding and the interpolant's error place it to within this share of the step.
LONGEST_LEAP = 1e-5

# An interval is sampled at the extremes of the Chebyshev polynomial of degree six.
_COSINES = (1.0, sqrt(3) / 2, 0.5, 0.0, -0.5, -sqrt(3) / 2, -1.0)
NODES = [(1.0 - cosine) / 2 for cosine in _COSINES]


def _chebyshev(degree: int) -> list[float]:
    """The weights on the samples that give one Chebyshev coefficient."""
    turns = [degree * (6 - j) % 12 for j in range(7)]
    return [
        _COSINES[min(k, 12 - k)] / (6 if j in (0, 6) else 3) / (2 if degree in (0, 6) else 1)
        for j, k in enumerate(turns)
    ]


def _bernstein(place: int) -> list[float]:
    """The same for one Bernstein coefficient. The term of degree six is replaced by its value at both ends."""
    shares = [
        sum((-1) ** (n - i) * comb(2 * n, 2 * i) * comb(5 - n, place - i) for i in range(min(n, place) + 1))
        / comb(5, place)
        for n in range(6)
    ]
    return [sum(share * _chebyshev(n)[j] for n, share in enumerate([*shares, 1.0])) for j in range(7)]


_FIT = [*map(_bernstein, range(1, 5)), _chebyshev(5), _chebyshev(6)]


def fit(samples: list[Value]) -> Hull:
    """The term of degree five counts toward the error too, as that of degree six vanishes for an odd function."""
    changes = [sample - samples[0] for sample in samples[1:]]
    *inner, fifth, sixth = dots([(weights[1:], changes) for weights in _FIT])
    b1, b2, b3, b4 = (samples[0] + change for change in inner)
    return hull((samples[0], b1, b2, b3, b4, samples[-1]), fma(abs(fifth), 0.05, 2.0 * abs(sixth)))


def falling_zero(p: Quintic) -> Value:
    """Where a polynomial that is positive at 0 and negative at 1 is zero."""
    x, reach, slope = 0.5, 0.25, derivative(p)
    for _ in range(5):
        x, reach = x + where(value(p, x) > 0.0, reach, -reach), reach / 2
    low, high = x - 2 * reach, x + 2 * reach
    for _ in range(3):
        x = minimum(maximum(x - value(p, x) / value(slope, x), low), high)
    return x


class ExtremeFinder:
    """Phases get `samples` from one quantity's place on. After its samples there come its uncertainty and its peak."""

    def __init__(self, watcher: "Watcher") -> None:
        self.watcher, self.rows, self.width, self.outputs = watcher, watcher.rows, watcher.width, watcher.layout.outputs
        self._uncertainty, self._peak = len(NODES) * self.width, (len(NODES) + 1) * self.width
        self._switches = {kind: partial(self._check_switch, kind) for kind in (primitives.SWITCH, primitives.STAIRS)}

    def find(self, z: Any) -> None:
        samples, out = scratch(z, self._peak + self.width), scratch(z, self.width)
        over_lanes(self._search, z, self.watcher.new_work(z), scratch(z, ROWS), samples, out)

    def _search(self, z: Any, work: Any, walk: Any, samples: Any, out: Any) -> None:
        walk[FROM], walk[WIDTH], walk[CUT], walk[SHORTEST], walk[COUNT] = (
            0.0,
            z[at.WATCH_SHARE],
            inf,
            FIRST_SHORTEST,
            0.0,
        )
        while_any(lambda: _is_searching(z, walk), lambda: self._cover_interval(z, work, walk, samples, out))
        for output in range(self.outputs):
            low = z[self.rows.lows + output]
            z[self.rows.lows + output] = where(walk[COUNT] < MOST_INTERVALS, low, nan)

    def _cover_interval(self, z: Any, work: Any, walk: Any, samples: Any, out: Any) -> None:
        watcher, start, kinds = self.watcher, walk[FROM], self.watcher.code.KINDS
        walk[TO] = end = minimum(start + minimum(walk[WIDTH], walk[CUT]), z[at.WATCH_SHARE])
        walk[FAILED], walk[SWITCH_AT], walk[SWITCH_BLUR] = 0.0, inf, 0.0
        for k, node in reversed(list(enumerate(NODES))):
            watcher.evaluate(z, work, fma(end - start, node, start) if node < 1.0 else end, samples[k * self.width :])
        for place, uncertainty in enumerate(watcher.uncertainties(z, work), self._uncertainty):
            samples[place] = uncertainty
        for place, (kind, exponent) in enumerate(zip(kinds, watcher.exponents(z, work), strict=True), self.outputs):
            if kind in self._switches:
                over_lanes(self._switches[kind], walk, samples[place:])
            else:
                narrow = hides(kind, fit(self._samples(samples[place:])), samples[self._uncertainty + place], exponent)
                walk[FAILED] = where(narrow, 1.0, walk[FAILED])
        for output in range(self.outputs):
            phase = self._check_output if output in watcher.code.CHANGING else self._note_samples
            over_lanes(phase, z, z[output:], walk, samples[output:])
        passed = _is_searching(z, walk) & ((walk[FAILED] == 0.0) | (end - start <= walk[SHORTEST]))
        while_any(
            lambda: passed & (self._first_peak(samples) < inf),
            lambda: self._visit_peak(z, work, walk, samples, out, passed),
        )
        _advance(z, walk, passed)

    def _samples(self, own: Any) -> list[Value]:
        return [own[k * self.width] for k in range(len(NODES))]

    def _note_samples(self, z: Any, own: Any, walk: Any, samples: Any) -> None:
        """The step's very end is left to the next step or the instant there, which know the state exactly."""
        *values, last = self._samples(samples)
        searching = _is_searching(z, walk)
        own[self.rows.readings], samples[self._peak] = where(searching, last, own[self.rows.readings]), inf
        self._note(own, searching, [*values, where(walk[TO] < z[at.WATCH_SHARE], last, nan)])

    def _note(self, own: Any, lanes: Value, values: list[Value]) -> None:
        for row, extreme in ((self.rows.lows, minimum), (self.rows.highs, maximum)):
            found = own[row]
            for item in values:
                found = extreme(item, found)
            own[row] = where(lanes, found, own[row])

    def _check_output(self, z: Any, own: Any, walk: Any, samples: Any) -> None:
        self._note_samples(z, own, walk, samples)
        values = self._samples(samples)
        b, margin, low, high = fit(values)
        lowest, highest = minimum(b[5], own[self.rows.lows]), maximum(b[5], own[self.rows.highs])
        spread = maximum(*b) - minimum(*b)
        fine = fma(z[at.TOLERANCE], maximum(RANGE_SHARE * (highest - lowest), spread), samples[self._uncertainty])
        fine = where(fine < inf, fine, fma(z[at.TOLERANCE], spread, samples[self._uncertainty]))
        # The terms that estimate the error can both be small by chance, so it is extrapolated from the fourth too.
        (fourth,) = dots([(_chebyshev(4)[1:], [item - values[0] for item in values[1:]])])
        error = fma(fourth, 8.0 * fourth / (spread + TINY), margin)
        high, low = maximum(high, fma(error, 4.0, maximum(*b[1:5]))), minimum(low, fma(error, -4.0, minimum(*b[1:5])))
        beyond = ((high - fine > highest) | (low + fine < lowest)) & (spread > fine) & _is_searching(z, walk)
        # An output that has a value in only part of the interval ends somewhere in it.
        partly = (margin < inf) ^ True
        partly &= maximum(*(where(abs(item) < inf, 1.0, 0.0) for item in values)) > 0.0
        walk[FAILED] = where(partly | (margin > 4.0 * fma(spread, RESOLUTION, fine)), 1.0, walk[FAILED])

        def place_peak() -> None:
            rising = [b[k + 1] > b[k] for k in range(5)]
            turns = sum(where(rising[k] ^ rising[k + 1], 1.0, 0.0) for k in range(4))
            # The quintic's error counts squared in the value at its peak.
            doubt = error * where(minimum(abs(b[1] - b[0]), abs(b[5] - b[4])) < 0.05 * spread, AT_AN_END, 1.0)
            vague = (turns > 1.0) | (doubt * (doubt / spread) > 2.0 * fine)
            walk[FAILED] = where(beyond & vague, 1.0, walk[FAILED])
            way = where(rising[0], 1.0, -1.0)
            p = powers((way * b[0], way * b[1], way * b[2], way * b[3], way * b[4], way * b[5]))
            peak = falling_zero(derivative(p))
            record = value(p, peak) + margin > where(rising[0], highest, -lowest)
            samples[self._peak] = where(beyond & record & (turns == 1.0), peak, inf)

        if_any(beyond, place_peak)

    def _first_peak(self, samples: Any) -> Value:
        return minimum(*(samples[self._peak + output] for output in range(self.outputs)))

    def _visit_peak(self, z: Any, work: Any, walk: Any, samples: Any, out: Any, passed: Value) -> None:
        peak = self._first_peak(samples)
        self.watcher.evaluate(z, work, fma(walk[TO] - walk[FROM], minimum(peak, 1.0), walk[FROM]), out)
        for output in range(self.outputs):
            self._note(z[output:], passed & (peak < 1.0), [out[output]])
            samples[self._peak + output] = where(
                samples[self._peak + output] == peak, inf, samples[self._peak + output]
            )

    def _check_switch(self, kind: str, walk: Any, samples: Any) -> None:
        """An interval with a kink or a step inside fails. One that is inside or at an end shows where to cut."""
        (b, _, low, high), blur = fit(self._samples(samples)), samples[self._uncertainty]
        way, level = where(b[5] > b[0], -1.0, 1.0), 0.0
        inside = (low < -blur) & (high > blur)
        if kind == primitives.STAIRS:
            level, inside = way * floor(fma(way, b[0], blur)), floor(low + blur) < floor(high - blur)
        c0, c1, c2, c3, c4, c5 = (way * (entry - level) for entry in b)
        p = powers((c0, c1, c2, c3, c4, c5))
        reached = (c0 >= -blur) & (c5 <= blur) & (c0 > c5)
        walk[FAILED] = where(inside, 1.0, walk[FAILED])

        def locate() -> None:
            zero = where(c0 <= blur, 0.0, where(c5 >= -blur, 1.0, falling_zero(p)))
            width = 2.0 * blur / abs(value(derivative(p), zero))
            first = reached & (zero < walk[SWITCH_AT]) & (width * (walk[TO] - walk[FROM]) < LONGEST_LEAP)
            walk[SWITCH_AT], walk[SWITCH_BLUR] = (
                where(first, zero, walk[SWITCH_AT]),
                where(first, width, walk[SWITCH_BLUR]),
            )

        if_any(reached, locate)


def _is_searching(z: Any, walk: Any) -> Value:
    return (walk[FROM] < z[at.WATCH_SHARE]) & (walk[COUNT] < MOST_INTERVALS)


def _advance(z: Any, walk: Any, passed: Value) -> None:
    """After a failure, stop short of a switch, or leap over one that is at hand, or else try a quarter."""
    searching, start, length = _is_searching(z, walk), walk[FROM], walk[TO] - walk[FROM]
    switch, blur = walk[SWITCH_AT] * length, maximum(walk[SWITCH_BLUR] * length, walk[SHORTEST])
    known = walk[SWITCH_AT] < inf
    leaps = known & (switch < 3.0 * blur)
    # An interval that is not resolved can show a false switch at its end again and again, so some cuts are not made.
    known &= leaps | (walk[COUNT] > 8.0 * floor(walk[COUNT] / 8.0)) | (walk[COUNT] == 0.0)
    forced = passed & (walk[FAILED] > 0.0)
    walk[FROM] = where(passed, walk[TO], where(searching & leaps, start + switch + blur, start))
    grown = where(walk[CUT] < inf, walk[WIDTH], 2.0 * walk[WIDTH])
    walk[WIDTH] = maximum(where(passed, grown, where(known, walk[WIDTH], 0.25 * length)), 0.5 * walk[SHORTEST])
    walk[CUT] = where(passed | leaps, inf, where(known, switch - blur, inf))
    walk[SHORTEST] *= where(forced, GIVING_WAY, 1.0)
    walk[COUNT] += where(searching, 1.0, 0.0)
