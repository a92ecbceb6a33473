"""The generated modules: one for a mode's motion, one for what is watched in it, and one for each reset.

Outputs have a module of their own, so that asking for them cannot change a bit of the motion.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import zip_longest

import sympy as sp

from saltus.codegen import calculus, primitives
from saltus.codegen.calculus import ROUNDING, Sizes
from saltus.codegen.lowering import Lowering
from saltus.codegen.source import Writer
from saltus.description.events import Event
from saltus.description.expressions import in_mode
from saltus.kernel.state import Layout
from saltus.kernel.system import System

# In the order of their numbers.
MODE_TASKS, WATCHING_TASKS = ("step", "arrive", "examine", "commit", "prepare"), ("read", "extremes", "sample")
# The time's share in a size. A band is 64 units in the last place, and a few are enough for one rounding.
TIME_SHARE = 0.125


@dataclass(frozen=True)
class Unit:
    """What is compiled together. `names` are its tasks' names by number, and it needs `hoisted` rows in a lane."""

    source: str
    names: Mapping[int, str]
    hoisted: int = 0


class _Motion:
    """A mode's graph, with its loads and the rates of the states that move."""

    def __init__(self, system: System, lowering: Lowering, flow: list[sp.Expr]) -> None:
        self.lowering, self.graph = lowering, lowering.graph
        self.every_rate = lowering.numbers(flow)
        self.moving = [i for i, rate in enumerate(self.every_rate) if rate != self.graph.zero]
        self.time, self.states = self.graph.load("t", False), self.loads("x", len(system.states))
        self.changing = [self.time, *(self.states[i] for i in self.moving)]
        self.writer, self._shown = Writer(self.graph, hoist=True), len(system.model.states)

    def loads(self, name: str, count: int) -> list[int]:
        return [self.graph.load(f"{name}[{i}]", False) for i in range(count)]

    def blurred(self) -> list[int]:
        """The states' sizes, with their blur `b`."""
        graph, per_rounding = self.graph, self.graph.constant(1 / ROUNDING)
        pairs = zip_longest(self.states, self.loads("b", self._shown), fillvalue=graph.zero)
        return [graph.add(graph.magnitude(x), graph.multiply(b, per_rounding)) for x, b in pairs]

    def read_by(self, results: list[int]) -> list[int]:
        needed = set(self.graph.needed(results))
        return [i for i in self.moving if self.states[i] in needed]

    def sizes(self, of_states: Sequence[int]) -> Sizes:
        of_time = self.graph.multiply(self.graph.constant(TIME_SHARE), self.graph.magnitude(self.time))
        return Sizes(self.graph, {self.time: of_time, **dict(zip(self.states, of_states, strict=True))})

    def add_in_two(self, name: str, results: list[int]) -> int:
        """Sines and cosines get a loop of their own, short enough for the processor to overlap its rounds."""
        waves = self.graph.waves(results)
        self.writer.add(f"{name}_waves", "t, x, p, c, w", [waves])
        self.writer.add(name, "t, x, p, c, w", [results], {node: f"w[{k}]" for k, node in enumerate(waves)})
        return len(waves)

    def add_arguments(self, results: list[int], found: list[primitives.Argument]) -> None:
        """`sizes` takes the states' sizes, and gives those of the results and the arguments, and then the arguments."""
        nodes = [argument.node for argument in found]
        sizes = self.sizes(self.loads("s", len(self.states)))
        self.writer.add("sizes", "t, x, p, c, s", [[*sizes([*results, *nodes]), *nodes]])
        self.writer.add("arguments", "t, x, p, c", [nodes])
        self.writer.add("exponents", "p, c", [[argument.exponent for argument in found]])


def mode_unit(system: System, layout: Layout, mode: str, first_task: int) -> Unit:
    flow, guards = system.flow(mode), system.guards(mode)
    formulas = [guard for guard, _ in guards]
    motion = _Motion(system, system.lowering(mode, [*flow, *formulas]), flow)
    rates, values = [motion.every_rate[i] for i in motion.moving], motion.lowering.numbers(formulas)
    found = primitives.arguments(motion.graph, [*rates, *values], motion.changing, switches=False)
    at_stages = [rates, [*rates, *values, *(argument.node for argument in found)]]
    waves = [motion.add_in_two(name, results) for name, results in zip(("flow", "sampled"), at_stages, strict=True)]
    motion.add_arguments([*rates, *values], found)
    _add_inspection(motion, system, mode, values)
    scales = motion.lowering.numbers(map(sp.Symbol, system.scales.values()))
    motion.writer.add("scales", "t, x, p, c", [scales])
    poles = [argument.users for argument in found if argument.kind == primitives.POLE]
    source = motion.writer.source(
        MOVING=motion.moving,
        READ=[motion.read_by(results) for results in at_stages],
        GUARDS=len(guards),
        DIRECTED=sum(directed for _, directed in guards),
        FIRST_EVENTS=system.first_events(mode),
        WITH_POLES=[slot for slot in range(len(guards)) if any(len(rates) + slot in users for users in poles)],
        KINDS=[argument.kind for argument in found],
        WAVES=waves,
        SCALES=len(scales),
        LONGEST=[system.states.index(name) for name in system.longest],
    )
    return Unit(f"{source}# {layout}\n", dict(enumerate(MODE_TASKS, first_task)), len(motion.writer.hoisted))


def _add_inspection(motion: _Motion, system: System, mode: str, values: list[int]) -> None:
    """What an instant needs. `b` is the states' blur, and `span` the time over which a rate's rounding adds up."""
    graph, lowering, section, events = motion.graph, motion.lowering, system.section, system.events[mode]
    rates = [motion.every_rate[i] for i in motion.moving]
    slopes = calculus.rates(graph, values, dict(zip(motion.changing, [graph.one, *rates], strict=True)))
    own = motion.blurred()
    whens = lowering.numbers(event.when for event in events)
    coordinates = lowering.numbers(section.coordinates.values() if section else [])
    (settled,) = lowering.numbers([section.settled if section else sp.false])

    def sizes_over(span: int, of_rates: Sequence[int]) -> Sizes:
        return motion.sizes(
            [graph.add(size, graph.multiply(span, rate)) for size, rate in zip(own, of_rates, strict=True)]
        )

    # Flow does not enter a mode, so neither the domain nor the events without guards concern an arrival.
    span = graph.load("span", False)
    entries = [k for k, event in enumerate(events) if event.guard is None and event.name not in system.switches.events]
    guarded = [graph.zero if k in entries else when for k, when in enumerate(whens)]
    sizes = sizes_over(span, [graph.magnitude(rate) for rate in motion.every_rate])
    flags = [graph.one, settled, graph.zero, span]
    motion.writer.add(
        "inspect_guards",
        "t, x, p, c, b, span, first",
        [rates, values, slopes, sizes(values), guarded, coordinates, flags],
    )

    span = graph.apply("where", graph.apply("<", graph.zero, graph.load("first", False)), _own_time(motion, span), span)
    sizes = sizes_over(span, motion.sizes(own)(motion.every_rate))
    inside = lowering.rounded(system.model.domain.get(system.shown(mode), sp.true), sizes, True, lambda _: False)
    # A condition on a guard that has just fired must not hold or fail by the last digit of its zero.
    for k in entries:
        whens[k] = lowering.rounded(events[k].when, sizes, False, system.is_threshold)
    unguarded = graph.sum_of_products([whens[k]] for k in entries)
    flags = [inside, settled, unguarded, span]
    motion.writer.add(
        "inspect", "t, x, p, c, b, span, first", [rates, values, slopes, sizes(values), whens, coordinates, flags]
    )


def _own_time(motion: _Motion, most: int) -> int:
    """The longest that a moving state takes to change by its own size, up to `most`: all that a start can tell."""
    graph, times = motion.graph, [motion.graph.zero]
    for i in motion.moving:
        time = graph.apply("divide", graph.magnitude(motion.states[i]), graph.magnitude(motion.every_rate[i]))
        times.append(graph.apply("where", graph.apply("<", time, graph.constant(math.inf)), time, graph.zero))
    return graph.apply("minimum", most, reduce(lambda a, b: graph.apply("maximum", a, b), times))


def watching_unit(system: System, layout: Layout, mode: str, outputs: Sequence[str], first_task: int) -> Unit:
    flow, formulas = system.flow(mode), [in_mode(system.outputs[name], mode) for name in outputs]
    motion = _Motion(system, system.lowering(mode, formulas), flow)
    values = motion.lowering.numbers(formulas)
    found = primitives.arguments(motion.graph, values, motion.changing, switches=True)
    steady = calculus.without_noise(motion.graph, values, motion.sizes(motion.blurred()))
    motion.writer.add("outputs", "t, x, p, c, b", [[*steady, *(argument.node for argument in found)]])
    motion.add_arguments(values, found)
    changing = [k for k, node in enumerate(values) if not set(motion.changing).isdisjoint(motion.graph.needed([node]))]
    kinds = [argument.kind for argument in found]
    source = motion.writer.source(
        MOVING=motion.moving, CHANGING=changing, KINDS=kinds, HOISTED=len(motion.writer.hoisted)
    )
    return Unit(f"{source}# {layout}\n", dict(enumerate(WATCHING_TASKS, first_task)))


def reset_unit(system: System, layout: Layout, event: Event, task: int) -> Unit:
    lowering = system.lowering(event.mode, list(event.reset.values()))
    writer = Writer(lowering.graph)
    values = lowering.numbers(event.reset.values())
    writer.add("reset", "t, x, p", [values, [calculus.terms(lowering.graph, value) for value in values]])
    source = writer.source(CHANGED=[system.states.index(state.name) for state in event.reset])
    return Unit(f"{source}# {layout}\n", {task: "reset"})
