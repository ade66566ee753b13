"""One table as CSV, Markdown and LaTeX. Text stays text in each, and small cells reach none of them."""

import io
import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from pandas.api.types import infer_dtype, is_float_dtype, is_numeric_dtype

from fairedu.report import words
from fairedu.store.small_cells import COUNTS, MIN_PEOPLE, is_small, masked, rate_counts

HIDDEN = f"<{MIN_PEOPLE}"
_FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_GREEK = {"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "η": "eta", "λ": "lambda"}
_SYMBOLS = {"μ": "mu", "ρ": "rho", "σ": "sigma", "τ": "tau", "Γ": "Gamma", "Δ": "Delta", "Λ": "Lambda", **_GREEK}
_SYMBOLS |= {"≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "→": "rightarrow", "∞": "infty", "∈": "in"}
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"$\\{name}$" for sign, name in _SYMBOLS.items()}
    | {sign: f"${sign}$" for sign in "<>|"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "−": "$-$", "–": "--"}
)


def suppressed(rows: pd.DataFrame) -> pd.DataFrame:
    """As in the store, and a small row also loses its exact count and whatever follows it."""
    rows = masked(rows.reset_index(drop=True).rename(columns=str))
    rows, small = rows.drop(columns=rate_counts(rows)), is_small(rows)
    if not small.any():
        return rows
    count = "people" if "people" in rows else "size"
    for name in rows.columns[rows.columns.isin(COUNTS).cumsum() > 0]:
        if name in COUNTS or not is_float_dtype(rows[name]):
            rows[name] = rows[name].astype(object).mask(small, HIDDEN if name == count else None)
    return rows


def as_csv(rows: pd.DataFrame) -> bytes:
    """A leading apostrophe keeps a spreadsheet from running a cell. Numbers, negative ones too, are left alone."""
    columns = [pa.array(cells if is_numeric_dtype(cells) else _as_text(cells)) for _, cells in rows.items()]
    content = io.BytesIO()
    pyarrow.csv.write_csv(pa.table(columns, names=list(_as_text(pd.Series(rows.columns)))), content)
    return content.getvalue()


def _as_text(column: pd.Series) -> pd.Series:
    text = column.astype("string")
    suspects = text[text.str.contains(_FORMULA, na=False)]
    formulas = suspects[~suspects.str.fullmatch(_NUMBER, na=False)]
    return text if formulas.empty else text.mask(text.isin(formulas), "'" + text)


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def _common_scale(values: np.ndarray) -> float | None:
    """A column of rates gets the same decimals throughout; in any other, each number keeps its own digits."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    return largest if 0.002 <= largest < 10 else None


@dataclass(frozen=True)
class Grid:
    """A table as people read it: numbers rounded, and each interval beside its figure."""

    header: list[str]
    cells: list[list[str]]
    numeric: list[bool]

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Self:
        ranged = [name for name in rows if f"{name}_lo" in rows and f"{name}_hi" in rows]
        names = [name for name in rows if name not in {each + end for each in ranged for end in ("_lo", "_hi")}]

        def column(name: str) -> list[str]:
            if name in ranged:
                triples = rows[[name, f"{name}_lo", f"{name}_hi"]].to_numpy(float, na_value=np.nan)
                like = _common_scale(triples)
                return [words.with_span(value, low, high, like) for value, low, high in triples]
            if name == "p" or name.startswith("p_"):
                return ["<0.001" if pd.notna(p) and p < 0.001 else words.cell(p) for p in rows[name]]
            if is_float_dtype(rows[name]):
                values = rows[name].to_numpy(float, na_value=np.nan)
                like = _common_scale(values)
                return [words.number(value, like) for value in values]
            return [words.cell(value) for value in rows[name]]

        def is_numeric(name: str) -> bool:
            return infer_dtype(rows[name]) in ("floating", "integer", "mixed-integer", "mixed-integer-float")

        header = [
            words.named(name) if re.match(r"\w(_| |$)", name) else words.capital(words.named(name)) for name in names
        ]
        return cls(header, [list(row) for row in zip(*map(column, names), strict=True)], list(map(is_numeric, names)))

    def markdown(self, caption: str) -> str:
        header, *body = ([markdown_text(cell) for cell in row] for row in (self.header, *self.cells))
        rule = ["--:" if numeric else ":--" for numeric in self.numeric]
        return "\n".join([markdown_text(caption), "", *(f"| {' | '.join(row)} |" for row in (header, rule, *body)), ""])

    def latex(self, caption: str, label: str) -> str:
        header, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in (self.header, *self.cells))
        columns = "".join(
            "r" if numeric else "p{30em}" if any(len(row[place]) > 60 for row in self.cells) else "l"
            for place, numeric in enumerate(self.numeric)
        )
        opening = [r"\begin{table}", r"\centering", rf"\caption{{{latex_text(caption)}}}", rf"\label{{tab:{label}}}"]
        tabular = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
        # LaTeX would let a large table run off the page.
        fitted = [r"\adjustbox{max width=\linewidth, max totalheight=0.85\textheight}{%", *tabular, r"\end{tabular}}"]
        return "\n".join([*opening, *fitted, r"\end{table}", ""])
