"""What the kernel asks of an explicit Runge-Kutta method."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from saltus.codegen.lanes import Value
from saltus.kernel.polynomial import Quintic


class Stage(NamedTuple):
    """The state at `node`, a share of the step, is its start plus its length times `weights` on the earlier rates."""

    node: float
    weights: Sequence[float]
    sampled: bool = False  # whether it is accurate enough to say something about a guard


class Method(ABC):
    """To add a method, give these. All arithmetic is on lanes, and a sequence of values has one for each stage.

    1. `stages` begins with the step's start, whose rates are known, and ends with its end.
    2. `estimates` and `error` give the step's error, which halving the step divides by 2 ** `order`.
    3. `polynomial`, `misfit`, `roughness`, `spread`, `bow` and `ahead` follow a quantity from the sampled stages.
    4. `interpolant` gives the state within the step, from the rates at `stages` and then at `interpolant_stages`.
    """

    order: int
    stages: Sequence[Stage]
    interpolant_stages: Sequence[Stage]
    coefficients: int  # of the interpolant, for each state

    @abstractmethod
    def estimates(self, rates: Sequence[Value]) -> list[Value]:
        """Combinations of one state's rates that vanish with the error. Rounding enters each at about its own size."""

    @abstractmethod
    def error(self, squares: Sequence[Value]) -> Value:
        """The error per unit of time, from each estimate's weighted squares, summed over the states."""

    @abstractmethod
    def is_rough(self, squares: Sequence[Value]) -> Value:
        """Whether the estimates fail to fall with their order, as they do for noise."""

    @abstractmethod
    def polynomial(self, values: Sequence[Value]) -> Quintic:
        """A quantity's Bernstein coefficients over the step."""

    @abstractmethod
    def misfit(self, values: Sequence[Value], rounding: Value) -> Value:
        """An estimate of that polynomial's error, which is less than 16 times this. It does not magnify `rounding`."""

    @abstractmethod
    def roughness(self, values: Sequence[Value]) -> Value:
        """A quicker estimate of it, which can be small by chance."""

    @abstractmethod
    def spread(self, values: Sequence[Value]) -> list[Value]:
        """A few of the values, evenly spread from a quarter of the step to its end."""

    @abstractmethod
    def bow(self, values: Sequence[Value]) -> Value:
        """How far those stray from the chord between the step's ends."""

    @abstractmethod
    def ahead(self, values: Sequence[Value]) -> Value:
        """A rough forecast of the quantity, one such step after the end."""

    @abstractmethod
    def interpolant(self, rates: Sequence[Value], change: Value, length: Value) -> list[Value]:
        """One state's coefficients. The first is its change over the step, and the last bounds the error."""

    @abstractmethod
    def interpolate(self, coefficients: Sequence[Value], share: Value) -> Value:
        """That state's change up to a share of the step."""

    @abstractmethod
    def initial_slope(self, coefficients: Sequence[Value]) -> Value:
        """Its rate at the start, for each share of the step."""
