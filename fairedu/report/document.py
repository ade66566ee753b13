"""Sections made ready to publish. Every output passes through here, so each is suppressed and labelled alike."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from fairedu import drawing
from fairedu.report.tables import Grid, as_csv, markdown_text, suppressed
from fairedu.sections import Figure, Part, Section, Table

MAX_ROWS = 400
"""In a table that people read. Its CSV file has them all."""


@dataclass(frozen=True)
class Command:
    text: str

    def markdown(self) -> str:
        return "".join(f"    {line}\n" for line in self.text.splitlines())


@dataclass(frozen=True)
class Paragraph:
    text: str

    def markdown(self) -> str:
        return markdown_text(self.text) + "\n"


@dataclass(frozen=True)
class Sheet:
    name: str
    caption: str
    rows: pd.DataFrame
    synthetic: bool

    @cached_property
    def grid(self) -> Grid:
        return Grid.of(self.rows.head(MAX_ROWS))

    def markdown(self) -> str:
        return self.grid.markdown(self.caption)

    def files(self) -> Iterator[tuple[str, bytes]]:
        labelled = self.rows.assign(data_source="synthetic") if self.synthetic else self.rows
        yield f"tables/{self.name}.csv", as_csv(labelled)
        yield f"tables/{self.name}.md", self.markdown().encode()
        yield f"tables/{self.name}.tex", self.grid.latex(self.caption, self.name).encode()


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    source: Figure

    @cached_property
    def svg(self) -> bytes:
        return drawing.as_file(self.source.figure, "svg")

    def markdown(self) -> str:
        return f"![{self.name}](figures/{self.name}.svg)\n\n{markdown_text(self.caption)}\n"

    def files(self) -> Iterator[tuple[str, bytes]]:
        yield f"figures/{self.name}.svg", self.svg
        yield f"figures/{self.name}.pdf", drawing.as_file(self.source.figure, "pdf")


Block = Paragraph | Command | Sheet | Picture


@dataclass(frozen=True)
class Chapter:
    title: str
    blocks: list[Block]


class Document:
    def __init__(self, title: str) -> None:
        self.title = title
        self.chapters: list[Chapter] = []
        self._names: set[tuple[type, str]] = set()

    def add(self, sections: Iterable[Section], *, synthetic: bool) -> None:
        for section in sections:
            self.chapters.append(Chapter(section.title, [self._block(each, synthetic) for each in section.blocks]))

    def markdown(self) -> str:
        parts = [f"# {markdown_text(self.title)}\n"]
        for chapter in self.chapters:
            parts += [f"## {markdown_text(chapter.title)}\n", *(block.markdown() for block in chapter.blocks)]
        return "\n".join(parts)

    def files(self) -> Iterator[tuple[str, bytes]]:
        yield "report.md", self.markdown().encode()
        for chapter in self.chapters:
            for block in chapter.blocks:
                if isinstance(block, Sheet | Picture):
                    yield from block.files()

    def _block(self, block: Part, synthetic: bool) -> Block:
        if isinstance(block, str):
            return Paragraph(block)
        name, caption = self._file_name(block), block.caption
        if synthetic and "synthetic" not in caption.lower():
            caption = f"{caption.rstrip('.')}. Synthetic data."
        if isinstance(block, Figure):
            drawing.finish(block.figure, synthetic)
            return Picture(name, caption, block)
        if len(block.rows) > MAX_ROWS:
            caption += f" The first {MAX_ROWS} of {len(block.rows):,} rows; the CSV file has them all."
        return Sheet(name, caption, suppressed(block.rows), synthetic)

    def _file_name(self, block: Table | Figure) -> str:
        name = stem = re.sub(r"[^a-z0-9_-]+", "_", block.name.lower())[:80]
        while (type(block), name) in self._names:
            name = f"{stem}_{len(self._names)}"
        self._names.add((type(block), name))
        return name
