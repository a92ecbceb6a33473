"""The return map of listed members, with traps that end a member inside the kernel."""

import contextlib
import dataclasses
import math
import threading
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from saltus.campaign.execution import default_threads
from saltus.description.expressions import branches, time
from saltus.description.model import Model
from saltus.ensemble.columns import Columns
from saltus.ensemble.ensemble import Ensemble
from saltus.ensemble.settings import Settings
from saltus.ensemble.sources import is_source
from saltus.errors import SaltusError
from saltus.studies.grouping import Ints, places_by_value
from saltus.values.kinds import Floats
from saltus.values.members import Members
from saltus.variational.closing import close_loop

# A catalogue holds the attractors of every setting of the parameters at once.
MOST_SETTINGS = 2**18
# Members in one call of the kernel when a walk is shared between threads, and crossings that they may keep in all.
_BATCH, _MOST_KEPT = 2048, 2**20
# A coordinate's scale is no less than this share of its starts', or of the largest coordinate's.
_LEAST_SHARE = 0.01


def fixed_model(model: Model, values: Mapping[Any, Any]) -> tuple[Model, dict[Any, Any]]:
    """The same ensemble with laws built in and constant inputs as parameters. What has no attractors is refused."""
    for name, value in values.items():
        if is_source(value):
            raise SaltusError(
                f"{name} is a signal or is drawn anew during the run, so members have no attractors to settle on. "
                "Use the study risk for the probability of an outcome."
            )
    model, values = close_loop(model, values, on_section=True)
    assert model.section
    formulas = [*model.section.coordinates.values(), *(rate for flow in model.modes.values() for rate in flow.values())]
    for event in model.events:
        formulas += [event.when, *event.reset.values(), *branches({} if event.guard is None else event.guard)]
    if model.section.event and time in model.dependencies(formulas):
        raise SaltusError(
            f"The model depends on time, so the section at {model.section.event!r} does not hold its whole state. "
            "Give period=, the period of the forcing."
        )
    return _without_inputs(model), values


@lru_cache(maxsize=32)
def _without_inputs(model: Model) -> Model:
    constants = dict.fromkeys(model.inputs, 0.0)
    return model.replace(inputs=(), parameters={**model.parameters, **constants}) if constants else model


@lru_cache(maxsize=64)
def trap_model(model: Model, slots: int) -> Model:
    """A member is `converged` at a crossing in a trap's mode with |R (x − c)| ≤ 1. All traps are empty by default."""
    assert model.section
    mode, coordinates = sp.Symbol("saltus_mode"), list(model.section.coordinates.values())
    size, parameters, traps = len(coordinates), dict[sp.Symbol, Any](), []
    for slot in range(slots):
        own_mode, *numbers = map(sp.Symbol, _trap_names(slot, size))
        offsets = [x - centre for x, centre in zip(coordinates, numbers, strict=False)]
        rows = [sp.S.Zero] * size
        for i, j, entry in zip(*np.triu_indices(size), numbers[size:], strict=True):
            rows[i] += entry * offsets[j]
        traps.append(sp.Eq(mode, own_mode) & (sp.Add(*[row**2 for row in rows]) <= 1))
        parameters |= {own_mode: -1.0} | dict.fromkeys(numbers, 0.0)
    return model.replace(
        parameters={**model.parameters, **parameters},
        definitions={**model.definitions, mode: {name: number for number, name in enumerate(model.modes)}},
        section=dataclasses.replace(model.section, settled=sp.Or(model.section.settled, *traps)),
    )


def _trap_names(slot: int, size: int) -> list[str]:
    return [f"saltus_trap{slot}_{k}" for k in range(1 + size + size * (size + 1) // 2)]


class Walker:
    """Members are points on the section, each with a *setting*: a row of `table`, the parameters that vary.

    `model` comes from `fixed_model`, and `members` are the whole ensemble's.
    """

    def __init__(self, model: Model, members: Members, settings: Settings) -> None:
        assert model.section and settings.crossings
        self.model, self.members, self.settings, self.threads = model, members, settings, 1
        self.crossings = settings.crossings
        self.coordinates = list(model.section.coordinates)
        self.shared = {name: value for name, value in members.shared.items() if name not in self.coordinates}
        self.still = np.array([all(rate == 0 for rate in flow.values()) for flow in model.modes.values()])
        # Orbits closer than this share of their size are one. Differences over it are far above the map's noise.
        self.resolution = math.sqrt(settings.tolerance) / 4

        self.shape = (*map(len, members.axes.values()), members.count)
        own = [name for name in (*members.arrays, *members.drawn) if name not in self.coordinates]
        self.varying = [*(name for name in members.axes if name not in self.coordinates), *own]
        self.is_setting = np.array([*(name not in self.coordinates for name in members.axes), bool(own)])
        self.setting_shape = tuple(map(int, np.where(self.is_setting, self.shape, 1)))
        if (count := math.prod(self.setting_shape)) > MOST_SETTINGS:
            raise SaltusError(
                f"{', '.join(self.varying)} take {count:,} settings, each with attractors of its own, and the limit is "
                f"{MOST_SETTINGS:,}. Use fewer, or use the study risk for the probability of an outcome."
            )
        firsts = np.ravel_multi_index(np.unravel_index(np.arange(count), self.setting_shape), self.shape)
        self.table = self._numbers(firsts, self.varying)
        self.per_setting = members.size // count
        sample, _ = members.scattered(256)
        self._floor = _LEAST_SHARE * np.array([np.quantile(np.abs(sample[name]), 0.9) for name in self.coordinates])

    @contextlib.contextmanager
    def on_threads(self, threads: int | None) -> Iterator[None]:
        """Otherwise a walk takes one thread, since a sweep has threads of its own."""
        self.threads = threads or default_threads()
        try:
            yield
        finally:
            self.threads = 1

    def scale(self, sizes: Floats) -> Floats:
        """The size of each coordinate near points, by which distances are measured."""
        scale = np.maximum(np.abs(sizes), self._floor)
        largest = scale.max(axis=-1, keepdims=True)
        return np.where(largest > 0, np.maximum(scale, _LEAST_SHARE * largest), 1.0)

    def starts(self, flat: Ints) -> Floats:
        return self._numbers(flat, self.coordinates)

    def settings_of(self, flat: Ints) -> Ints:
        places = zip(np.unravel_index(flat, self.shape), self.is_setting, strict=True)
        return np.ravel_multi_index(tuple(place * counts for place, counts in places), self.setting_shape)

    def _numbers(self, flat: Ints, names: list[str]) -> Floats:
        """Draws come in ranges, so those of scattered members are taken from the blocks that hold them."""
        members, found = self.members, np.empty((len(flat), len(names)))
        *places, index = np.unravel_index(flat, self.shape)
        swept = {name: axis.values[place] for (name, axis), place in zip(members.axes.items(), places, strict=True)}
        for first, inside in places_by_value(index >> 16 << 16):
            values, _ = members.between(first, int(index[inside].max()) + 1)
            for column, name in enumerate(names):
                own = values[name][index[inside] - first] if np.ndim(values[name]) else values[name]
                found[inside, column] = swept[name][inside] if name in swept else own
        return found

    def points(self, columns: Columns, prefix: str = "") -> Floats:
        return np.stack([columns[prefix + name] for name in self.coordinates], axis=-1)

    def walk(
        self,
        points: Floats,
        settings: Ints,
        crossings: int,
        *,
        traps: Floats | None = None,
        interrupt: threading.Event | None = None,
        **changes: Any,
    ) -> Columns:
        """`traps` has the shape (settings, slots, numbers of a trap), and `changes` are fields of `Settings`."""
        if not len(points):
            some = self.walk(np.zeros((1, len(self.coordinates))), np.zeros(1, int), 1, until=self.settings.start_time)
            tails = {f"trajectory_{name}": np.empty((0, changes.get("keep", 0))) for name in self.coordinates}
            return {name: column[:0] for name, column in some.items()} | (tails if "keep" in changes else {})
        slots = 2 if traps is None else traps.shape[1]
        where = settings[0] if np.all(settings == settings[0]) else settings  # shared numbers need not travel
        values = self.shared | dict(zip(self.varying, self.table[where].T, strict=True))
        for slot, trap in enumerate([] if traps is None else traps.swapaxes(0, 1)):
            values |= dict(zip(_trap_names(slot, points.shape[1]), trap[where].T, strict=True))
        values |= dict(zip(self.coordinates, points.T, strict=True))
        chosen = self.settings.replace(crossings=crossings, samples=None, **changes)
        ensemble = Ensemble(trap_model(self.model, slots), values, chosen)
        size = min(_BATCH if self.threads > 1 else len(points), max(_MOST_KEPT // max(chosen.keep, 1), 1))
        spans = [(start, min(start + size, len(points))) for start in range(0, len(points), size)]
        if self.threads > 1 and len(spans) > 1:
            import dask

            run = dask.delayed(ensemble.run)
            parts = dask.compute(*(run(*span) for span in spans), scheduler="threads", num_workers=self.threads)
        else:
            parts = [ensemble.run(*span, interrupt) for span in spans]
        given = set(map(ensemble.variable, values)) - set(self.coordinates)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0] if name not in given}

    def restart(self, points: Floats, settings: Ints, modes: Ints, crossings: Ints, keep: int = 0) -> Columns:
        """Walk on from crossings, each in its own mode and for its own number of crossings, with no limit on time."""
        found: Columns = {}
        for mode, count in np.unique(np.column_stack([modes, crossings]), axis=0).tolist():
            own = np.flatnonzero((modes == mode) & (crossings == count))
            start_mode = list(self.model.modes)[mode]
            columns = self.walk(points[own], settings[own], count, start_mode=start_mode, until=math.inf, keep=keep)
            for name, column in columns.items():
                found.setdefault(name, np.empty((len(points), *column.shape[1:]), column.dtype))[own] = column
        return found
