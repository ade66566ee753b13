"""The look of every figure, and figures as files. Marks differ in shape as well as colour."""

import io
import warnings
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = {"o": "circle", "s": "square", "^": "triangle-up", "D": "diamond", "v": "triangle-down", "P": "cross"}
MARKERS |= {"X": "x", "*": "star"}
DASHES = ("-", "--", ":", "-.")
GREY = "#9AA1A9"
WIDTH = 4.2
"""Inches. Legible on a phone and in one column of a paper."""
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#E4E7EB",
    "axes.prop_cycle": cycler(color=COLOURS),
    "svg.fonttype": "none",
    "svg.hashsalt": "fairedu",
    "pdf.fonttype": 42,
    "text.usetex": False,
}


def style() -> AbstractContextManager[None]:
    return mpl.rc_context(_STYLE)


def panel(height: float = 3.0, width: float = WIDTH) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.add_subplot()
    axes.grid(True)
    return figure, axes


def look(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": list(MARKERS)[index % len(MARKERS)]}


def legend(figure: Figure, columns: int = 2) -> None:
    if figure.axes[0].get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", ncols=columns, columnspacing=1.2, handletextpad=0.5)


def short(text: str, limit: int = 34) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def finish(figure: Figure, synthetic: bool) -> None:
    if synthetic:
        figure.text(0.99, 1, "Synthetic data", ha="right", va="bottom", fontsize=8, color="#8A4B00")
    for text in figure.findobj(Text):
        # Dollar signs are the user's own, except in the powers of ten on a logarithmic axis.
        if "$" in text.get_text() and "\\mathdefault" not in text.get_text():
            text.set_parse_math(False)


def as_file(figure: Figure, kind: str) -> bytes:
    """`kind` is svg or pdf. With no date in it, the same results give the same file."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        undated = {"Date" if kind == "svg" else "CreationDate": None}
        figure.savefig(buffer, format=kind, bbox_inches="tight", pad_inches=0.05, metadata=undated)
    # The first format has placed everything, and placing it is the slow part.
    figure.set_layout_engine("none")
    return buffer.getvalue()
