import pytest

from benchmarks.__main__ import PARTS
from benchmarks.bench import PAGE, Bench, publish
from benchmarks.search import quality
from benchmarks.search.problems import TASKS


def test_each_part_replaces_its_own_figures_and_nothing_else(tmp_path):
    page = tmp_path / "page.md"
    page.write_bytes(PAGE.read_bytes())
    for round_ in ("old", "new"):
        for part in PARTS:
            publish(part, f"{round_} figures of {part}", page)
    text = page.read_text(encoding="utf-8")
    assert "old figures" not in text
    assert all(text.count(f"<!-- {part} -->\nnew figures of {part}\n") == 1 for part in PARTS)
    assert text.count("\n## ") == PAGE.read_text(encoding="utf-8").count("\n## ")
    with pytest.raises(ValueError, match="no place for other"):
        publish("other", "figures", page)


def test_a_finished_measurement_is_not_repeated(tmp_path):
    bench = Bench(tmp_path / "work")
    assert bench.kept("name", lambda: [1.5]) == bench.kept("name", lambda: 1 / 0) == [1.5]


@pytest.mark.parametrize("name", [name for name in quality.NAMES if name != "ax"])  # Ax takes half a minute.
def test_the_searchers_run_on_a_constrained_problem(name):
    task = TASKS["constrained_branin"]
    assert 0 < quality.run(name, task, seed=0, trials=9, batch=8)["volume"] < task.known_best
