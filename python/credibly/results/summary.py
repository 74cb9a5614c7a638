"""Summaries as aligned text for a terminal, and as a table for a notebook."""

import html
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from credibly.numeric import Array

Columns = dict[str, Sequence[str]]
"""The cells under each heading. Those under "" are the names of the rows."""
TEXT_COLUMNS = ("", "prior")


def number(value: float, error: float = np.nan) -> str:
    """Four significant digits, or more if it takes them to show a difference of `error`."""
    if math.isnan(value):
        return "-"
    digits = 4
    if 0 < error < abs(value) < np.inf:
        digits = min(
            max(math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2, 4), 15
        )
    if 10**digits <= abs(value) < 1e7:
        return f"{value:.0f}"
    return f"{value + 0.0:#.{digits}g}".rstrip(".") if value else "0"


def probability(value: float) -> str:
    return "<0.001" if value < 0.001 else "-" if np.isnan(value) else f"{value:.3f}"


def numbers(values: Iterable[float], errors: ArrayLike = np.nan) -> list[str]:
    return [number(*pair) for pair in np.broadcast(np.asarray(values), errors)]


def interval_columns(level: float, ends: Array, errors: ArrayLike = np.nan) -> Columns:
    headings = (f"{100 * end:.10g}%" for end in ((1 - level) / 2, (1 + level) / 2))
    return {heading: numbers(one, errors) for heading, one in zip(headings, ends.T, strict=True)}


def formatted(values: Iterable[float], form: str) -> list[str]:
    return ["-" if np.isnan(value) else format(value, form) for value in values]


def _printable(text: str) -> str:
    """Control characters spelt out, so that a name cannot break a line or command a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class Summary(str):
    """A string that displays as itself at a prompt, and as a table in a notebook."""

    parts: tuple[str, Columns, Sequence[str], Sequence[str]]
    more: "Summary | None"

    def __new__(
        cls,
        title: str,
        columns: Columns,
        notes: Sequence[str],
        left: Sequence[str] = TEXT_COLUMNS,
        more: "Summary | None" = None,
    ) -> Self:
        """The columns whose headings are in `left` hold text, and the others numbers. The table
        of any `more` goes before the notes."""
        padded = []
        for heading, cells in columns.items():
            texts = [_printable(cell) for cell in (heading, *cells)]
            pad, width = str.ljust if heading in left else str.rjust, max(map(len, texts))
            padded.append([pad(text, width) for text in texts])
        lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
        lines += [] if more is None else ["", more]
        text = "\n".join([_printable(title), "", *lines, "", *map(_printable, notes)])
        summary = super().__new__(cls, text.rstrip().lstrip("\n"))
        summary.parts, summary.more = (title, columns, notes, left), more
        return summary

    def __getnewargs__(self) -> tuple[Any, ...]:
        return *self.parts, self.more

    def __repr__(self) -> str:
        return str(self)

    def html_tables(self) -> str:
        _, columns, _, left = self.parts
        sides = ["left" if heading in left else "right" for heading in columns]

        def line(tag: str, cells: Iterable[str]) -> str:
            pairs = zip(map(html.escape, cells), sides, strict=True)
            return "".join(f'<{tag} style="text-align:{to}">{cell}</{tag}>' for cell, to in pairs)

        body = "".join(f"<tr>{line('td', row)}</tr>" for row in zip(*columns.values(), strict=True))
        table = f"<table><thead><tr>{line('th', columns)}</tr></thead><tbody>{body}</tbody></table>"
        return table if self.more is None else table + self.more.html_tables()

    def _repr_html_(self) -> str:
        title, _, notes, _ = self.parts
        # The classes keep MathJax from typesetting names that hold dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{html.escape(title)}</strong></p>{self.html_tables()}"
            f"<p>{'<br>'.join(map(html.escape, notes))}</p></div>"
        )


class ShownAsSummary:
    summary: Callable[..., Summary]

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
