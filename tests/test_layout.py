import ast
import inspect
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import fempde

SOURCE = Path(__file__).parents[1] / "fempde"
LAYERS = [
    *("errors", "arrays", "runtime", "inputs", "domain", "pde", "bayes", "model"),
    *("spde", "report", "results", "inference", "efficiency", "workflows", "cli"),
]


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def files_of(layer):
    return [*SOURCE.glob(f"{layer}.py"), *(SOURCE / layer).rglob("*.py")]


def test_every_part_of_the_package_has_a_layer():
    parts = {path.relative_to(SOURCE).parts[0].removesuffix(".py") for path in SOURCE.rglob("*.py")}
    assert parts - {"__init__", "__main__"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    allowed = {*LAYERS[: LAYERS.index(layer) + 1], "__version__"}
    upward = [
        (path.name, module)
        for path in files_of(layer)
        for module in imported_modules(path)
        if module.startswith("fempde.") and module.split(".")[1] not in allowed
    ]
    assert not upward


def test_the_sampler_knows_nothing_of_finite_elements():
    modules = {module for path in files_of("bayes") for module in imported_modules(path)}
    assert not [m for m in modules if m.startswith(("dolfinx", "fempde.pde", "fempde.domain"))]


def module_name(path):
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


@pytest.mark.parametrize("layer", LAYERS)
def test_no_modules_import_one_another_in_a_circle(layer):
    """Imports inside functions and under TYPE_CHECKING count too."""
    paths = {module_name(path): path for path in files_of(layer)}
    graph = {
        name: {
            each if each in paths else each.rpartition(".")[0] for each in imported_modules(path)
        }
        for name, path in paths.items()
    }
    assert paths.keys() <= set(TopologicalSorter(graph).static_order())  # or CycleError names it


def test_every_public_signature_can_be_shown():
    """Annotations are evaluated when asked for, and names under TYPE_CHECKING are not there."""
    for package in (fempde, fempde.spde):
        for each in filter(callable, (getattr(package, name) for name in package.__all__)):
            for function in filter(inspect.isfunction, [each, *vars(each).values()]):
                assert inspect.signature(function) is not None
