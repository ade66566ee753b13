"""Run the comparisons that docs/benchmarks.md describes, and write their figures into that page."""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.bench import Bench, publish

PARTS = {
    "search": "search.quality",
    "proposing": "search.cost",
    "stopping": "search.stopping",
    "race": "race.race",
    "gpu": "gpu.summary",
    "commands": "commands.timing",
    "scaling": "engine.scaling",
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--oulad", type=Path, help="OULAD's folder or zip; by default it is downloaded")
    parser.add_argument("--work", type=Path, help="keep finished measurements here, and do not repeat those it holds")
    parser.add_argument("--quick", action="store_true", help="try everything at a tiny size, and leave the page alone")
    arguments = parser.parse_args()
    for unknown in set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown}")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch) if arguments.quick or not arguments.work else arguments.work.resolve()
        for part in arguments.parts or PARTS:
            print(f"\n{part}", flush=True)
            bench = Bench(work / part, arguments.oulad and arguments.oulad.resolve(), arguments.quick)
            figures = import_module(f"benchmarks.{PARTS[part]}").measure(bench)
            print(figures or "Not measured: this machine has no GPU.", flush=True)
            if figures and not arguments.quick:
                publish(part, figures)


if __name__ == "__main__":
    main()
