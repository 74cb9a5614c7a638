"""Imports go one way."""

import ast
import graphlib
from pathlib import Path

import credibly

PACKAGE = Path(credibly.__file__).parent


def test_imports_go_one_way():
    imports = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): {
            node.module
            for node in ast.parse(path.read_text("utf-8")).body
            if isinstance(node, ast.ImportFrom) and node.module.startswith("credibly.")
        }
        for path in PACKAGE.rglob("*.py")
    }
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 100
