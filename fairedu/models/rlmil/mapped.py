"""An institution's own table of students and tables of events, with a YAML file that says what their columns mean."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd
import yaml
from pydantic import Field, ValidationError, model_validator

from fairedu.conf.checking import first_problem
from fairedu.conf.schema import Schema
from fairedu.data.groups import checked_groups
from fairedu.data.sources import Source, one_table, pick_table
from fairedu.data.tables import FileOptions, Kind, read_table
from fairedu.errors import UserError
from fairedu.metrics.groups import MISSING
from fairedu.models.rlmil.data_settings import Window
from fairedu.models.rlmil.records import (
    Events,
    Records,
    find_enrolments,
    read_label,
    require_days,
    require_unique,
    single_events,
    summed_events,
)

_IN_PLAIN_WORDS = {
    "extra_forbidden": "there is no such key",
    "missing": "must be given",
    "model_type": "must hold lines of the form key: value",
    "list_type": "must be a list, like [a, b]",
}


class TableMap(Schema):
    file: str
    sheet: str | None = None


class StudentsMap(TableMap):
    student: str
    course: str | None = None
    term: str | None = None
    outcome: str
    at_risk: list[str] = Field(min_length=1)
    not_at_risk: list[str] = Field(min_length=1)
    start: str | None = None
    """The date on which the course began. With it, `left` and each event's `day` are dates too."""
    left: str | None = None
    protected: list[str] = Field(min_length=1)
    categories: list[str] = Field(default_factory=list)
    numbers: list[str] = Field(default_factory=list)
    audit: list[str] = Field(default_factory=list)

    @property
    def keys(self) -> list[str]:
        return [name for name in (self.course, self.term, self.student) if name]

    @model_validator(mode="after")
    def _nothing_gives_the_answer_away(self) -> Self:
        for name in (*self.protected, *self.categories, *self.numbers):
            if name.casefold() in (str(each).casefold() for each in (self.outcome, self.left, self.student)):
                raise ValueError(f"{name} gives the outcome away, so it cannot be an input as well")
        if both := set(self.numbers) & {*self.keys, *self.protected, *self.categories, *self.audit}:
            raise ValueError(f"{min(both)} cannot be both a number and a category")
        if both := set(self.at_risk) & set(self.not_at_risk):
            raise ValueError(f"{min(both)} cannot be both at_risk and not_at_risk")
        return self


class EventsMap(TableMap):
    day: str
    type: str | None = None
    keys: dict[str, str] = Field(default_factory=dict)
    """This table's names for the students' key columns, where they differ."""
    numbers: list[str] = Field(default_factory=list)
    marked_later: list[str] = Field(default_factory=list)
    summed: bool = False
    """One instance per type, with the total of the one column in `numbers` or else a count of rows."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.summed and (len(self.numbers) > 1 or self.marked_later):
            raise ValueError("summed events have at most one column in numbers, and none in marked_later")
        if stray := set(self.marked_later) - set(self.numbers):
            raise ValueError(f"{min(stray)} is in marked_later, so it must be in numbers too")
        if {self.day, "day"} & set(self.numbers):
            raise ValueError("the day is always an input; leave it out of numbers")
        return self


class ColumnMap(Schema):
    name: str = "own data"
    synthetic: bool = False
    students: StudentsMap
    events: dict[str, EventsMap] = Field(default_factory=dict)

    @classmethod
    def read(cls, path: str) -> Self:
        try:
            with one_table(path).open() as file:
                # Every value stays text: the other loaders would turn the outcomes `no` and `007` into False and 7.
                return cls.model_validate(yaml.load(file.read(1 << 20), yaml.BaseLoader))
        except yaml.YAMLError as error:
            raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
        except ValidationError as error:
            problem = first_problem(error)
            where = ", ".join(filter(None, [path, ".".join(map(str, problem["loc"]))]))
            raise UserError(f"{where}: {_IN_PLAIN_WORDS.get(problem['type'], problem['msg'])}") from None


def find_sources(tables: list[Source], columns: ColumnMap) -> dict[str, Source]:
    sources = {}
    for table in (columns.students, *columns.events.values()):
        if (source := pick_table(tables, table.file)) is None:
            found = ", ".join(each.name.name for each in tables[:20]) or "none"
            raise UserError(f"the mapping names {table.file}, which is not among the tables found: {found}")
        sources[table.file] = source
    return sources


def read_records(
    sources: Mapping[str, Source], columns: ColumnMap, window: Window, options: FileOptions, *, labelled: bool
) -> Records:
    named = columns.students
    texts = [*named.keys, *named.protected, *named.categories, *([*named.audit, named.outcome] if labelled else [])]
    kinds: dict[str, Kind] = dict.fromkeys(texts, "category")
    kinds |= dict.fromkeys(named.numbers, "number")
    kinds |= {name: "date" if named.start else "number" for name in (named.start, named.left) if name}
    complete = [*named.keys, named.outcome, named.start or ""]
    students = read_table(sources[named.file], kinds, _on_sheet(options, named), complete=complete)
    require_unique(students, named.keys, "enrolment")
    if labelled:
        # Reports that are meant for sharing name each of these groups.
        checked_groups(students[[name for name in named.audit if students[name].nunique() > 1]])
    start = students[named.start].to_numpy() if named.start else np.zeros(len(students))
    left = np.full(len(students), np.nan)
    if named.left:
        left = require_days(students.assign(**{named.left: students[named.left] - start}), named.left)
    traits = dict.fromkeys([*named.keys[:-1], *named.protected, *named.categories, *named.numbers])
    audit = dict.fromkeys(name for name in (*named.audit, named.course) if name and name not in named.protected)
    return Records(
        keys=students[named.keys],
        student=named.student,
        course=named.course,
        term=named.term,
        traits=students[list(traits)],
        protected=list(dict.fromkeys(named.protected)),
        audit=students[list(audit) if labelled else []],
        left=left,
        course_days=np.full(len(students), np.nan),
        label=read_label(students, named.outcome, named.at_risk, named.not_at_risk) if labelled else None,
        events=[
            _events(
                name, sources[table.file], table, students[named.keys], start if named.start else None, window, options
            )
            for name, table in columns.events.items()
        ],
    )


def _events(
    name: str,
    source: Source,
    named: EventsMap,
    enrolments: pd.DataFrame,
    start: np.ndarray | None,
    window: Window,
    options: FileOptions,
) -> Events:
    keys = [named.keys.get(key, key) for key in enrolments]
    kinds: dict[str, Kind] = dict.fromkeys([*keys, *filter(None, [named.type])], "category")
    kinds |= dict.fromkeys(named.numbers, "number")
    kinds[named.day] = "number" if start is None else "date"
    table = read_table(source, kinds, _on_sheet(options, named), complete=[*keys, named.day], may_be_empty=True)
    bag = find_enrolments(table[keys], enrolments)
    if start is not None:
        table[named.day] = np.where(bag < 0, 0, table[named.day] - start[bag])
    day = require_days(table, named.day)
    kind = pd.Categorical.from_codes(np.zeros(len(table), np.int8), ["any"])
    if named.type:
        kind = table[named.type].array
        kind = kind.set_categories(sorted({*kind.categories, MISSING})).fillna(MISSING)
    if named.summed:
        amount = table[named.numbers[0]].fillna(0) if named.numbers else pd.Series(np.ones(len(table)), name="count")
        return summed_events(name, bag, kind, day, amount, window)
    unmarked = pd.DataFrame(True, table.index, named.marked_later)
    return single_events(name, bag, kind, table[named.numbers].assign(day=day), unmarked, window)


def _on_sheet(options: FileOptions, table: TableMap) -> FileOptions:
    return options.model_copy(update={"sheet": table.sheet or options.sheet})
