"""The options of a run, checked once."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from saltus.description.arguments import assign
from saltus.description.expressions import as_label
from saltus.errors import SaltusError, suggest
from saltus.values.kinds import as_count, as_number, as_numbers, as_positive

SAMPLINGS = ("random", "sobol", "latin")
DEVICES = ("cpu", "cuda")
# The estimate of a step's error is cautious: at this tolerance the biped is within 1e-8 after ten strides.
DEFAULT_TOLERANCE = 5e-8
# Below the first, rounding is larger than the error asked for; above the second, error estimates stop holding.
TOLERANCES = (1e-14, 1e-3)

# The kernel counts in floats, and a member's log and kept crossings are held whole.
LARGEST_COUNTS = {"max_events": 2**53, "max_steps": 2**53, "crossings": 2**53, "record_events": 10**8, "keep": 10**8}
# Times within 1e-14 of their size coincide. From this start on, that blurs a run shorter than this share of it.
LATE_START, SHORTEST_SHARE = 1e10, 1e-8

_SPELLINGS = {"pseudorandom": "random", "lhs": "latin", "latinhypercube": "latin"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Settings:
    """Everything but the model and its values that decides a result. `simulate` documents the fields.

    With `crossings`, the run is a return map: section coordinates take the place of states, a member ends at that
    many crossings, and the last `keep` of them are stored.
    """

    until: Any = math.inf
    samples: int | None = None
    sampling: str = "random"
    seed: int = 0
    tolerance: float = DEFAULT_TOLERANCE
    step: float | None = None
    start_time: Any = 0.0
    start_mode: str | None = None
    max_events: int = 1_000_000
    max_steps: int | None = None
    times: Any = None
    record_events: int = 0
    outputs: Sequence[str] | None = None
    crossings: int | None = None
    keep: int = 0
    device: str = "cpu"

    @classmethod
    def of(cls, **options: Any) -> "Settings":
        """Settings from keyword options, where None stands for the default."""
        known = [field.name for field in dataclasses.fields(cls)]
        for name in options.keys() - set(known):
            raise SaltusError(f"There is no option {name!r}. {suggest(name, known)}")
        return cls(**{name: value for name, value in options.items() if value is not None})

    def replace(self, **changes: Any) -> "Settings":
        return dataclasses.replace(self, **changes)

    def __post_init__(self) -> None:
        for name in ("samples", "max_events", "max_steps", "crossings"):
            if getattr(self, name) is not None:
                assign(self, **{name: as_count(getattr(self, name), name)})
        for name in ("seed", "record_events", "keep"):
            assign(self, **{name: as_count(getattr(self, name), name, least=0)})
        for name, largest in LARGEST_COUNTS.items():
            if (getattr(self, name) or 0) > largest:
                raise SaltusError(f"{name} is {getattr(self, name):,}. Give at most {largest:,}.")
        if not isinstance(self.outputs, Iterable | None):
            raise SaltusError(f"outputs is {self.outputs!r}. Give a list of the outputs' names, or [] for none.")
        sampling = "".join(filter(str.isalpha, str(self.sampling).lower()))
        assign(
            self,
            sampling=_choice("sampling", _SPELLINGS.get(sampling, sampling), SAMPLINGS),
            device=_choice("device", "cuda" if self.device == "gpu" else self.device, DEVICES),
            start_mode=None if self.start_mode is None else as_label(self.start_mode, "The start_mode"),
            tolerance=as_positive(self.tolerance, "tolerance"),
            step=None if self.step is None else as_positive(self.step, "step"),
            outputs=(self.outputs,)
            if isinstance(self.outputs, str)
            else None
            if self.outputs is None
            else tuple(map(str, self.outputs)),
        )
        if not TOLERANCES[0] <= self.tolerance <= TOLERANCES[1]:
            raise SaltusError(f"tolerance is {self.tolerance}. Give one from {TOLERANCES[0]} to {TOLERANCES[1]}.")
        if self.keep > (self.crossings or 0):
            raise SaltusError(f"keep is {self.keep}, more than the {self.crossings or 0} crossings. Lower it.")
        if self.keep and self.times is not None:
            raise SaltusError("keep and times both fill the trajectory variables. Ask for one of them.")
        self._check_times()

    def _check_times(self) -> None:
        endless = self.crossings and isinstance(self.until, float) and self.until == math.inf
        for name in ("start_time",) if endless else ("start_time", "until"):
            value = getattr(self, name)
            assign(self, **{name: as_numbers(value, name) if np.ndim(value) else as_number(value, name)})
        if np.ndim(self.until) and np.ndim(self.start_time) and len(self.until) != len(self.start_time):
            raise SaltusError(f"until has {len(self.until)} values and start_time {len(self.start_time)}. Match them.")
        span, start = self.until - self.start_time, np.abs(self.start_time)
        if np.any(span < 0):
            raise SaltusError("until must be at or after start_time, for each member. Runs go forward in time.")
        if np.any((start > LATE_START) & (span > 0) & (span < SHORTEST_SHARE * start)):
            raise SaltusError(f"Floats near start_time {np.max(start):g} are too coarse for this run. Count from 0.")
        if self.times is not None:
            times = as_numbers(np.atleast_1d(self.times), "times")
            if (np.diff(times) <= 0).any():
                raise SaltusError("times must increase. Sort them and remove repeats.")
            first, last = np.min(self.start_time), np.max(self.until)
            slack = 4 * np.finfo(float).eps * np.abs(times).max()
            if times[0] < first - slack or times[-1] > last + slack:
                raise SaltusError(f"times run from {times[0]} to {times[-1]}, outside the run's {first} to {last}.")
            assign(self, times=times)


def _choice(name: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise SaltusError(f"{name} is {value!r}. {suggest(value, choices)}")
    return value
