"""A module imports only from its own layer or an earlier one, as the architecture lists them."""

import ast
import re
from pathlib import Path

import credibly

PACKAGE = Path(credibly.__file__).parent
PAGE = (Path(__file__).parent.parent / "docs" / "architecture.md").read_text("utf-8")
TABLE = PAGE.partition("| `python/credibly/` | Job |")[2].partition("\n\n")[0]
LAYERS = {
    name.removesuffix(".py").rstrip("/").replace("/", "."): depth
    for depth, line in enumerate(TABLE.splitlines()[2:])
    for name in re.findall("`(.*?)`", line.split("|")[1])
}


def depth(module):
    return LAYERS[module if module in LAYERS else module.partition(".")[0]]


def test_imports_go_one_way():
    imports = [
        (".".join(path.relative_to(PACKAGE).with_suffix("").parts), node.module[len("credibly.") :])
        for path in PACKAGE.rglob("*.py")
        for node in ast.parse(path.read_text("utf-8")).body
        if isinstance(node, ast.ImportFrom) and node.module.startswith("credibly.")
    ]
    assert len(imports) > 300
    assert [(user, used) for user, used in imports if depth(used) > depth(user)] == []
