"""Which enrolments a model can learn from or speak about."""

import numpy as np
import pandas as pd

from fairedu.models.rlmil.data_settings import Window
from fairedu.models.rlmil.records import Records

PUBLISHED_FROM_DAY = 14
CLASS_SIZE = 30
QUIET_DAYS = 14
"""No class of `CLASS_SIZE` or more is wholly inactive for this long, unless its records have stopped."""


def has_left(records: Records, window: Window) -> np.ndarray:
    if window.cutoff_day is not None:
        return records.left < window.cutoff_day + 1
    return (records.left < PUBLISHED_FROM_DAY) & (window.cohort == "published")


def leaving_rule(window: Window) -> str:
    if window.cutoff_day is None:
        return f"before day {PUBLISHED_FROM_DAY}"
    return f"by the cut-off on day {window.cutoff_day}"


def short_records(records: Records, window: Window) -> dict[int, str]:
    """The enrolments, by position, whose whole class has no activity near the cut-off, each with that in words.

    Such a file was cut off, or exported too soon. Read as it is, it would show every student as having given up.
    """
    logs = [events for events in records.events if "last day" in events.fields]
    if not logs:
        return {}
    last = np.full(len(records.keys), -np.inf)
    for events in logs:
        np.maximum.at(last, events.bag, events.numbers[:, events.fields.index("last day")].astype(float))
    course = [records.keys[name].array for name in (records.course, records.term) if name] or np.zeros(len(last))
    classes = pd.Series(last).groupby(course, observed=True)
    last, size = classes.transform("max").to_numpy(), classes.transform("size").to_numpy()
    needed = np.fmin(records.course_days, np.nan if window.cutoff_day is None else window.cutoff_day)
    short = (size >= CLASS_SIZE) & (needed >= QUIET_DAYS) & (last <= needed - QUIET_DAYS)

    def words(row: int) -> str:
        extent = f"ends on day {last[row]:g}" if last[row] > -np.inf else "is empty"
        return f"its course's record of activity {extent}, and is needed up to day {needed[row]:g}"

    return {row: words(row) for row in np.flatnonzero(short).tolist()}
