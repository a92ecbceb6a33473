"""Analyses, figures, study files and the command line."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from saltus.studies.basins.study import basins as basins
    from saltus.studies.comparison.compare import compare as compare
    from saltus.studies.control.jump import costate_jump as costate_jump
    from saltus.studies.control.nominal import optimal_ensemble as optimal_ensemble
    from saltus.studies.control.nominal import optimal_nominal as optimal_nominal
    from saltus.studies.control.optimal import optimal_control as optimal_control
    from saltus.studies.files.catalogue import init_study as init_study
    from saltus.studies.files.catalogue import list_studies as list_studies
    from saltus.studies.files.recorded import read_members as read_members
    from saltus.studies.files.recorded import read_signal as read_signal
    from saltus.studies.files.study import Study as Study
    from saltus.studies.files.study import read_study as read_study
    from saltus.studies.friction.margin import friction_margin as friction_margin
    from saltus.studies.friction.portrait import gait_portrait as gait_portrait
    from saltus.studies.homogenization.references import track_nominal as track_nominal
    from saltus.studies.homogenization.study import first_order_study as first_order_study
    from saltus.studies.homogenization.theory import homogenize as homogenize
    from saltus.studies.orbits.continuation import continuation as continuation
    from saltus.studies.orbits.diagram import bifurcation_diagram as bifurcation_diagram
    from saltus.studies.orbits.periodic import periodic_orbit as periodic_orbit
    from saltus.studies.orbits.sensitivities import sensitivities as sensitivities
    from saltus.studies.reports import Report as Report
    from saltus.studies.reports import draw as draw
    from saltus.studies.reports import report as report
    from saltus.studies.reports import summarize as summarize
    from saltus.studies.return_map import return_map as return_map
    from saltus.studies.risk import risk as risk
    from saltus.studies.running import merge_study as merge_study
    from saltus.studies.running import report_member as report_member
    from saltus.studies.running import run_study as run_study

# Loaded on first use, so that the command line answers before SymPy and numba are imported.
_HOMES = {
    "Report": "reports",
    "Study": "files.study",
    "basins": "basins.study",
    "costate_jump": "control.jump",
    "draw": "reports",
    "friction_margin": "friction.margin",
    "gait_portrait": "friction.portrait",
    "compare": "comparison.compare",
    "first_order_study": "homogenization.study",
    "homogenize": "homogenization.theory",
    "track_nominal": "homogenization.references",
    "init_study": "files.catalogue",
    "list_studies": "files.catalogue",
    "merge_study": "running",
    "bifurcation_diagram": "orbits.diagram",
    "continuation": "orbits.continuation",
    "sensitivities": "orbits.sensitivities",
    "optimal_control": "control.optimal",
    "optimal_ensemble": "control.nominal",
    "optimal_nominal": "control.nominal",
    "periodic_orbit": "orbits.periodic",
    "read_members": "files.recorded",
    "read_signal": "files.recorded",
    "read_study": "files.study",
    "report": "reports",
    "report_member": "running",
    "risk": "risk",
    "run_study": "running",
    "summarize": "reports",
    "return_map": "return_map",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


class _Package(ModuleType):
    """Importing a submodule binds its name here, which would hide the function of the same name."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
