"""What all plots share: their axes, their colours, and labels that stay as typed."""

from typing import TYPE_CHECKING

from credibly.errors import MissingExtraError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MODEL_COLOUR = "C0"
DATA_COLOUR = "0.25"


def axes(ax: "Axes | None") -> "Axes":
    """`ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise MissingExtraError(
            'Plots need matplotlib. Run `pip install ".[plot]"` in a clone of credibly, '
            "or `pip install matplotlib`."
        ) from error
    return pyplot.subplots(layout="constrained")[1]


def label(ax: "Axes", x: str, y: str) -> None:
    """Label the axes. Dollar signs in a name are not mathematics."""
    ax.set_xlabel(x, parse_math=False, usetex=False)
    ax.set_ylabel(y, parse_math=False, usetex=False)
