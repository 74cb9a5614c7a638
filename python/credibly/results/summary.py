"""Summaries as aligned text for a terminal, and as a table for a notebook."""

import html
from collections.abc import Sequence
from typing import Any, Self

import numpy as np


def number(value: float, error: float = np.nan) -> str:
    """Four significant digits, or more if it takes them to show a difference of `error`."""
    if np.isnan(value):
        return "-"
    digits = 4
    if 0 < error < abs(value) < np.inf:
        digits = int(np.clip(np.floor(np.log10(abs(value))) - np.floor(np.log10(error)) + 2, 4, 15))
    if 10**digits <= abs(value) < 1e7:
        return f"{value:.0f}"
    return f"{value + 0.0:#.{digits}g}".rstrip(".") if value else "0"


def probability(value: float) -> str:
    return "<0.001" if value < 0.001 else "-" if np.isnan(value) else f"{value:.3f}"


def interval_headings(level: float) -> list[str]:
    return [f"{100 * end:.10g}%" for end in ((1 - level) / 2, (1 + level) / 2)]


def _printable(text: str) -> str:
    """Control characters spelt out, so that a name cannot break a line or command a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class Summary(str):
    """A string that displays as itself at a prompt, and as a table in a notebook."""

    _parts: tuple[Any, ...]

    def __new__(
        cls,
        title: str,
        headings: Sequence[str],
        rows: Sequence[Sequence[str]],
        notes: Sequence[str],
    ) -> Self:
        """The first column holds names. It and a last one headed "prior" or "" align left."""
        table = [[_printable(cell) for cell in row] for row in (headings, *rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join(
                cell.ljust(width) if _is_text(heading) else cell.rjust(width)
                for cell, width, heading in zip(row, widths, headings, strict=True)
            ).rstrip()
            for row in table
        ]
        text = "\n".join([_printable(title), "", *lines, "", *map(_printable, notes)])
        summary = super().__new__(cls, text.rstrip())
        summary._parts = (title, headings, rows, notes)
        return summary

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self._parts

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        title, headings, rows, notes = self._parts

        def line(tag: str, cells: Sequence[str]) -> str:
            sides = ("left" if _is_text(heading) else "right" for heading in headings)
            return "".join(
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=True)
            )

        body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows)
        # The classes keep MathJax from typesetting names that hold dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{html.escape(title)}</strong></p>"
            f"<table><thead><tr>{line('th', headings)}</tr></thead><tbody>{body}</tbody></table>"
            f"<p>{'<br>'.join(map(html.escape, notes))}</p></div>"
        )


def _is_text(heading: str) -> bool:
    return heading in ("", "prior")
