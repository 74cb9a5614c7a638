"""Data goes forward through its stages."""

import ast
from pathlib import Path

import pytest

import credibly

PACKAGE = Path(credibly.__file__).parent
BELOW = {"_core", "errors", "execution", "numeric", "options", "tables"}


@pytest.mark.parametrize(
    ("layer", "allowed"), [("tables", BELOW), ("formula", {*BELOW, "formula"})]
)
def test_a_layer_imports_only_those_below(layer, allowed):
    imported = {
        node.module.split(".")[1]
        for path in (PACKAGE / layer).glob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("credibly.")
    }
    assert "errors" in imported
    assert imported <= allowed
