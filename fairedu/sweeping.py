"""A sweep from start to finish: read the input, claim the folder, train, summarise and report."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from fairedu import models
from fairedu.conf.compose import compose
from fairedu.conf.schema import SweepSettings
from fairedu.engine.board import Snapshot
from fairedu.engine.engines import InlineEngine, RayEngine
from fairedu.engine.ledger import Ledger
from fairedu.engine.schedule import check_search, planned_trials
from fairedu.engine.whereabouts import lasting_address
from fairedu.errors import UserError
from fairedu.progress import Progress, clock, console, counts
from fairedu.space import parse_space
from fairedu.store import manifest
from fairedu.store.folder import Folder
from fairedu.store.results import Results
from fairedu.store.writer import Writer, open_writer
from fairedu.summaries import show_front
from fairedu.workload import About, Compute, Workload

Build = Callable[[Compute], Workload]


def run_named(name: str, overrides: Sequence[str] = (), *, use_ray: bool = True) -> Results:
    """One of the built-in sweeps."""
    started = time.monotonic()
    settings = compose(name, overrides)
    model = models.SWEEPS[name]
    data = models.part(model, "data").load(settings)
    described = manifest.describe(name, model, settings, data.about) | {"overrides": list(overrides)}

    def build(compute: Compute) -> Workload:
        # Imported late, so that a sweep that is refused or has nothing left to train never loads torch.
        return models.part(model, "workload").build(settings, data, compute)

    return run(described, settings, data.about, build, started, use_ray)


def run_here(name: str, overrides: Sequence[str] = ()) -> Results:
    """The same sweep in this process, without Ray."""
    return run_named(name, overrides, use_ray=False)


def run(
    described: manifest.Manifest, settings: SweepSettings, about: About, build: Build, started: float, use_ray: bool
) -> Results:
    check_search(settings, parse_space(**described["space"]))
    folder = Folder(lasting_address(settings.out, manifest.default_name(described)))
    with open_writer(folder, described) as writer:
        verb = "Resuming" if writer.earlier else "Writing results to"
        console().print(f"{described['name']} on {about.name}. {verb} {folder}")
        if _is_spent(writer, settings):
            console().print("Its budget is already spent; a larger budget.trials or budget.minutes extends it.")
        else:
            _train(writer, settings, about, build, started, use_ray)
        results = writer.summarise()
        show_front(results)
        from fairedu.report.build import write_report

        console().print(f"Report: {write_report(folder.address, paper=False)}")
    return results


def _is_spent(writer: Writer, settings: SweepSettings) -> bool:
    earlier, minutes = writer.earlier, settings.budget.minutes
    if earlier is None or earlier.summary.empty:
        return False
    if minutes and earlier.seconds_spent >= 60 * minutes:
        return True
    # An interrupted run may have stored its last trial but not its peers.
    ended = earlier.status.get("state") == "finished"
    return ended and earlier.summary["trial"].nunique() >= planned_trials(settings, writer.space)


def _train(writer: Writer, settings: SweepSettings, about: About, build: Build, started: float, use_ray: bool) -> None:
    with Progress(synthetic=about.synthetic) as progress, ExitStack() as stack:
        engine = RayEngine(settings.workers, stack) if use_ray else InlineEngine()
        workload = build(engine)
        writer.begin(workload, about)
        ledger = Ledger(writer, settings, workload, progress, started)
        try:
            engine.run_trials(ledger)
            ledger.check_hope()
        except BaseException as error:
            # The error in hand, a full disk for one, matters more than a failure to record it.
            with suppress(OSError, UserError):
                ledger.publish(Snapshot(), "stopped" if isinstance(error, KeyboardInterrupt) else "failed")
                writer.summarise()
            if isinstance(error, KeyboardInterrupt):
                progress.say(f"Stopped with {ledger.finished} trials stored. The same command resumes the sweep.")
            raise
        ledger.publish(Snapshot(), "finished")
    status = ledger.status
    share = f"; workers trained for {status['training_share']:.0%} of this run" if use_ray else ""
    console().print(f"Finished {counts(status | {'planned': None})} in {clock(status['elapsed'])}{share}.")
