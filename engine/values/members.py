"""The numbers of an ensemble: which of them vary, along what, and what each member gets."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from saltus.errors import SaltusError
from saltus.values import sampling
from saltus.values.kinds import Axis, Floats, as_number, as_numbers, check_distribution, is_distribution

# A member's index is a float in the kernel, and exact up to here.
MOST_MEMBERS = 2**52


class Members:
    """Numbers, per-member arrays, axes and distributions by name. Members are numbered in C order: the cells of
    the axes, and within each cell `count` members, whose draws are the same in every cell.
    """

    def __init__(self, values: Mapping[Any, Any], samples: int | None, method: str, seed: int) -> None:
        self.method, self.seed = method, seed
        self.shared: dict[str, float] = {}
        self.arrays: dict[str, Floats] = {}
        self.axes: dict[str, Axis] = {}
        self.random: dict[str, Any] = {}
        self.joint: dict[tuple[str, ...], Any] = {}
        for name, value in values.items():
            if isinstance(name, tuple):
                self.joint[name] = self._checked_joint(name, value)
            elif isinstance(value, Axis):
                self.axes[name] = value
            elif is_distribution(value):
                self.random[name] = check_distribution(value, name)
            elif hasattr(value, "rvs") or hasattr(value, "icdf"):
                raise SaltusError(
                    f"{name} is given {value!r:.80}. Give a frozen scipy.stats distribution such as norm(0, 1), "
                    "or put a joint one under a tuple of names."
                )
            elif isinstance(value, list | tuple | range) or np.ndim(value):
                self.arrays[name] = as_numbers(value, f"The value of {name}")
            else:
                self.shared[name] = as_number(value, f"The value of {name}")

        lengths = {name: len(array) for name, array in self.arrays.items()} | ({"samples": samples} if samples else {})
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{name}: {length}" for name, length in lengths.items())
            raise SaltusError(f"The numbers of members disagree ({found}). Make them equal, or sweep with Axis.")
        if not lengths and self.drawn:
            raise SaltusError(f"{self.drawn[0]} is random, so say how many members to draw, as samples=1000.")
        self.count = next(iter(lengths.values()), 1)
        self.cells = math.prod(map(len, self.axes.values()))
        self.size = self.cells * self.count
        if self.size > MOST_MEMBERS:
            raise SaltusError(f"That is {self.size:.3g} members, and the limit is {MOST_MEMBERS:.3g}. Ask for fewer.")

    @property
    def drawn(self) -> list[str]:
        return [*self.random, *(name for names in self.joint for name in names)]

    def _checked_joint(self, names: tuple[str, ...], distribution: Any) -> Any:
        if not hasattr(distribution, "rvs") or callable(distribution):
            raise SaltusError(
                f"{names} needs a frozen joint distribution, such as scipy.stats.multivariate_normal(...)."
            )
        if (width := np.size(distribution.rvs(size=1, random_state=0))) != len(names):
            raise SaltusError(f"{names} is given a distribution of {width} variables. Give one of {len(names)}.")
        if self.method != "random" and not sampling.is_joint_normal(distribution):
            raise SaltusError(
                f"sampling={self.method!r} works for joint normals only, and {names} is not. Use 'random'."
            )
        return distribution

    def between(self, start: int, stop: int) -> tuple[dict[str, Any], Any]:
        """Every name's values for a range of members, and each one's index within its cell."""
        cells: Any
        first, length = start % self.count, stop - start
        if first + length <= self.count:
            index, cells = np.arange(first, first + length), start // self.count
            within = self._draw(self.method, first, first + length)
        else:
            cells, index = np.divmod(np.arange(start, stop), self.count)
            if length >= self.count:
                within = {name: column[index] for name, column in self._draw(self.method, 0, self.count).items()}
            else:
                tail, head = self._draw(self.method, first, self.count), self._draw(self.method, 0, stop % self.count)
                within = {name: np.concatenate([tail[name], head[name]]) for name in tail}
        return self._values(cells, index) | within, index

    def scattered(self, most: int) -> tuple[dict[str, Any], Any]:
        """Values for a few members from all over the ensemble. Their draws do not depend on how many there are."""
        places = np.arange(most if self.drawn else min(most, self.cells * (self.count if self.arrays else 1)))
        chance = np.random.default_rng(self.seed)
        cells = chance.permutation((places + chance.random(len(places))) * (self.cells / len(places))).astype(np.int64)
        index = ((places + 0.5) * (self.count / len(places))).astype(np.int64)
        return self._values(cells, index) | self._draw("random", 0, len(places)), places

    def _values(self, cells: Any, index: Any) -> dict[str, Any]:
        """An axis of signals gives each member's place along it."""
        values: dict[str, Any] = self.shared | {name: array[index] for name, array in self.arrays.items()}
        for name, axis in reversed(self.axes.items()):
            cells, place = np.divmod(cells, len(axis))
            values[name] = place if axis.holds_signals else axis.values[place]
        return values

    def _draw(self, method: str, start: int, stop: int) -> dict[str, Floats]:
        normal = [name for names, joint in self.joint.items() if sampling.is_joint_normal(joint) for name in names]
        quantiles = sampling.quantiles(method, self.seed, [*self.random, *normal], self.count, start, stop)
        drawn = {name: np.asarray(one.ppf(quantiles[name]), dtype=float) for name, one in self.random.items()}
        for names, joint in self.joint.items():
            if sampling.is_joint_normal(joint):
                columns = sampling.joint_normal(joint, [quantiles[name] for name in names])
            else:
                columns = sampling.joint_draws(joint, self.seed, names, start, stop)
            drawn |= dict(zip(names, columns, strict=True))
        return drawn
