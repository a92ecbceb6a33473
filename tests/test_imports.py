"""Imports go one way: studies to models to engine, and never round in a circle."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import saltus

ROOT = Path(__file__).parents[1]
LAYERS = {"engine": "saltus", "models": "saltus.models", "studies": "saltus.studies"}
FILES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]).removesuffix(".__init__"): path
    for folder, package in LAYERS.items()
    for path in (ROOT / folder).rglob("*.py")
}


def imported(node):
    """The package's modules that are imported anywhere below a node, other than for type hints."""
    if isinstance(node, ast.Import):
        return {alias.name for alias in node.names} & FILES.keys()
    if isinstance(node, ast.ImportFrom):
        return {
            full if (full := f"{node.module}.{a.name}") in FILES else node.module for a in node.names
        } & FILES.keys()
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return set()
    return set().union(*map(imported, ast.iter_child_nodes(node)))


IMPORTS = {name: imported(ast.parse(path.read_text(encoding="utf-8"))) for name, path in FILES.items()}


def layer(module):
    return list(LAYERS).index(FILES[module].relative_to(ROOT).parts[0])


def test_no_layer_imports_a_later_one():
    upward = {(module, used) for module, uses in IMPORTS.items() for used in uses if layer(used) > layer(module)}
    assert upward <= {("saltus.__main__", "saltus.studies.cli")}  # python -m saltus


def test_no_module_imports_itself_through_others():
    assert set(TopologicalSorter(IMPORTS).static_order()) == FILES.keys()


def test_no_folder_imports_itself_through_others():
    def folder(module):
        """A module that lies directly in its layer stands for itself."""
        return Path(*FILES[module].relative_to(ROOT).parts[:2])

    uses = {folder(module): set() for module in FILES}
    for module, used in IMPORTS.items():
        uses[folder(module)] |= set(map(folder, used)) - {folder(module)}
    assert set(TopologicalSorter(uses).static_order()) == uses.keys()


def test_models_use_the_public_names_alone():
    used = {used for module, uses in IMPORTS.items() if layer(module) == 1 for used in uses}
    assert {module for module in used if layer(module) == 0} == {"saltus"}


def test_every_public_name_loads_and_no_module_hides_a_function():
    assert all(getattr(saltus, name) is not None for name in saltus.__all__)
    found = [getattr(saltus.studies, name) for name in saltus.studies.__all__]
    assert all(callable(getattr(saltus.studies, item.__name__)) for item in found)
