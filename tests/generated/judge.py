"""Run one seed at default settings, and compare it with the exact answer."""

import time
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

import saltus as sl

from .case import PRECISION
from .catalogue import family, generate

# The members that run first and alone, and are then watched. A model that fails them could take hours on the rest.
FEW = 300
# Of a value and its origin: what some hundred steps can lose of a quantity that hardly moves.
ROUNDING = 1e-13
# Where trajectories are sampled, as shares of the run.
TIMES = np.array([0.137, 0.5, 0.83])


@dataclass
class Verdict:
    seed: int
    about: str
    model: str = ""  # its fingerprint
    members: int = 0
    undecidable: int = 0
    wrong: int = 0
    faults: list = field(default_factory=list)
    seconds: float = 0.0

    def __str__(self):
        return "\n    ".join([f"seed {self.seed}, {self.about}: {self.wrong} of {self.members} wrong", *self.faults])


def first(values, count):
    return {name: value[:count] if np.ndim(value) else value for name, value in values.items()}


def exact(variant, count, t):
    with np.errstate(all="ignore"):  # the answers compute both sides of each np.where
        answer = variant.case.exact(SimpleNamespace(**first(variant.case.values, count)), float(t))
    assert not np.isnan(answer.margin).any()
    return answer, np.broadcast_to(answer.margin > PRECISION, count)


def numbers(variant, expected, found):
    """Each comparison is (what, which members are wrong, found, expected)."""
    for name, (value, span) in expected.items():
        if name in found:
            got, origin = variant.inward(name, found[name]), variant.frames.get(name, (1, 0))[1]
            allowed = PRECISION * span + ROUNDING * (abs(value) + abs(origin))
            yield name, ~(abs(got - value) <= allowed) & ~np.isnan(value), got, value


def endings(variant, answer, result):
    statuses, modes = (result[name].flag_meanings.split() for name in ("status", "mode"))
    status = np.full(result.status.size, statuses.index("finished"))
    for name, mask in answer.ended.items():
        status[mask] = statuses.index(name)
    names = np.array(statuses, dtype=object)
    yield "status", result.status.values != status, names[result.status.values], names[status]
    yield "events", (result.events.values != answer.events) & (answer.events >= 0), result.events.values, answer.events
    for name, mask in answer.modes.items():
        inside = result["mode"].values == modes.index(name)
        yield f"in mode {name}", inside != mask, inside, mask
    # An output's own name is for its trajectory. Anything else that is expected must be in the result.
    expected = {"time": (variant.until, variant.until)} | answer.numbers
    found = {name: result[name].values for name in expected if name not in variant.case.outputs}
    if variant.bystander:
        start, found["bystander"] = variant.case.values["bystander"][: status.size], result.bystander.values
        growth = variant.bystander[1](variant.inward("time", result.time.values) / variant.until)
        expected["bystander"] = (start * growth, start * np.ptp(variant.bystander[1](np.linspace(0, 1, 20))))
    yield from numbers(variant, expected, found)


def trajectories(variant, result):
    for i, share in enumerate(TIMES):
        answer, decidable = exact(variant, result.status.size, share * variant.until)
        running = decidable & ~np.any([np.zeros_like(decidable), *answer.ended.values()], axis=0)
        names = [name for name in answer.numbers if f"trajectory_{name}" in result and name != "time"]
        found = {name: result[f"trajectory_{name}"].isel(output_time=i).values for name in names}
        for name, wrong, got, value in numbers(variant, answer.numbers, found):
            yield f"{name} at {share} of the run", wrong & running, got, value


def same_bits(what, result, other):
    for name in sorted(result.data_vars.keys() & other.data_vars.keys()):
        a, b = result[name].values, other[name].values
        yield f"{name} {what}", (a != b) & ~(np.isnan(a) & np.isnan(b)), b, a


def run(variant, model, values, count, **options):
    if variant.step:
        options.setdefault("step", variant.step * variant.frames["time"][0])
    if not (variant.case.outputs or variant.case.mechanism):
        options.setdefault("outputs", [])
    span = {"start_time": variant.outward("time", 0.0), "until": variant.outward("time", variant.until)}
    return sl.simulate(model, first(values, count), threads=1, **span, **options)


def watching(variant, model, values, result):
    count, step = result.status.size, result.attrs["step"]
    options = {"outputs": None, "times": variant.outward("time", TIMES * variant.until), "record_events": 4}
    watched = run(variant, model, values, count, step=step, **options)
    yield from same_bits("when watched", result, watched)
    yield from trajectories(variant, watched)
    logged, fired = (watched.event_name >= 0).sum("event").values, np.minimum(watched.events.values, 4)
    yield "events in the log", logged != fired, logged, fired
    if variant.has("watched") and (variant.case.outputs or variant.case.mechanism):
        yield from same_bits("without outputs", result, run(variant, model, values, count, step=step, outputs=[]))


def judge(seed, members, plain=False):
    began, variant = time.perf_counter(), generate(seed, members, plain)
    verdict = Verdict(seed, f"{family(seed)}: {variant.case.about} [{', '.join(variant.relations)}]")
    model, values = variant.build()
    for count in sorted({min(FEW, members), members}):
        result = run(variant, model, values, count)
        answer, decidable = exact(variant, count, variant.until)
        checks = [(what, wrong & decidable, *rest) for what, wrong, *rest in endings(variant, answer, result)]
        if count <= FEW and (variant.has("watched") or variant.case.outputs):
            checks += watching(variant, model, values, result)
        wrong = np.any([check[1] for check in checks], axis=0)
        verdict.model, verdict.members = result.attrs["model_fingerprint"], count
        verdict.wrong, verdict.undecidable = int(wrong.sum()), int((~decidable).sum())
        if verdict.wrong:
            verdict.faults = describe(variant, checks, int(wrong.argmax()))
            break
    verdict.seconds = time.perf_counter() - began
    return verdict


def describe(variant, checks, member):
    def its(value):
        return np.asarray(value).item(member if np.ndim(value) else 0)

    lines = [f"member {member}, in the case's own units: { {k: its(v) for k, v in variant.case.values.items()} }"]
    lines.append(f"until {variant.until}, step {variant.step}, units and origins {variant.constants}")
    for what, wrong, got, expected in checks:
        if wrong[member]:
            lines.append(f"{what}: found {its(got)}, expected {its(expected)} ({wrong.sum()} wrong)")
    return lines
