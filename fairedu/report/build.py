"""`fairedu report`: a sweep's page and paper files, or those of a folder of sweeps with an index."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

from fairedu import drawing, models
from fairedu.errors import UserError
from fairedu.report import front, groups, index, record, search
from fairedu.report.answer import Answer, answer
from fairedu.report.choices import Choices
from fairedu.report.document import Block, Chapter, Command, Document, Paragraph
from fairedu.report.render import GENERATOR, render
from fairedu.sections import Section
from fairedu.store import layout
from fairedu.store.folder import Folder
from fairedu.store.results import Results, load

PAGE = "report.html"
INDEX = "index.html"
PAPER = "report"
FEW_SWEEPS = 4
MOST_PROCESSES = min(8, os.cpu_count() or 1)
SYNTHETIC = "Synthetic data: every figure here describes generated records and says nothing about real students."


def write_report(address: str, *, paper: bool = True) -> str:
    """Returns the path of the page. With `paper`, tables and vector figures are also written, under report/."""
    folder = Folder(address)
    with drawing.style():
        if folder.has(layout.MANIFEST):
            _write_sweep(Choices(Results(folder)), paper)
            return f"{folder}/{PAGE}"
        _write_index(folder, paper)
    return f"{folder}/{INDEX}"


def _write_sweep(choices: Choices, paper: bool) -> None:
    results = choices.results
    found, own = answer(choices), _model_sections(choices)
    has_points = not choices.points.empty
    sections = []
    if has_points:
        sections += [Section("The front", [*front.figures(choices), *front.tables(choices)]), *found.evidence]
        sections += [*front.by_setting(choices), *groups.sections(choices), *own, *search.sections(choices)]
    sections += [*record.data(results), *record.failures(results), record.reproduction(results)]
    document = Document(results.name)
    document.add([section for section in sections if section.blocks], synthetic=results.about["synthetic"])
    if command := record.rerun_command(results):
        document.chapters[-1].blocks.insert(0, Command(command))

    notices = list(filter(None, [results.about["synthetic"] and SYNTHETIC, record.unfinished(results)]))
    found = replace(found, lead=[*found.lead, *filter(None, (section.headline for section in own))])
    values = {"overview": record.overview(results), "notices": notices, "answer": found}
    chart = front.chart_data(choices) if has_points else None
    results.folder.write(PAGE, render("sweep.jinja", document, chart=chart, **values))
    if paper:
        document.chapters.insert(0, _in_prose([record.overview(results), *notices], found))
        _write_paper(results.folder, document)


def _model_sections(choices: Choices) -> list[Section]:
    model = choices.results.model
    return models.part(model, "report").sections(choices.results) if model and len(choices.points) else []


def _in_prose(opening: list[str], found: Answer) -> Chapter:
    blocks: list[Block] = [Paragraph(text) for text in (*opening, *found.lead)]
    for card in found.cards:
        figures = ", ".join(f"{name} {value}" + (f" ({ends})" if ends else "") for name, value, ends in card.figures)
        blocks.append(Paragraph(" ".join([f"{card.title}. {card.point}: {figures}.", *card.sentences])))
        blocks += [Command(card.command)] if card.command else []
    return Chapter("The answer", [*blocks, *map(Paragraph, found.notes)])


def _write_paper(folder: Folder, document: Document) -> None:
    for name, content in document.files():
        folder.write(f"{PAPER}/{name}", content)


def _write_each(addresses: list[str], paper: bool) -> None:
    """Drawing holds the interpreter's lock, so only processes can share it out, and a few sweeps do not repay them."""
    with ProcessPoolExecutor(MOST_PROCESSES, multiprocessing.get_context("spawn")) as pool:
        spread = pool.map if len(addresses) > FEW_SWEEPS else map
        list(spread(partial(write_report, paper=paper), addresses))


def _write_index(folder: Folder, paper: bool) -> None:
    try:
        files = folder.names(recursive=True)
    except NotADirectoryError:
        raise UserError(f"{folder} is a file; give the folder of a sweep, or a folder of sweeps") from None
    names = [name.removesuffix(f"/{layout.MANIFEST}") for name in files if name.endswith(f"/{layout.MANIFEST}")]
    if not names:
        raise UserError(f"there is no sweep in {folder}: nothing there has a {layout.MANIFEST}")
    if INDEX in files and GENERATOR.encode() not in folder.read(INDEX):
        raise UserError(f"{folder}/{INDEX} was not written by fairedu; move it, or report on one sweep")
    sweeps, unreadable = {}, []
    for name in names:
        try:
            sweeps[name] = Choices(load(f"{folder}/{name}"))
        except (UserError, ValueError, KeyError, OSError) as error:
            unreadable.append(f"{name} could not be read and is left out: {error}")
    _write_each([f"{folder}/{name}" for name in sweeps], paper)
    document = index.comparison(sweeps)
    folder.write(INDEX, render("index.jinja", document, entries=index.entries(sweeps, PAGE), notices=unreadable))
    if paper and document.chapters:
        _write_paper(folder, document)
