"""The kinds of value that a state, a parameter or an input can be given."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from saltus.description.arguments import as_number as as_number
from saltus.description.arguments import assign
from saltus.errors import SaltusError

Floats = NDArray[np.float64]

# An axis is held in memory, as a coordinate; random values have no such limit.
LONGEST_AXIS = 100_000_000


def as_positive(value: Any, what: str) -> float:
    if (number := as_number(value, what)) <= 0:
        raise SaltusError(f"{what} is {value!r}. Give a number above zero.")
    return number


def as_count(value: Any, what: str, least: int = 1) -> int:
    number = value if isinstance(value, numbers.Integral) else as_number(value, what)
    if number != int(number) or int(number) < least:
        raise SaltusError(f"{what} is {value!r}. Give a whole number, at least {least}.")
    return int(number)


def as_numbers(values: Any, what: str) -> Floats:
    """A non-empty 1-D array of finite floats."""
    try:
        if np.asarray(values).dtype.kind in "cUSmM":  # dates and durations would lose their unit
            raise TypeError
        array = np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else np.asarray(values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise SaltusError(f"{what} must be real numbers, not {values!r:.80}.") from None
    if array.ndim != 1 or not array.size:
        raise SaltusError(f"{what} has shape {array.shape}. Give a 1-D array with at least one number.")
    if not (finite := np.isfinite(array)).all():
        first = int(np.argmin(finite))
        raise SaltusError(f"{what} holds {array[first]} at position {first}. Remove or replace it.")
    return array


@dataclass(frozen=True, eq=False)
class Signal:
    """A recorded input: linear between its samples, and zero outside them. Steps end at its samples."""

    times: Any
    values: Any

    def __post_init__(self) -> None:
        times, values = as_numbers(self.times, "A Signal's times"), as_numbers(self.values, "A Signal's values")
        if len(times) != len(values) or len(times) < 2:
            raise SaltusError(
                f"A Signal has {len(times)} times and {len(values)} values. Give as many of each, two or more."
            )
        if not (rising := np.diff(times) > 0).all():
            at = int(np.argmin(rising)) + 1
            raise SaltusError(
                f"A Signal's times must increase, but {times[at]} follows {times[at - 1]} at position {at}."
            )
        assign(self, times=times.copy(), values=values.copy())  # a loop may fill the same arrays again


@dataclass(frozen=True)
class Noise:
    """A smooth, stationary random input of mean zero: a function of seed, member and time alone.

    It is a cubic B-spline with independent normal coefficients. Its autocorrelation is close to a Gaussian curve,
    and falls to 1/e at a lag of `correlation_time`.
    """

    std: float
    correlation_time: float

    def __post_init__(self) -> None:
        if as_number(self.std, "The std of a Noise") < 0:
            raise SaltusError(f"The std of a Noise is {self.std}. Give zero or more.")
        assign(self, std=float(self.std))
        assign(self, correlation_time=as_positive(self.correlation_time, "The correlation_time of a Noise"))


class Axis:
    """A dimension of the ensemble, along which a value takes the given numbers or signals."""

    def __init__(self, values: ArrayLike | Sequence[Signal], labels: Sequence[Any] | None = None) -> None:
        self.values: Any
        if isinstance(values, Sequence) and values and all(isinstance(item, Signal) for item in values):
            self.values = tuple(values)
        else:
            self.values = as_numbers(values, "An Axis of numbers (or of signals alone)").copy()
        self.labels = None if labels is None else tuple(labels)
        if self.labels and not any(all(isinstance(x, kind) for x in self.labels) for kind in (str, numbers.Real)):
            raise SaltusError(f"An Axis has the labels {self.labels!r:.80}. Make them all text, or all numbers.")
        if self.labels is not None and not len(self.labels) == len(set(self.labels)) == len(self):
            raise SaltusError(f"An Axis has {len(self)} values and the labels {labels}. Give each its own label.")

    @property
    def holds_signals(self) -> bool:
        return isinstance(self.values, tuple)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Axis({self.values!r}, labels={self.labels!r})"


class Grid(Axis):
    """A dimension of `count` evenly spaced numbers from `start` to `stop`, both included."""

    def __init__(self, start: float, stop: float, count: int) -> None:
        self.start, self.stop = as_number(start, "A Grid's start"), as_number(stop, "A Grid's stop")
        self.count = as_count(count, "A Grid's count")
        if self.start == self.stop and self.count > 1:
            raise SaltusError(f"{self} has an empty range. Give different ends, or the plain number.")
        if self.count > LONGEST_AXIS:
            raise SaltusError(f"{self} is longer than the limit of {LONGEST_AXIS:,}. Draw from Uniform instead.")
        super().__init__(np.linspace(self.start, self.stop, self.count))

    def __repr__(self) -> str:
        return f"Grid({self.start}, {self.stop}, {self.count})"


@dataclass(frozen=True)
class Uniform:
    """Drawn once per member, evenly between `low` and `high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        assign(self, low=as_number(self.low, "A Uniform's low"), high=as_number(self.high, "A Uniform's high"))
        if self.low >= self.high:
            raise SaltusError(f"{self} has an empty range. Give low < high, or the plain number.")

    def ppf(self, quantiles: Floats) -> Floats:
        return self.low + (self.high - self.low) * quantiles


@dataclass(frozen=True)
class Normal:
    """Drawn once per member from a normal distribution."""

    mean: float
    std: float

    def __post_init__(self) -> None:
        assign(self, mean=as_number(self.mean, "A Normal's mean"), std=as_number(self.std, "A Normal's std"))
        if self.std < 0:
            raise SaltusError(f"{self} has a negative std. Give zero or more.")

    def ppf(self, quantiles: Floats) -> Floats:
        from scipy.special import ndtri  # slow to import, and most runs do without

        return self.mean + self.std * ndtri(quantiles)


def is_distribution(value: Any) -> bool:
    """Uniform, Normal, or a frozen scipy.stats distribution of one variable."""
    return hasattr(value, "ppf") and not callable(value) and not isinstance(value, type)


def check_distribution(distribution: Any, name: str) -> Any:
    if not isinstance(distribution, Uniform | Normal):
        with np.errstate(all="ignore"):
            median = distribution.ppf(0.5)
        if np.ndim(median) or not np.isfinite(median):
            raise SaltusError(f"The distribution of {name} has the median {median}. Give it valid scalar arguments.")
    return distribution


@dataclass(frozen=True)
class PerEvent:
    """A parameter drawn at the start, and afresh after each firing of `event`, such as the next ground height."""

    distribution: Any
    event: str

    def __post_init__(self) -> None:
        if not is_distribution(self.distribution):
            raise SaltusError(
                "PerEvent needs Uniform, Normal or a frozen scipy.stats distribution, such as norm(0, 1) or "
                f"rv_discrete(values=...)(), not {self.distribution!r}."
            )
        check_distribution(self.distribution, "a PerEvent")
