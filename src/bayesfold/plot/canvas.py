"""What the pictures share: axes, and labels that stay plain text."""

from collections.abc import Iterable, Sequence
from typing import TypedDict

from bayesfold.data.labels import label, shortened

try:
    import fast_sugiyama  # noqa: F401  # so that its absence gets the same message
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError('pictures need the plot extra: pip install ".[plot]"') from error

__all__ = ["PLAIN", "Artist", "Axes", "axes", "captions", "legend"]


class _Plain(TypedDict):
    parse_math: bool
    usetex: bool


PLAIN: _Plain = {"parse_math": False, "usetex": False}


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0)) -> Axes:
    """The given axes, or those of a new figure of this size in inches."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def captions(outcomes: Iterable[object], width: int = 28) -> list[str]:
    """Outcomes as short labels."""
    return [shortened(label(x), width) for x in outcomes]


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]], title: str = "") -> None:
    """A legend beside the picture, where it covers nothing, if the figure will make room for it."""
    handles, texts = [handle for handle, _ in entries], ["."] * len(entries)
    if (figure := ax.get_figure(root=True)) and figure.get_layout_engine():
        box = ax.legend(handles, texts, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    else:
        box = ax.legend(handles, texts, loc="best")
    box.set_title(title)
    for text, (_, words) in zip(box.get_texts(), entries):  # set later, or "_x" would be dropped
        text.set(text=words, **PLAIN)
