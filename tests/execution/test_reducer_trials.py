"""The Reducers page reads back what it offers, and marks only what a reducer did."""

import datetime
import decimal
import enum
import threading
import uuid
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pytest
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage
from langgraph.types import Send
from pydantic import BaseModel, Field, SecretStr

import statereel
from components.reducer_values import Literals
from statereel.codec.encoder import Encoder
from statereel.codec.typed_values import evaluate
from statereel.loading.schemas import data_classes_in
from statereel.model.values import Values
from tests.view.test_pages import reduced


class Color(enum.Enum):
    RED = "red"


class Step(BaseModel):
    color: Color


class Plan(BaseModel):
    steps: list[Step]
    due: datetime.date = Field(alias="dueDate")


@dataclass
class Point:
    x: float


class Pair(NamedTuple):
    first: Point
    second: int


def text_of(value):
    table = Values()
    return Literals(table).ref(Encoder(table).put(value))


VALUES = [
    [Document("text", metadata={"page": 1})],
    {"docs": [Document("text", id="d")], "tags": {"a"}},
    Plan(steps=[Step(color=Color.RED)], dueDate=datetime.date(2020, 1, 2)),
    datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC),
    [datetime.datetime(2020, 1, 2), datetime.time(1, tzinfo=ZoneInfo("UTC")), datetime.timedelta(days=-1)],
    Color.RED,
    {1, 2},
    [set(), frozenset({"a"}), deque([1]), (1,), b"\x00", float("-inf"), -1.0],
    {1: "a", (1, 2): "b"},
    [decimal.Decimal("1.10"), uuid.UUID(int=1), Path("a/b")],
    Pair(Point(1.0), 2),
    [ToolMessage("x", tool_call_id="c", artifact={"tags": {"a"}})],
    [Send("node", {"a": Color.RED})],
]


@pytest.mark.parametrize("value", VALUES, ids=range(len(VALUES)))
def test_a_recorded_value_is_read_back_from_its_text(value):
    text = text_of(value)
    again = evaluate(text, "It", data_classes_in([list[Plan] | None, Pair]))
    assert again == value and type(again) is type(value)
    assert reduced(text, text)[2].error is None  # with stand-ins, where the graph's classes are not at hand


def test_what_has_no_text_is_opaque_and_a_secret_stays_hidden():
    text = text_of([threading.Lock(), SecretStr("hunter2")])
    assert "hunter2" not in text and len(reduced(text, text)[1].value) == 4


def test_a_graphs_reducer_gets_instances_of_its_own_classes(write):
    path = write(
        "planner.py",
        """
        from typing import Annotated, TypedDict
        from langgraph.graph import START, StateGraph
        from pydantic import BaseModel

        class Task(BaseModel):
            hours: int

        def total(old, new):
            return [Task(hours=sum(task.hours for task in old + new))]

        class State(TypedDict):
            tasks: Annotated[list, total]

        builder = StateGraph(State).add_node("plan", lambda state: {"tasks": [Task(hours=2)]})
        graph = builder.add_edge(START, "plan").compile()
        """,
    )
    run = statereel.run(f"{path}:graph", {})
    text, target = Literals(run.table).ref(run.at().state["tasks"]), run.invocations[0].target
    assert text == "[my.Task(hours=2)]" and reduced(text, text, target=target)[3].value == [{"hours": 4}]
    with pytest.raises(statereel.Refused, match="hours: Field required"):
        reduced(text, "[my.Task()]", target=target)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('ToolMessage("x")', "has no tool_call_id"),
        ("RemoveMessage()", "'id'"),
        ('ChatMessage("x")', "role: Field required"),
        ('Decimal("x")', "cannot be built"),
        ('HumanMesage("x")', "not a value"),
        ("datetime.datetime.now()", "not a value"),
    ],
)
def test_a_refusal_names_what_is_wrong(text, reason):
    with pytest.raises(statereel.Refused, match=reason):
        reduced("[]", f"[{text}]")


def test_only_what_the_write_brought_is_marked():
    old = """[
        {"role": "user", "content": "a"}, ("ai", "b"), HumanMessage("c", id=None),
        {"type": "ai", "id": "1", "content": "d"},
    ]"""
    merged, added, overwritten = reduced(old, '[HumanMessage("c", id=None), AIMessage("e", id="1")]')
    assert (merged.marks, merged.removed) == ([None, None, None, "replaced", "added"], [])
    assert (added.marks, added.removed) == ([None] * 4 + ["added"] * 2, [])
    assert overwritten.removed == ["a message with no id"] * 2
