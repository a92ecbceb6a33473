"""The jobs of everything.py: a study file for each kind of study and each shipped model, at any size.

None is a shipped study. Horizons are short, so that ten million members take seconds and the other stages show.
Runs to a time are given their step, since a pilot would choose at least 32 steps however short the run.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from string import Template

# In a kind that has no members the size sets another knob, as far as this range allows.
KNOB_RANGES = {"once": (1, 1), "starts": (1, 100_000), "steps": (2, 10_000), "": (1, math.inf)}


@dataclass(frozen=True)
class Job:
    """`values` and `options` are TOML, with `;` between entries. In them, $size is the number of members, which is
    also $rows times $columns. `knob` names what the size sets in a kind without members, or is "once"."""

    kind: str
    model: str
    values: str
    options: str
    knob: str = ""

    def sizes(self, asked: list[int]) -> list[int]:
        least, most = KNOB_RANGES[self.knob]
        return sorted({int(min(max(size, least), most)) for size in asked})

    def study_file(self, size: int) -> str:
        rows = next(n for n in range(math.isqrt(size), 0, -1) if size % n == 0)
        text = f'study = "{self.kind}"; model = "{self.model}"; [values]; {self.values}; [options]; {self.options}\n'
        return Template(text).substitute(size=size, rows=rows, columns=size // rows).replace("; ", "\n")


def _uniform(**ranges: tuple[float, float]) -> str:
    return "; ".join(f"{name} = {{ uniform = [{low}, {high}] }}" for name, (low, high) in ranges.items())


def _zero(names: str) -> str:
    return "; ".join(f"{name} = 0" for name in names.split())


def _plane(**ranges: tuple[float, float]) -> str:
    sides = zip(ranges.items(), ("$rows", "$columns"), strict=True)
    return "; ".join(f"{name} = {{ grid = [{low}, {high}, {count}] }}" for (name, (low, high)), count in sides)


_GAIT = "theta = -0.16; dtheta1 = 0.79; dtheta2 = -0.45"
_BIPED = f"{_uniform(dtheta1=(0.7, 0.9), dtheta2=(-0.6, -0.3))}; theta1 = -0.17; theta2 = -0.17; {_zero('x y dx dy')}"
_WALKER = f"{_uniform(theta=(0.19, 0.21), dtheta=(-0.21, -0.19))}"
_BOX = f"x = 1.1; {_zero('phi dx dtheta dphi')}"

# Each model's starts for `simulate`, and its horizon.
SIMULATED = {
    "bouncing_ball": (f"{_uniform(y=(0.5, 3), e=(0.6, 0.9))}; v = 1", 1.5),
    "compass_biped": (_BIPED, 0.3),
    "impact_oscillator": (_uniform(x=(-1, 1), v=(-3, 3)), 2),
    "painleve_rod": (f"{_uniform(theta=(0.8, 1.4), dx=(-3, 3), mu=(0.2, 2))}; {_zero('x y dy dtheta')}", 0.1),
    "plank_and_box": (f"{_uniform(y=(0.12, 0.16), theta=(-0.05, 0.05))}; dy = -1; {_BOX}", 0.03),
    "plank_manoeuvre": (f"{_uniform(y=(0.12, 0.16), theta=(-0.05, 0.05))}; dy = -1; {_BOX}", 0.03),
    "rimless_wheel": (f"{_uniform(omega=(0.5, 3))}; theta = 0", 0.5),
    "rocking_block": (f"{_uniform(theta=(0.02, 0.15), acceleration=(-1, 1))}; omega = 0", 0.5),
    "simplest_walker": (f"{_WALKER}; phi = 0.4; dphi = -0.016", 2),
    "spring_loaded_pendulum": (f"{_uniform(y=(0.87, 0.95), dx=(1.1, 1.3))}; {_zero('x dy')}", 0.5),
    "submersive_ball": (f"{_uniform(x=(0.2, 1), u=(-0.3, 0.3))}; y = 0; z = 2", 1.5),
}
# Those that have a section make one crossing from each cell of a map.
MAPPED = {
    "compass_biped": f"{_plane(dtheta1=(0.75, 1.0), mu=(0.15, 0.5))}; theta = -0.17; dtheta2 = -0.45",
    "impact_oscillator": f"{_plane(x=(-1, 1), v=(-2, 2))}; omega = 2.2; sigma = 1.2",
    "rimless_wheel": _plane(omega=(1, 4), gamma=(0.05, 0.25)),
    "simplest_walker": _plane(theta=(0.19, 0.22), dtheta=(-0.21, -0.18)),
    "spring_loaded_pendulum": _plane(y=(0.87, 0.95), stiffness=(9, 13)),
}
STUDIES = (
    Job("basins", "rimless_wheel", f"{_uniform(omega=(0.8, 3))}; gamma = 0.12", "samples = $size; tolerance = 1e-5"),
    # Each member has attractors of its own here, so ten million are past the limit.
    Job("basins", "simplest_walker", f"{_WALKER}; {_uniform(gamma=(0.008, 0.012))}", "samples = $size"),
    Job(
        "friction_margin",
        "compass_biped",
        f"{_plane(theta=(-0.18, -0.15), dtheta1=(0.75, 0.9))}; dtheta2 = -0.45",
        "crossings = 1; tolerance = 1e-5; locate = false",
    ),
    Job("gait_portrait", "compass_biped", f"{_GAIT}; alpha = 0.03; mu = 0.4", 'clearance = "swing_height"', "once"),
    Job(
        "risk",
        "rocking_block",
        f"{_uniform(omega=(0.2, 1.5))}; theta = 0.1; acceleration = {{ grid = [-1, 1, $rows] }}",
        "until = 1; step = 0.2; samples = $columns; exceeds = { theta = 0.3 }",
    ),
    Job(
        "compare",
        "bouncing_ball",
        "y = { normal = [2, 0.02] }; v = { normal = [0, 0.05] }; e = 0.7",
        "until = 1; step = 0.3; samples = $size",
    ),
    Job(
        "homogenization",
        "plank_manoeuvre",
        f"y = 0.35; x = 1.05; {_zero('theta phi dx dy dtheta dphi')}",
        "until = 1; perturbation = { y = -0.02, theta = -0.1 }",
        "once",
    ),
    Job(
        "optimal_control",
        "submersive_ball",
        "x = 0.8; y = 0.2; z = 0.5",
        'running_cost = "(u^2 + 2 * v^2 + z^2) / 2"; target = { x = 0.7, y = 0, z = 0 }; until = 4; resets = [1]; '
        "samples = $size",
        "starts",
    ),
    Job(
        "sensitivities",
        "bouncing_ball",
        f"{_uniform(y=(1, 2), e=(0.6, 0.9))}; v = 0",
        'wrt = ["y", "e"]; until = 0.8; step = 0.3; samples = $size',
    ),
    Job(
        "periodic_orbit",
        "rimless_wheel",
        f"{_plane(gamma=(0.1, 0.3), l=(0.8, 1.2))}; omega = 1.6",
        "tolerance = 1e-6",
    ),
    Job(
        "continuation",
        "spring_loaded_pendulum",
        "y = 0.877",
        'parameter = "stiffness"; to = 11.5; resolution = $size',
        "steps",
    ),
    Job(
        "bifurcation_diagram",
        "rimless_wheel",
        f"{_uniform(omega=(2, 3))}; gamma = {{ grid = [0.2, 0.3, $rows] }}",
        "samples = $columns; transient = 0; crossings = 22; keep = 2; tolerance = 1e-4",
    ),
)


def all_jobs() -> Iterator[Job]:
    for model, (values, until) in SIMULATED.items():
        yield Job("simulate", model, values, f"until = {until}; step = {until / 3:.3g}; samples = $size")
    for model, values in MAPPED.items():
        yield Job("return_map", model, values, "crossings = 1")
    yield from STUDIES
