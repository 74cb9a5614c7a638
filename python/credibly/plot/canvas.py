"""What all plots share: their axes, their colours, and labels that stay as typed."""

from typing import TYPE_CHECKING, Any

from credibly.errors import MissingExtraError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MODEL_COLOUR = "C0"
DATA_COLOUR = "0.25"


def _pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise MissingExtraError(
            'Plots need matplotlib. Run `pip install ".[plot]"` in a clone of credibly, '
            "or `pip install matplotlib`."
        ) from error
    return pyplot


def axes(ax: "Axes | None") -> "Axes":
    """`ax`, or the axes of a new figure."""
    return _pyplot().subplots(layout="constrained")[1] if ax is None else ax


def grid(rows: int, columns: int, inches: tuple[float, float]) -> Any:
    """The axes of a new figure, each about `inches` wide and high."""
    size = max(columns * inches[0], 4.8), max(rows * inches[1] + 0.4, 2.8)
    return _pyplot().subplots(rows, columns, figsize=size, squeeze=False, layout="constrained")[1]


def label(ax: "Axes", x: str, y: str) -> None:
    """Label the axes. Dollar signs in a name are not mathematics."""
    ax.set_xlabel(x, parse_math=False, usetex=False)
    ax.set_ylabel(y, parse_math=False, usetex=False)
