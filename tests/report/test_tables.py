import csv
import io

import numpy as np
import pandas as pd
import pytest

from fairedu.report import words
from fairedu.report.tables import Grid, as_csv, suppressed


def cells(rows):
    return list(csv.reader(io.StringIO(as_csv(rows).decode(), newline="")))


@pytest.mark.parametrize("kind", [object, "string", "category"])
@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "＝1", "-1\n=2"])
def test_a_cell_that_a_spreadsheet_would_run_stays_text(text, kind):
    assert cells(pd.DataFrame({text: pd.Series([text], dtype=kind)})) == [[f"'{text}"]] * 2


def test_numbers_and_plain_text_are_written_as_they_are():
    rows = pd.DataFrame({"a": [-1.5, np.nan], "b": ["-7", 'é, "x"\ry=1'], "c": pd.Series([-2, None], dtype=object)})
    assert cells(rows) == [["a", "b", "c"], ["-1.5", "-7", "-2"], ["", 'é, "x"\ry=1', ""]]


def test_many_records_of_few_people_are_suppressed_and_so_is_a_rate_that_rests_on_few():
    rows = pd.DataFrame(
        {"group": ["a", "b", "c"], "size": [30, 30, 10], "people": [2, 30, 10], "fpr": 0.2}
        | {"tpr": 0.5, "tpr_lo": 0.1, "tpr_hi": 0.9, "tpr_people": [2, 9, 10]}
    )
    assert Grid.of(suppressed(rows)).cells == [
        ["a", "–", "<10", "–", "–"],
        ["b", "30", "30", "0.200", "–"],
        ["c", "10", "10", "0.200", "0.500 (0.100 to 0.900)"],
    ]


def test_markdown_and_latex_keep_text_as_text():
    grid = Grid.of(pd.DataFrame({"group": ["[0-10%] a_b | <i>\n\\input{x} & $≤"], "gain": [-0.25]}))
    assert grid.markdown("*A*").splitlines() == [
        r"\*A\*",
        "",
        "| Group | Gain |",
        "| :-- | --: |",
        r"| \[0-10%\] a_b \| \<i\> \\input{x} \& \$≤ | −0.250 |",
    ]
    body = r"{[}0-10\%{]} a\_b $|$ $<$i$>$ \textbackslash{}input\{x\} \& \$$\leq$ & $-$0.250 \\"
    assert f"\\midrule\n{body}\n\\bottomrule" in grid.latex("A", "a")


def test_latex_wraps_long_text_and_fits_the_page():
    latex = Grid.of(pd.DataFrame({"setting": ["start"], "value": ["long " * 20], "size": [3]})).latex("A", "a")
    assert r"\begin{tabular}{lp{30em}r}" in latex
    assert r"\adjustbox{max width=\linewidth" in latex


@pytest.mark.parametrize("path", ["/home/ada/x.csv", "data/x.csv", "s3://school/ada/x.csv", r"C:\Users\ada\x.csv"])
def test_settings_lose_their_paths(path):
    settings = {"out": "/tmp/a", "data": {"path": path, "outcome": "pass/fail"}, "model": {"encoder": "~/bert"}}
    expected = {"out": None, "data": {"path": "x.csv", "outcome": "pass/fail"}, "model": {"encoder": "bert"}}
    assert words.without_paths(settings) == expected
