"""The kinds of study that a study file can name, and that `saltus report` can redraw.

To add a kind, write three functions and name them in one entry of `KINDS`, each as "module:function" below
`saltus.studies` (or from "saltus."). None is imported until it is needed.

- `function(model, values, **options) -> Dataset`. The keys of a study file's `[options]` are its keyword arguments.
  It sets the result's attribute `study` to the kind's name. It is given `out`, `overwrite` and `progress` if it
  takes them, by name or through `**options`, and then writes the file itself; otherwise its result is saved for it.
- `summary(dataset) -> str`: a few lines to print. `summaries` has `outcome_table` and `table` to build on.
- `figures(dataset) -> {name: Figure}`, built with `figures.style` and `figures.maps`. Each is saved beside the
  result as `<stem>.<name>.png`, so a name is letters, digits, - and _.

A kind whose statistics need all its members names a fourth, `conclude(dataset) -> Dataset`. It adds them to the result
that merged shards leave, and returns one that has them as it is.

The summary and the figures get only the dataset, fresh or read back from its file.

Options arrive as TOML gives them, except that `{ grid = [start, stop, count] }` becomes an array. An entry declares
the options that need more, such as `formulas=("running_cost", "target")`:

| Declared in | A study file writes | The function gets |
|---|---|---|
| `numbers` | a number or constant formula ("pi / 60"), or a list or table of them | floats, in the same nesting |
| `formulas` | a formula or condition, or a list or table of them | SymPy in the model's symbols, nested alike |
| `values` | a table like `[values]` | a dictionary like `values` |
| `paths` | a file name, relative to the study file | a `Path` |

An option that is declared in both `values` and `paths` takes a table, a file name, or true or false.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from saltus.errors import SaltusError, suggest

if TYPE_CHECKING:
    from xarray import Dataset


@dataclass(frozen=True)
class Kind:
    function: str
    summary: str
    figures: str
    _: KW_ONLY
    numbers: tuple[str, ...] = ()
    formulas: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    conclude: str = ""


KINDS = {
    "simulate": Kind("saltus.campaign.simulate:simulate", "summaries:ensemble_summary", "figures.ensemble:figures"),
    "return_map": Kind("return_map:return_map", "summaries:ensemble_summary", "figures.ensemble:figures"),
    "basins": Kind(
        "basins.study:basins",
        "basins.summary:summary",
        "figures.basins:figures",
        numbers=("precision", "confidence"),
        formulas=("period",),
        conclude="basins.study:conclude",
    ),
    "friction_margin": Kind(
        "friction.margin:friction_margin",
        "friction.summary:margin_summary",
        "figures.friction:figures",
        conclude="friction.margin:conclude",
    ),
    "gait_portrait": Kind(
        "friction.portrait:gait_portrait", "friction.summary:portrait_summary", "figures.portrait:figures"
    ),
    "risk": Kind("risk:risk", "risk:summary", "figures.risk:figures", numbers=("exceeds",), conclude="risk:conclude"),
    "compare": Kind(
        "comparison.compare:compare",
        "comparison.summary:summary",
        "comparison.figures:figures",
        numbers=("horizon", "accuracy", "epsilons"),
        values=("nominal", "basin", "margin"),
        paths=("basin", "margin"),
        conclude="comparison.findings:conclude",
    ),
    "homogenization": Kind(
        "homogenization.study:first_order_study",
        "homogenization.study:summary",
        "homogenization.figures:figures",
        numbers=("at",),
        formulas=("outlines",),
        values=("perturbation",),
    ),
    "optimal_control": Kind(
        "control.optimal:optimal_control",
        "control.summary:summary",
        "control.figures:figures",
        numbers=("jump",),
        formulas=("running_cost", "terminal_cost", "target", "bounds"),
    ),
    "sensitivities": Kind(
        "orbits.sensitivities:sensitivities", "orbits.summaries:sensitivities", "figures.orbits:sensitivity_figures"
    ),
    "periodic_orbit": Kind(
        "orbits.periodic:periodic_orbit", "orbits.summaries:periodic_orbit", "figures.orbits:orbit_figures"
    ),
    "continuation": Kind(
        "orbits.continuation:continuation",
        "orbits.summaries:continuation",
        "figures.orbits:branch_figures",
        numbers=("to", "within"),
    ),
    "bifurcation_diagram": Kind(
        "orbits.diagram:bifurcation_diagram", "orbits.summaries:bifurcation_diagram", "figures.diagrams:figures"
    ),
}


def resolve(name: str) -> Callable[..., Any]:
    """Import one of a kind's functions."""
    return resolve_name(name if name.startswith("saltus.") else f"saltus.studies.{name}")


def kind_of(result: "Dataset") -> Kind:
    """The kind of study that made a result."""
    name = result.attrs.get("study")
    if name is None:
        raise SaltusError("This dataset has no attribute 'study', so it is not a result of Saltus. Give one that is.")
    if name not in KINDS:
        raise SaltusError(f"This result is of the study {name!r}, which this version lacks. {suggest(name, KINDS)}")
    if "summary" in result.attrs and not KINDS[name].conclude:
        return replace(KINDS[name], summary="tallies:summary", figures="figures.tallies:figures")
    return KINDS[name]
