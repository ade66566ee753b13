"""Leaf F1 and gaps of the credentials models, as means over five folds of all the rows.

python benchmarks/models/credentials_targets.py planted [key=value ...]
python benchmarks/models/credentials_targets.py onet FOLDER      # tasks.csv and taxonomy.csv
python benchmarks/models/credentials_targets.py envent FOLDER    # narratives.csv and taxonomy.csv

Every configuration is fixed beforehand, so no test set is held out. Thresholds and debiasers learn inside each fold's
training rows, as they do in a sweep.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

from fairedu.conf.compose import compose
from fairedu.data.splits import Splits, cross_validation
from fairedu.models.credentials import data, workload
from fairedu.space import Config
from fairedu.workload import Checkpoint, Compute, Device, Trial

ACCURACY: list[Config] = [
    {},
    {"threshold": "fixed"},
    {"threshold": "dynamic"},
    {"words": 0.0},
    {"classifier": "flat", "words": 0.0},
]
DEBIASING: list[Config] = [
    {},
    *({"debias": "group_thresholds", "blind": False, "weight": weight} for weight in (5, 7, 10)),
    *({"debias": "dqn", "blind": False, "weight": weight} for weight in (5, 7, 10)),
    *({"debias": "adversarial", "blind": False, "weight": weight} for weight in (10, 100)),
    *({"debias": method, "blind": True, "weight": 7} for method in ("group_thresholds", "dqn")),
]
REAL = {
    "onet": ("tasks.csv", []),
    "envent": ("narratives.csv", ["data.group=author", "data.sensitive=[gender,ethnicity]"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", choices=["planted", *REAL])
    parser.add_argument("rest", nargs="*", metavar="FOLDER or key=value")
    arguments = parser.parse_args()
    overrides, configs = arguments.rest, DEBIASING
    if arguments.corpus in REAL:
        if not overrides:
            parser.error(f"{arguments.corpus} needs its folder")
        folder, (file, columns) = Path(overrides[0]), REAL[arguments.corpus]
        source = ["data=table", f"data.path={folder / file}", f"data.taxonomy={folder / 'taxonomy.csv'}"]
        overrides, configs = [*source, *columns, *overrides[1:]], ACCURACY

    settings = compose("credentials_grid", overrides)
    corpus = data.load(settings)
    folds = cross_validation(corpus.authors, settings.folds, seed=settings.seed)
    # A workload needs test rows; these few stand in, and their figures are not shown.
    corpus = replace(corpus, splits=Splits(folds[0].validation[:20], folds))
    model = workload.build(settings, corpus, Compute())
    print(f"{'F1':>6} {'se':>6} {'gap':>6} {'floor':>6} {'95th':>6} {'CPU s':>6}  departures from the defaults")
    for config in configs:
        started = time.process_time()
        (outcome,) = model.train([Trial(0, config)], Device(), Checkpoint())
        figures = outcome.points[["val_f1", "val_f1_se", "val_eo_gap", "val_eo_gap_floor", "val_eo_gap_floor95"]]
        shown = " ".join(f"{value:6.4f}" for value in figures.iloc[0])
        print(f"{shown} {time.process_time() - started:6.1f}  {config or 'none'}", flush=True)


if __name__ == "__main__":
    main()
