"""What a model contributes to a report. All text is plain: each output format does its own escaping."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    import matplotlib.figure


@dataclass(frozen=True)
class Table:
    """Where `rows` has a `size` column, the report hides the figures of rows about fewer than ten people."""

    name: str
    """The stem of its CSV, Markdown and LaTeX files."""
    caption: str
    rows: pd.DataFrame


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    figure: "matplotlib.figure.Figure"


Part = str | Table | Figure
"""A string is a paragraph."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Part]
    headline: str | None = None
    """A sentence that belongs at the top of the page, such as "These data cannot support a policy"."""
