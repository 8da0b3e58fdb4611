"""The shape of the package: its layers, their sizes, and who may know a method's name."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import neurolit
from neurolit.features.targets import TARGETS
from neurolit.training.loop import STAGES
from neurolit.training.methods import METHODS

ROOT = Path(__file__).parents[1]
LAYERS = [folder.name[3:] for folder in sorted((ROOT / "nbs").glob("[0-9][0-9]_*"))]
SOURCES = {
    f"neurolit.{path.parent.name}.{path.stem}": path.read_text(encoding="utf-8")
    for path in (ROOT / "neurolit").glob("*/*.py")
    if path.stem != "__init__"
}
TREES = {name: ast.parse(source) for name, source in SOURCES.items()}


def imported(name, tree):
    """Every module that is imported anywhere in `tree`: in a function too, or by a public name."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
            yield from (module, *(f"{module}.{each.name}" for each in node.names))
            if module == "neurolit":
                yield from (getattr(neurolit, each.name).__module__ for each in node.names)


IMPORTS = {name: set(imported(name, tree)) & set(TREES) for name, tree in TREES.items()}


def test_a_module_imports_only_from_its_own_folder_and_earlier_ones():
    layer = {name: LAYERS.index(name.split(".")[1]) for name in IMPORTS}
    upward = [(a, b) for a, others in IMPORTS.items() for b in others if layer[b] > layer[a]]
    assert not upward and sum(map(len, IMPORTS.values())) > len(IMPORTS)


def test_no_modules_form_a_circle():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(IMPORTS)


def test_no_folder_holds_more_than_a_fifth_of_the_code():
    lines = Counter()
    for name, source in SOURCES.items():
        lines[name.split(".")[1]] += source.count("\n")
    assert max(lines.values()) <= lines.total() / 5, lines


def test_no_two_modules_share_a_name():
    assert max(Counter(name.rpartition(".")[2] for name in SOURCES).values()) == 1


def test_no_code_branches_on_the_name_of_a_method_or_target():
    names = {*METHODS, *TARGETS, *STAGES} - {"features", "plain"}  # also a column, and "no method"
    found = [
        (name, each.value)
        for name, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare | ast.MatchValue)
        for each in ast.walk(node)
        if isinstance(each, ast.Constant) and each.value in names - {name.rpartition(".")[2]}
    ]
    assert not found
