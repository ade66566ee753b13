"""Writing a sweep folder. The driver alone does it, one whole file at a time, so a kill at any moment is safe."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from fairedu.errors import UserError, hint
from fairedu.goals import Goals
from fairedu.space import parse_space
from fairedu.store import layout, rows
from fairedu.store.contenders import Contenders
from fairedu.store.folder import Folder
from fairedu.store.lock import sole_writer
from fairedu.store.manifest import Manifest, differences
from fairedu.store.results import Results, pack_arrays, unpack_arrays
from fairedu.store.small_cells import masked
from fairedu.workload import About, Outcome, Stages, Trial, Workload

_SUBFOLDERS = (layout.RUNS, layout.PEERS, layout.POINTS, layout.TABLES, "private")


@contextmanager
def open_writer(folder: Folder, manifest: Manifest) -> Iterator["Writer"]:
    with sole_writer(folder) as check_hold:
        yield Writer(folder, manifest, check_hold)


class Writer:
    def __init__(self, folder: Folder, manifest: Manifest, check_hold: Callable[[], None]) -> None:
        self.folder = folder
        self.manifest = manifest
        self.space = parse_space(**manifest["space"])
        self._check_hold = check_hold
        self.earlier = self._open_earlier()
        """The results of earlier runs, if they are worth resuming."""
        self._with_weights: set[int] = set()
        if self.earlier:
            self.manifest |= {key: self.earlier.manifest[key] for key in ("created", "goals", "metrics")}
        self.goals = Goals.from_json(self.manifest["goals"])
        self.contenders = Contenders(self.goals, manifest["settings"]["fronts_by"])

    def _open_earlier(self) -> Results | None:
        if not self.folder.has(layout.MANIFEST):
            for name in {*_SUBFOLDERS, layout.SUMMARY, layout.STATUS, "report.html"} & set(self.folder.names()):
                raise UserError(f"{self.folder} is not a sweep folder but already holds {name}; choose another out")
            return None
        earlier = Results(self.folder)
        changes = differences(earlier.manifest, self.manifest)
        succeeded = (earlier.summary["status"] == "ok").any()
        if changes and succeeded:
            raise UserError(f"{self.folder} holds a different sweep: {'; '.join(changes)}. Choose another out")
        # Failures alone are not worth keeping: whoever runs the command again has probably mended their cause.
        return earlier if succeeded or (earlier.summary.empty and not changes) else None

    def begin(self, workload: Workload, about: About) -> None:
        """Record what the sweep is, and clear away whatever an interrupted run left half done."""
        if workload.metrics:
            for name in (*self.goals.objectives, *(constraint.metric for constraint in self.goals.constraints)):
                if name not in workload.metrics:
                    raise UserError(f"there is no metric called {name}; {hint(name, workload.metrics)}")
        self._check_hold()
        if self.earlier:
            self._remove_uncommitted()
            self._with_weights = self.earlier.trials_with_weights
            self.contenders.add(self.earlier.summary)
            self._drop_beaten_weights()
        else:
            self.folder.delete(layout.SUMMARY)
            for subfolder in _SUBFOLDERS:
                for name in self.folder.names(subfolder, recursive=True):
                    self.folder.delete(f"{subfolder}/{name}")
            self.goals = replace(self.goals, reference={key: float(value) for key, value in workload.reference.items()})
            self.manifest |= {"goals": self.goals.to_json(), "metrics": list(workload.metrics)}
        self.folder.write_json(layout.MANIFEST, self.manifest)
        for name, table in about.tables.items():
            self.folder.write_table(f"{layout.TABLES}/{name}/{layout.DATA_PART}", _arrow(table))
        for name, content in workload.assets().items():
            if not self.folder.has(f"{layout.ASSETS}/{name}"):
                self.folder.write(f"{layout.ASSETS}/{name}", content)

    def commit(self, pack: rows.FinishedPack, elapsed: float) -> pd.DataFrame:
        """Store a pack and return its summary rows."""
        self._check_hold()
        errors = [rows.failure(outcome, self.goals) for outcome in pack.outcomes]
        results = list(zip(pack.trials, pack.outcomes, errors, strict=True))
        if not self.manifest["metrics"] and None in errors:
            self._adopt_metrics(pack.outcomes[errors.index(None)])
        metrics, is_peer, part = self.manifest["metrics"], pack.number < 0, layout.part(pack.number)
        origin = {"pack": pack.number, "worker": pack.worker, "pack_seconds": pack.seconds, "elapsed": elapsed}
        points_schema = layout.peers_schema(metrics) if is_peer else layout.points_schema(self.space, metrics)
        runs_schema, folds = layout.runs_schema(self.space, metrics), self.manifest["settings"]["folds"]
        points = pa.concat_tables([rows.point_rows(*result, origin, points_schema) for result in results])
        runs = pa.concat_tables([rows.run_rows(*result, folds, runs_schema) for result in results])
        summary = points.to_pandas()

        sound = [(trial, outcome) for trial, outcome, error in results if rows.status(error) != "failed"]
        self._write_tables(sound, part)
        if is_peer:
            self.folder.write_table(f"{layout.TABLES}/peer_runs/{part}", runs)
            self.folder.write_table(f"{layout.PEERS}/{part}", points)
        else:
            self.contenders.add(summary)
            for trial, outcome, error in results:
                if error is None and (outcome.weights or outcome.spec) and self._keeps(trial.id):
                    self.folder.write(layout.weights_file(trial.id), pack_arrays(outcome.weights, outcome.spec))
                    self._with_weights.add(trial.id)
            self.folder.write_table(f"{layout.POINTS}/{part}", points)
            self.folder.write_table(f"{layout.RUNS}/{part}", runs)
            self._drop_beaten_weights()
        self.folder.delete(_checkpoint_file(pack.number))
        return summary

    def save_checkpoint(self, trials: Sequence[Trial], stages: Stages) -> None:
        self._check_hold()
        arrays = {
            f"{index}/{key}": array for index, stage in enumerate(stages.values()) for key, array in stage.items()
        }
        note = {"trials": [asdict(trial) for trial in trials], "stages": list(stages)}
        self.folder.write(_checkpoint_file(rows.pack_number(trials)), pack_arrays(arrays, note))

    def take_checkpoints(self, finished: set[int]) -> list[tuple[list[Trial], Stages]]:
        """The packs that an earlier run left part trained."""
        packs, claimed = [], set(finished)
        for name in self.folder.names(layout.CHECKPOINTS):
            arrays, note = unpack_arrays(self.folder.read(f"{layout.CHECKPOINTS}/{name}"))
            trials = [Trial(**trial | {"seeds": tuple(trial["seeds"])}) for trial in note["trials"]]
            if any(trial.id in claimed for trial in trials):
                self.folder.delete(f"{layout.CHECKPOINTS}/{name}")
                continue
            claimed.update(trial.id for trial in trials)
            stages: Stages = {stage: {} for stage in note["stages"]}
            for key, array in arrays.items():
                index, _, key = key.partition("/")
                stages[note["stages"][int(index)]][key] = array
            packs.append((trials, stages))
        return packs

    def write_status(self, status: dict[str, Any]) -> None:
        self._check_hold()
        self.folder.write_json(layout.STATUS, status)

    def summarise(self) -> Results:
        self._check_hold()
        results = Results(self.folder)
        schema = layout.points_schema(self.space, results.metrics).append(pa.field("on_front", pa.bool_()))
        self.folder.write_table(layout.SUMMARY, pa.Table.from_pandas(results.summary, schema, preserve_index=False))
        return results

    def _remove_uncommitted(self) -> None:
        committed = {layout.DATA_PART, *self.folder.names(layout.RUNS), *self.folder.names(layout.PEERS)}
        for subfolder in (layout.POINTS, layout.TABLES):
            for name in self.folder.names(subfolder, recursive=True):
                if name.rpartition("/")[2] not in committed:
                    self.folder.delete(f"{subfolder}/{name}")

    def _adopt_metrics(self, outcome: Outcome) -> None:
        """A user's function declares no metrics, so its first result fixes the columns, also of failures before it."""
        names = (name.partition("_") for name in outcome.points)
        self.manifest["metrics"] = metrics = list({name: 0 for split, _, name in names if split in ("val", "test")})
        empty = layout.runs_schema(self.space, metrics).empty_table()
        parts = [f"{layout.RUNS}/{name}" for name in self.folder.names(layout.RUNS)]
        for name, table in zip(parts, self.folder.read_tables(parts), strict=True):
            self.folder.write_table(name, pa.concat_tables([empty, table], promote_options="default"))
        self.folder.write_json(layout.MANIFEST, self.manifest)

    def _write_tables(self, results: Sequence[tuple[Trial, Outcome]], part: str) -> None:
        tables: dict[str, list[pa.Table]] = {}
        for trial, outcome in results:
            for name, frame in outcome.tables.items():
                table = _arrow(frame).add_column(0, "trial", pa.repeat(trial.id, len(frame)))
                tables.setdefault(name, []).append(table)
        for name, pieces in tables.items():
            joined = pa.concat_tables(pieces, promote_options="permissive")
            self.folder.write_table(f"{layout.TABLES}/{name}/{part}", joined)

    def _keeps(self, trial: int) -> bool:
        return self.manifest["settings"]["keep"] == "all" or trial in self.contenders

    def _drop_beaten_weights(self) -> None:
        for trial in [trial for trial in self._with_weights if not self._keeps(trial)]:
            self.folder.delete(layout.weights_file(trial))
            self._with_weights.remove(trial)


def _checkpoint_file(pack: int) -> str:
    return f"{layout.CHECKPOINTS}/{pack}.safetensors"


def _arrow(frame: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(masked(frame) if "group" in frame else frame, preserve_index=False)
