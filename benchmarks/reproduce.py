"""Run the published sweeps and put their aggregates in results/reference/.

python -m benchmarks.reproduce DATA [NAME ...]

DATA holds oulad/, star/, onet/ and envent/; docs/data.md says where each comes from. The whole sweeps, weights
included, stay under results/reproduced/, so an interrupted run resumes.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa

import fairedu
from fairedu.report.build import PAPER, write_report
from fairedu.store import layout
from fairedu.store.folder import Folder

OULAD = ["data=oulad", "data.path=oulad"]
STAR = [
    *("data=table", "data.path=star/kindergarten.csv", "data.action=class_type", "data.outcome=score"),
    *("data.covariates=[school_type,birth,teacher_degree,teacher_experience]", "data.sensitive=[gender,lunch]"),
    *("data.group=school", "data.reference_action=regular"),
]
ONET = ["data=table", "data.path=onet/tasks.csv", "data.taxonomy=onet/taxonomy.csv"]
ENVENT = [
    *("data=table", "data.path=envent/narratives.csv", "data.taxonomy=envent/taxonomy.csv"),
    *("data.sensitive=[gender,ethnicity]", "data.group=author"),
]
SWEEPS = {
    "rlmil_pareto-oulad": [*OULAD, "budget.minutes=10"],
    "rlmil_grid-oulad": OULAD,
    "policy_pareto-synthetic": [],
    "policy_grid-synthetic": [],
    "policy_pareto-star": STAR,
    "policy_grid-star": STAR,
    "credentials_pareto-onet": [*ONET, "space.hidden=128", "budget.trials=4"],
    "credentials_grid-onet": [*ONET, "space.hidden=128"],
    "credentials_pareto-envent": [*ENVENT, "space.hidden=128", "budget.trials=12"],
    "credentials_grid-envent": [*ENVENT, "space.hidden=128", "space.words=0"],
}
BULKY = ("audit", "groups", "levels")
"""These tables, and the test set's bootstrap draws, are published to four decimals, at which they compress well."""


def publish(results: fairedu.Results, to: Path, data: Path) -> None:
    """Copy a sweep as if it had been one pack, without private/ and without the tables of trials that lost."""
    shutil.rmtree(to, ignore_errors=True)
    folder, part = Folder(to), layout.part(0)

    def write(name: str, rows: pd.DataFrame, schema: pa.Schema | None = None) -> None:
        folder.write_table(name, pa.Table.from_pandas(rows, schema, preserve_index=False))

    manifest = json.loads(json.dumps(results.manifest).replace(f"{data}/", ""))
    manifest["settings"]["out"] = None
    manifest["overrides"] = [override for override in manifest["overrides"] if not override.startswith("out=")]
    folder.write_json(layout.MANIFEST, manifest)
    folder.write_json(layout.STATUS, results.status)
    schema = layout.points_schema(results.space, results.metrics).append(pa.field("on_front", pa.bool_()))
    write(layout.SUMMARY, results.summary.assign(pack=0), schema)
    write(f"{layout.RUNS}/{part}", results.runs, layout.runs_schema(results.space, results.metrics))
    for name in results.folder.names(layout.PEERS):
        folder.write(f"{layout.PEERS}/{name}", results.folder.read(f"{layout.PEERS}/{name}"))
    kept = results.trials_with_weights if results.settings["keep"] == "front" else set(results.summary["trial"])
    for name in results.folder.names(layout.TABLES):
        rows = results.table(name)
        if "trial" not in rows:
            write(f"{layout.TABLES}/{name}/{layout.DATA_PART}", rows)
            continue
        rows = rows[rows["trial"].isin(kept) | (rows["trial"] < 0)]
        if name == "levels":
            tested = (rows["split"] == "val") & (rows["level"] == 3)
            rows = rows.assign(**{column: rows[column].where(tested, None) for column in rows.filter(like="_draws")})
        if name in BULKY:
            rows = rows.round(4)
        if name == "draws":
            rows = rows[rows["split"] == "test"]
            rows = rows.assign(values=[draws.round(4) for draws in rows["values"]])
        for pack, piece in rows.groupby(rows["trial"].clip(upper=0)):
            write(f"{layout.TABLES}/{name}/{layout.part(pack)}", piece)
    _write_readme(to)


def _write_readme(sweep: Path) -> None:
    """The report as Markdown. Only the front is drawn, since the other figures would double the sweep's size."""
    write_report(str(sweep))
    text = (sweep / PAPER / "report.md").read_text(encoding="utf-8")
    text = re.sub(r"!\[(?!front_).*\n\n.*\n\n", "", text)
    (sweep / "README.md").write_text(text.replace("](figures/", "]("), encoding="utf-8")
    for figure in (sweep / PAPER / "figures").glob("front_*.svg"):
        shutil.copy(figure, sweep)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of {', '.join(SWEEPS)}; by default, all")
    arguments = parser.parse_args()
    data, results = arguments.data.resolve(), Path("results").resolve()
    for name in arguments.names or SWEEPS:
        out = results / "reproduced" / name
        command = [
            sys.executable,
            Path("sweeps", f"{name.partition('-')[0]}.py").resolve(),
            *SWEEPS[name],
            f"out={out}",
        ]
        subprocess.run(command, cwd=data, check=True)
        publish(fairedu.load(out), results / "reference" / name, data)


if __name__ == "__main__":
    main()
