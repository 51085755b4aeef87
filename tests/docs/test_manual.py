"""The manual's examples run, its links lead somewhere, and its limits are the code's."""

import inspect
import re

import pytest

import statereel
from statereel.base import limits
from statereel.demos import DEMO_NAMES, calculator
from statereel.model.requests import Cursor, Try
from statereel.worker.pool import POOL
from tests.support.graphs import last, said
from tests.support.paths import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def example(name):
    return re.search(r"```python\n(.*?)```", page(name), re.DOTALL)[1]


def test_the_python_example():
    names = {}
    exec(example("python.md"), names)
    assert names["branch"].status == "done"


def test_the_guide_example(write):
    run = statereel.run(f"{write('guided.py', inspect.getsource(calculator) + example('try-this.md'))}:graph")
    answers = [said(last(statereel.load(POOL.call(Try(Cursor(run.id), step)))))[-1] for step in (0, 1)]
    assert answers == ["20 plus 5 is 25.", "3 plus 4 is 7."]


@pytest.mark.parametrize(
    "path",
    [ROOT / "README.md", *ROOT.glob("CONTRIBUTING.md"), *sorted(ROOT.glob("docs/**/*.md"))],
    ids=lambda path: path.name,
)
def test_links(path):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]+)(?:#([^)]+))?\)", path.read_text(encoding="utf-8")):
        text = (path.parent / name).read_text(encoding="utf-8", errors="replace")
        headings = [
            re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in re.findall(r"(?m)^#+ (.*)", text)
        ]
        assert not anchor or anchor in headings, name


def test_the_tour_has_every_demo_and_the_limits_are_the_real_ones():
    assert [name for name in DEMO_NAMES if f"`{name}`" not in page("tour.md")] == []
    sizes = [f"{size // 10**6} MB" for size in (limits.FILE_BYTES, limits.UNPACKED_BYTES, limits.VALUE_BYTES)]
    counts = [
        f"{limits.JSON_VALUES:,}",
        f"{limits.TANGLE_LINKS:,}",
        f"{limits.JSON_NESTING} levels",
        f"{limits.NESTING} levels",
    ]
    assert [text for text in sizes + counts if f"| {text} |" not in page("limits.md")] == []
