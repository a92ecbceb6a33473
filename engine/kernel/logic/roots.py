"""Where one quintic polynomial turns, and where it is zero."""

from numba.extending import overload

from saltus.codegen.lanes import fma
from saltus.kernel.logic.jit import OPTIONS, logic
from saltus.kernel.polynomial import Quintic, derivative, powers, slope_and_bend_at_end, value

overload(fma, jit_options=OPTIONS)(lambda a, b, c: lambda a, b, c: a * b + c)
for _shared in (derivative, powers, slope_and_bend_at_end, value):
    logic(_shared)


@logic
def is_monotone(b: Quintic, margin: float) -> bool:
    way = 1.0 if b[5] > b[0] else -1.0
    return (
        (way * (b[1] - b[0]) > margin)
        and (way * (b[2] - b[1]) > margin)
        and (way * (b[3] - b[2]) > margin)
        and (way * (b[4] - b[3]) > margin)
        and (way * (b[5] - b[4]) > margin)
    )


@logic
def turns(b: Quintic, flat: float) -> tuple[int, float]:
    """How often the coefficients change direction, which bounds the extrema, and the direction that they start in."""
    count, first, last = 0, 0.0, 0.0
    for edge in (b[1] - b[0], b[2] - b[1], b[3] - b[2], b[4] - b[3], b[5] - b[4]):
        if abs(edge) > flat:
            direction = 1.0 if edge > 0.0 else -1.0
            count += direction == -last
            first, last = direction if first == 0.0 else first, direction
    return count, first


@logic
def root(p: Quintic, low: float, high: float, side: float, small: float) -> float:
    """The one zero between `low`, where p has the sign `side`, and `high`.

    Bisection keeps the bracket, and Newton's guess replaces the midpoint whenever it lies inside. It ends
    with a correction that is `small`, relative to the root.
    """
    slope, at_low, at_high = derivative(p), value(p, low), value(p, high)
    # The chord's zero, unless p starts so near zero that the chord would lead to a zero of mere rounding there.
    x = low + (high - low) * (at_low / (at_low - at_high) if side * at_low > -1e-3 * side * at_high else 0.5)
    for _ in range(64):
        if not low < x < high:
            x = 0.5 * (low + high)
        height = value(p, x)
        if side * height > 0.0:
            low = x
        else:
            high = x
        change = height / value(slope, x)
        x -= change
        if abs(change) <= small * x and low <= x <= high:
            return x
    return high
