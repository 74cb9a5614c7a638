"""What all plots share: their axes, their colours, and labels that stay as typed."""

import re
from typing import TYPE_CHECKING, Any, TypeAlias

from credibly.errors import import_extra

if TYPE_CHECKING:
    import matplotlib.axes

# In quotes, because matplotlib is optional, and slow to import.
Axes: TypeAlias = "matplotlib.axes.Axes"

NO_LABEL = r"_(child\d+|nolegend_)"
MODEL_COLOUR = "C0"
DATA_COLOUR = "0.25"
GUIDE_COLOUR = "0.7"
MAX_POINTS = 5000
# Dollar signs in a name are not mathematics.
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}


def _pyplot() -> Any:
    import_extra("matplotlib", "plot")
    return import_extra("matplotlib.pyplot", "plot")


def axes(ax: "Axes | None") -> Axes:
    """`ax`, or the axes of a new figure."""
    return _pyplot().subplots(layout="constrained")[1] if ax is None else ax


def grid(rows: int, columns: int, inches: tuple[float, float]) -> Any:
    """The axes of a new figure, each about `inches` wide and high."""
    size = max(columns * inches[0], 4.8), max(rows * inches[1] + 0.4, 2.8)
    return _pyplot().subplots(rows, columns, figsize=size, squeeze=False, layout="constrained")[1]


def label(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, **AS_TYPED)
    ax.set_ylabel(y, **AS_TYPED)


def dots(ax: Axes, x: Any, y: Any, text: str, marker: str = "o") -> Any:
    """Rows of data, fainter if they are many."""
    size, alpha = (16, 0.8) if len(x) < 500 else (5, 0.3)
    return ax.scatter(
        x,
        y,
        s=size,
        marker=marker,
        color=DATA_COLOUR,
        alpha=alpha,
        linewidths=0,
        label=text,
        zorder=2,
    )


def legend(ax: Axes, place: Any = "best", title: str | None = None) -> None:
    """Of all that has a label, shown as typed. matplotlib's own skips a leading underscore."""
    artists: list[Any] = [*ax.collections, *ax.lines, *ax.containers]
    named = [one for one in artists if not re.fullmatch(NO_LABEL, str(one.get_label()))]
    box = ax.legend(named, [" "] * len(named), loc=place, title=title, fontsize="small")
    for text, one in zip(box.get_texts(), named, strict=True):
        text.set_text(one.get_label())
    for text in box.get_title(), *box.get_texts():
        text.set(**AS_TYPED)
