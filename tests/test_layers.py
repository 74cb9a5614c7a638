"""Imports go one way, even those inside functions. Only those for the type checker are free."""

import ast
import graphlib
from pathlib import Path

import pytest

import credibly

PACKAGE = Path(credibly.__file__).parent


def imported_names(node):
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "a relative import would escape this test"
        yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
    for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if for_types else ast.iter_child_nodes(node):
        yield from imported_names(child)


def in_order(sources):
    """Each module after all that it imports."""
    graph = {
        name: {*imported_names(ast.parse(text))} & {*sources} for name, text in sources.items()
    }
    return list(graphlib.TopologicalSorter(graph).static_order())


def test_imports_go_one_way():
    sources = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path.read_text("utf-8")
        for path in PACKAGE.rglob("*.py")
    }
    order = in_order(sources)
    assert order.index("credibly.errors") < order.index("credibly.api.fit")


@pytest.mark.parametrize("statement", ["import p.a", "from p import a", "from p.a import f"])
def test_a_cycle_through_a_function_is_caught(statement):
    with pytest.raises(graphlib.CycleError):
        in_order({"p.a": "from p.b import g", "p.b": f"def g():\n    {statement}"})
