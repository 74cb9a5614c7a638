"""Runs the code in the manual, and writes what it prints and draws back into its pages.

`python tests/manual.py [PAGE ...]` rewrites the pages, or all of them. A page's `python` blocks
share their variables. What one prints goes in a `text` block straight after it, and the figure that
it draws is the image after that.
"""

import contextlib
import io
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if "```python" in path.read_text("utf-8")
]
EXAMPLE = re.compile(
    r"```python\n(?P<code>.*?)```\n"
    r"(?:\n```text\n(?P<printed>.*?)```\n)?"
    r"(?P<picture>\n!\[[^\]]*\]\((?P<image>[^)]*)\)\n)?",
    re.DOTALL,
)
NUMBER = re.compile(r"[-<]?\d[\d,]*(?:\.(?P<decimals>\d*))?(?:e(?P<power>[-+]?\d+))?")
OTHER_SEEDS = range(1001, 1009)
# Eight runs span about 2.8 standard deviations, and seldom less than one.
SPANS_ALLOWED = 4


class Output(NamedTuple):
    printed: str
    figure: plt.Figure | None


def examples(page):
    return list(EXAMPLE.finditer(page.read_text("utf-8")))


def run(page, seed=None):
    """The output of each example. With a `seed`, it replaces those in the code."""
    variables, outputs = {}, []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for example in examples(page):
            code = example["code"]
            if seed is not None:
                code = re.sub(r"\bseed=\d+", f"seed={seed}", code)
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(code, page.name, "exec"), variables)
            text = re.sub(r" +$", "", printed.getvalue(), flags=re.MULTILINE)
            outputs.append(Output(text, plt.gcf() if plt.get_fignums() else None))
            plt.close("all")
    return outputs


def words(text):
    """Without the numbers, or the spaces that align them."""
    return re.sub(r"\s+", "", NUMBER.sub("#", text))


def numbers(text):
    """Each number, and the worth of its last digit."""
    found = list(NUMBER.finditer(text))
    values = [float(re.sub("[,<]", "", one[0])) for one in found]
    digits = [10.0 ** (int(one["power"] or 0) - len(one["decimals"] or "")) for one in found]
    return np.array(values), np.array(digits)


def agrees(shown, runs):
    """Whether a page could have got `shown` from code that printed `runs` at different seeds."""
    alike = np.array([numbers(one)[0] for one in runs if words(one) == words(shown)])
    if not len(alike):
        return False
    values, digits = numbers(shown)
    slack = SPANS_ALLOWED * np.ptp(alike, axis=0) + 1.01 * digits
    return bool(np.all(abs(values - alike[0]) <= slack))


def stale(page):
    """The examples whose output is not what the page shows, each with what it is now."""
    shown, runs = examples(page), [run(page)]

    def differing():
        return [
            (example["code"], outputs[0].printed)
            for example, *outputs in zip(shown, *runs, strict=True)
            if not agrees(example["printed"] or "", [one.printed for one in outputs])
            or (example["image"] is None) != (outputs[0].figure is None)
        ]

    # Another processor rounds differently, which sends a chain down another path.
    if differing():
        runs += [run(page, seed) for seed in OTHER_SEEDS]
    return differing()


def rewrite(page):
    outputs = iter(run(page))

    def with_output(example):
        printed, figure = next(outputs)
        if example["image"] and figure:
            figure.savefig(page.parent / example["image"], dpi=80)
        elif example["image"] or figure:
            print(f"{page}: a figure needs an image, and an image a figure:\n{example['code']}")
        text = f"\n```text\n{printed}```\n" if printed else ""
        return f"```python\n{example['code']}```\n{text}{example['picture'] or ''}"

    page.write_text(EXAMPLE.sub(with_output, page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    for path in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        rewrite(path)
