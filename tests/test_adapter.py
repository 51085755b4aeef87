"""Fails when LangGraph moves a private name that statereel/adapter/ relies on."""

import inspect
import re
from pathlib import Path

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel._loop import AsyncPregelLoop, PregelLoop, SyncPregelLoop

import statereel
import statereel.adapter.hooks
from tests.support.graphs import chain

HOOKED = {
    "_first": ["self", "input_keys", "updated_channels"],
    "tick": ["self"],
    "after_tick": ["self"],
    "put_writes": ["self", "task_id", "writes", "cached"],
    "_suppress_interrupt": ["self", "exc_type", "exc_value", "traceback"],
}


def test_the_hooked_methods_have_not_moved():
    assert {name: list(inspect.signature(getattr(PregelLoop, name)).parameters) for name in HOOKED} == HOOKED
    for loop in (SyncPregelLoop, AsyncPregelLoop):
        assert vars(loop).keys() & HOOKED.keys() == {"put_writes"}
        assert "super().put_writes(task_id, writes" in inspect.getsource(loop.put_writes)


def test_the_hooks_leave_other_graphs_alone(home):
    graph = chain(a=lambda s: {"value": 1}).compile(checkpointer=InMemorySaver())
    assert graph.invoke({}, {"configurable": {"thread_id": "1"}})["value"] == 1
    assert not home.exists()


def test_no_other_file_imports_a_private_langgraph_name():
    private = re.compile(r"^\s*from langgraph\S*(\._| import .*\b_)", re.MULTILINE)
    files = Path(statereel.__file__).parent.rglob("*.py")
    assert {path.parent.name for path in files if private.search(path.read_text(encoding="utf-8"))} == {"adapter"}
