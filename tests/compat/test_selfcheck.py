"""Only compat knows LangGraph's private names, and says which one a LangGraph has moved."""

import datetime
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import langgraph.graph
import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Send

import statereel
from statereel.compat import packed_classes, selfcheck, serde
from statereel.compat.patches import install
from statereel.model.python_source import PythonWriter
from tests.support.graphs import chain, side_by_side

PACKAGE = Path(statereel.__file__).parent
PROGRAM = """
import statereel
try:
    print(statereel.run("counter").status)
except statereel.Refused as refusal:
    print(refusal)
"""


@pytest.fixture
def run_on_a_copy(tmp_path):
    """Runs a demo on a copy of LangGraph that calls itself 9.0.0, with each `old` in its source made `new`."""

    def run(*changes):
        copy = shutil.copytree(Path(langgraph.graph.__file__).parents[1], tmp_path / "langgraph")
        (copy / "__init__.py").touch()  # or else it is one namespace package with the original
        (tmp_path / "langgraph-9.0.0.dist-info").mkdir()
        (tmp_path / "langgraph-9.0.0.dist-info" / "METADATA").write_text("Name: langgraph\nVersion: 9.0.0\n")
        for old, new in changes:
            holding = [path for path in copy.rglob("*.py") if re.search(old, path.read_text(encoding="utf-8"))]
            assert holding, old
            for path in holding:
                path.write_text(re.sub(old, new, path.read_text(encoding="utf-8")), encoding="utf-8")
            for module in copy.rglob("*.py"):
                if re.fullmatch(old, module.stem):
                    module.rename(module.with_stem(new))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(PACKAGE.parent)])}
        return subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True).strip()

    return run


def test_a_newer_langgraph_that_moved_nothing_just_runs(run_on_a_copy):
    assert run_on_a_copy((r"def after_tick\(self\)", "def after_tick(self, added=None)")) == "done"


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        (
            [(r"\bafter_tick\b", "end_tick"), (r"\b_algo\b", "_algorithm")],
            ["langgraph.pregel._loop.PregelLoop.after_tick is gone", "langgraph.pregel._algo is gone"],
        ),
        (
            [
                (r"\bcheckpoint_pending_writes\b", "unsaved_writes"),
                ("branch:to:", "edge:to:"),
                (r"def apply_writes\(", "def apply_writes(first,"),
            ],
            ["PregelLoop.checkpoint_pending_writes is gone", "is now 'edge:to:{}'", "apply_writes takes other arg"],
        ),
    ],
)
def test_what_a_newer_langgraph_moved_is_named_with_the_way_on(run_on_a_copy, changes, named):
    message = run_on_a_copy(*changes)
    assert all(part in message for part in ["LangGraph 9.0.0", *named, "Upgrade statereel", "--python"]), message


def test_the_self_check_covers_each_private_name_that_statereel_uses():
    sources = [path.read_text(encoding="utf-8") for path in (PACKAGE / "compat").rglob("*.py")]
    source = "".join(text for text in sources if "from langgraph" in text)
    used = re.findall(r"\b(?:names|_algo|_io|_checkpoint|_loop|loop)\.([A-Za-z_]+)\b(?! import)", source)
    checked = " ".join([*selfcheck.NAMES.values(), selfcheck.LOOP_ATTRIBUTES]).split()
    checked += [name for _, name in (*selfcheck.STRINGS, *selfcheck.CALLS)]
    assert set(used) - set(checked) == {"_statereel"}


def test_the_hooks_leave_other_graphs_alone(home):
    install.install()
    graph = chain(a=lambda s: {"value": 1}).compile(checkpointer=InMemorySaver())
    assert graph.invoke({}, {"configurable": {"thread_id": "1"}})["value"] == 1
    assert not home.exists()


def test_no_other_file_imports_a_private_langgraph_name():
    private = re.compile(r"^\s*from langgraph\S*(\._| import .*\b_)", re.MULTILINE)
    files = PACKAGE.rglob("*.py")
    found = [path for path in files if private.search(path.read_text(encoding="utf-8"))]
    assert {path.relative_to(PACKAGE).parts[0] for path in found} == {"compat"}


def test_langgraphs_error_texts_are_understood():
    failed = statereel.run(chain(a=lambda s: {}, b=lambda s: 1 / 0), {}).error
    assert (failed.node, failed.message) == ("b", "division by zero")
    conflict = statereel.run(side_by_side(a=lambda s: {"value": 1}, b=lambda s: {"value": 2}), {}).error
    assert "reducer" in conflict.advice and "troubleshooting" not in conflict.message


@dataclass
class Counted:
    built = 0
    inner: object = None

    def __post_init__(self):
        Counted.built += 1


def test_data_from_a_file_builds_only_harmless_and_listed_classes():
    harmless = [AIMessage("hi", id="1"), datetime.datetime(2025, 1, 2), {1}]
    assert serde.loads(*serde.dumps(harmless), classes=()) == harmless
    nested = serde.dumps([harmless, Send("a", Counted())])
    before = Counted.built
    with suppress(serde.NotAllowed):
        serde.loads(*nested, classes=())
    assert Counted.built == before
    assert isinstance(serde.loads(*nested, classes={(__name__, "Counted")})[1].arg, Counted)


def test_the_python_shown_for_a_date_runs_and_only_listed_classes_count_as_harmless():
    day = datetime.date(2025, 1, 2)
    run = statereel.run(chain(a=lambda s: {}), {"value": day})
    source = PythonWriter(run.table)
    names = {}
    exec(source.program(f"day = {source.ref(run.snapshots[0].state['value'])}"), names)
    assert names["day"] == day
    assert not packed_classes.is_harmless(serde.dumps([Send("a", Counted())])[1]) and not packed_classes.is_harmless(
        b"\xc1"
    )
