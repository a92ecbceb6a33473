"""An ensemble: a model, its values and its settings, checked and ready to run any range of members."""

import dataclasses
import math
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from saltus.codegen.evaluate import evaluator
from saltus.description.model import Model, as_model
from saltus.ensemble import pilot
from saltus.ensemble.assignment import Assignment, by_name
from saltus.ensemble.columns import Columns, read_columns
from saltus.ensemble.settings import Settings
from saltus.errors import SaltusError, suggest
from saltus.kernel import job as at
from saltus.kernel.chunk import Chunk, Orders
from saltus.kernel.drivers import cuda
from saltus.kernel.drivers.cpu import run_chunk
from saltus.kernel.program import Program
from saltus.kernel.snapshot import Snapshot
from saltus.values.kinds import Floats
from saltus.values.members import Members


class Ensemble:
    """Building one refuses bad input, and runs the pilot that fixes `settings.step`. It can be pickled.

    `shape` gives the result's dimensions, and members are numbered through them in C order.
    """

    def __init__(self, model: Model, values: Mapping[Any, Any], settings: Settings) -> None:
        self.model, self.values, self.settings = as_model(model), by_name(values), settings
        self.assignment = Assignment(model, self.values, settings)
        self.outputs = self._outputs()
        limits = {name: value for name in ("start_time", "until") if np.ndim(value := getattr(settings, name))}
        self.members = Members(self.assignment.numbers | limits, settings.samples, settings.sampling, settings.seed)
        self.shape = {self.variable(name): len(axis) for name, axis in self.members.axes.items()}
        self.shape["member"], self.size = self.members.count, self.members.size
        self.orders = Orders(
            tolerance=settings.tolerance,
            start_mode=list(model.modes).index(self._start_mode()),
            max_events=settings.max_events,
            max_steps=settings.max_steps or 0,
            crossings=settings.crossings or 0,
            keep=settings.keep,
            log_length=settings.record_events,
            times=np.empty(0) if settings.times is None else settings.times,
            sources=self.assignment.sources,
        )
        # Steps computed in lanes that held a member, and in all lanes, by `run` in this process.
        self.lane_steps = np.zeros(2, np.int64)
        if settings.step is None:
            self.settings = settings.replace(step=self._pilot())

    def variable(self, name: str) -> str:
        """What the results call a value that varies."""
        return f"initial_{name}" if name in self.assignment.starts else name

    def annotate(self, result: Any) -> Any:
        """A study that derives from this class adds here what it knows before the run, to any result or frame."""
        return result

    def describe(self, name: str) -> dict[str, Any] | None:
        """Likewise the attributes of a variable that its `run` adds."""
        return None

    def dimensions(self, name: str) -> tuple[str, ...] | None:
        """Likewise that variable's dimensions after `member`."""
        return None

    @property
    def program(self) -> Program:
        given = self.assignment
        laws = tuple(
            (name, tuple(law.items()) if isinstance(law, Mapping) else law) for name, law in given.laws.items()
        )
        return _program(
            self.model, laws, tuple(given.constants), tuple(given.held), self.outputs, bool(self.orders.crossings)
        )

    def run(self, start: int, stop: int, interrupt: threading.Event | None = None) -> Columns:
        """Run members `start` to `stop` in this thread. Setting `interrupt` raises the driver's Interrupted soon."""
        values, index = self.members.between(start, stop)
        return self.varied(values) | self.run_values(values, index, interrupt)

    def varied(self, values: Mapping[str, Any]) -> Columns:
        """Those of some members' values that the result stores for each member."""
        return {self.variable(name): values[name] for name in (*self.members.arrays, *self.members.drawn)}

    def run_values(self, values: Mapping[str, Any], index: Any, interrupt: threading.Event | None = None) -> Columns:
        """Run members whose numbers are all given, unchecked, as a solver does. `index` selects their random draws."""
        return read_columns(self._run_chunk(self.orders, self._for_kernel(values, index), None, interrupt), values)

    def run_to_pause(
        self,
        values: Mapping[str, Any],
        index: Any,
        time: Any = math.inf,
        crossings: int = 0,
        resumed: Snapshot | None = None,
    ) -> tuple[Columns, Snapshot]:
        """The same, but a member pauses before its first step from `time` on, or after that many `crossings`.

        Its status is then −1, and it is in the Snapshot. Those in `resumed` go on exactly as if they had never paused.
        """
        orders = dataclasses.replace(self.orders, pause_crossings=crossings)
        chunk = self._run_chunk(orders, self._for_kernel(values, index) | {" pause_time": time}, resumed, None)
        return read_columns(chunk, values), chunk.snapshot()

    def _run_chunk(
        self, orders: Orders, values: Mapping[str, Any], resumed: Snapshot | None, interrupt: threading.Event | None
    ) -> Chunk:
        contents = self.program, orders, len(values[" draw_index"]), values
        if self.settings.device == "cuda" and len(values[" draw_index"]):
            cuda.run_chunk(chunk := Chunk(*contents, allocate=cuda.host_heap, resumed=resumed))
        else:
            self.lane_steps += run_chunk(chunk := Chunk(*contents, resumed=resumed), interrupt)
        return chunk

    def _for_kernel(self, values: Mapping[str, Any], index: Any) -> dict[str, Any]:
        settings = self.settings
        start, until = values.get("start_time", settings.start_time), values.get("until", settings.until)
        extra = {
            " start_time": start,
            " until": until,
            " draw_index": index,
            " period": math.inf,
            " step": settings.step,
        }
        for source in self.orders.sources:
            if source.kind == at.SIGNAL:
                extra[source.parameter] = values.get(source.parameter.removesuffix(" 0"), 0)
        if settings.crossings:
            drawn = {source.parameter: None for source in self.orders.sources}
            *state, extra[" period"] = _embedding(self.model)({**values, **drawn, "time": start})
            if not np.all(extra[" period"] > 0):
                raise SaltusError(
                    f"The section's period is {np.min(extra[' period'])} for some members. Keep it above 0."
                )
            extra |= dict(zip(map(str, self.model.states), state, strict=True))
        return {**values, **extra}

    def _pilot(self) -> float:
        # Beyond one member the step does not depend on `samples`, so that more of them keep the first ones' results.
        few = self.size <= (1 if self.settings.samples else pilot.MEMBERS)
        most = pilot.MAP_MEMBERS if self.members.cells >= pilot.LARGE_MAP else pilot.MEMBERS
        values, index = self.members.between(0, self.size) if few else self.members.scattered(most)
        values = self._for_kernel(values, index)
        starts = np.broadcast_to(values[" start_time"], index.shape)

        def trial(members: Any, steps: Floats, spans: Floats, most: int) -> tuple[Floats, Floats]:
            own = {name: value[members] if np.ndim(value) else value for name, value in values.items()}
            orders = dataclasses.replace(self.orders, max_steps=most, keep=0, log_length=0, times=np.empty(0))
            own |= {" step": steps, " until": starts[members] + spans}
            chunk = Chunk(self.program, orders, len(members), own, watching=False)
            run_chunk(chunk)
            return chunk.parts["finals"][at.FINAL_TIME] - starts[members], chunk.parts["finals"][at.FINAL_STEPS]

        return pilot.choose_step(values[" until"] - starts, trial, few)

    def _outputs(self) -> tuple[str, ...]:
        wanted, known = self.settings.outputs, self.model.outputs
        for name in set(wanted or ()) - set(known):
            raise SaltusError(f"The model has no output {name!r}. {suggest(name, known)}")
        if wanted is None:
            return () if self.settings.crossings else tuple(known)
        return tuple(name for name in known if name in wanted)

    def _start_mode(self) -> str:
        model, mode = self.model, self.settings.start_mode
        if mode is None and self.settings.crossings and model.section:
            targets = list(dict.fromkeys(e.target for e in model.events if e.name == model.section.event))
            if len(targets) > 1 and next(iter(model.modes)) not in targets:
                if "contacts" in model.metadata:  # a mechanism's mode then follows from its state
                    return targets[0]
                raise SaltusError(f"The section leads to the modes {', '.join(targets)}. Choose one with start_mode=.")
            mode = targets[0] if len(targets) == 1 else None
        if mode is not None and mode not in model.modes:
            raise SaltusError(f"start_mode is {mode!r}, which the model lacks. {suggest(mode, model.modes)}")
        return mode or next(iter(model.modes))


@lru_cache(maxsize=256)
def _program(model: Model, laws: tuple[Any, ...], *rest: Any) -> Program:
    return Program(model, {name: dict(law) if isinstance(law, tuple) else law for name, law in laws}, *rest)


@lru_cache(maxsize=256)
def _embedding(model: Model) -> Callable[[Mapping[str, Any]], list[Floats]]:
    """The state on the section from its coordinates, and then the section's period."""
    assert model.section
    return evaluator(model, [*model.section.embed.values(), model.section.period or math.inf])
