"""What a list of a database's threads shows, and what its search finds."""

import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from functools import reduce
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import add_messages

from statereel.demos import approval, calculator, counter_add
from statereel.importers import databases, thread_list
from tests.importers.test_databases import SAMPLES, database, on_every_saver, thread  # noqa: F401
from tests.support.graphs import chain

pytestmark = pytest.mark.filterwarnings("ignore:ShallowPostgresSaver is deprecated")


class Delta(TypedDict):
    messages: Annotated[list, DeltaChannel(lambda old, writes: reduce(add_messages, writes, old))]


class Renamed(TypedDict):
    history: Annotated[list, add_messages]


@on_every_saver
def test_a_list_shows_time_last_message_and_metadata_and_searches_them(cli, database):  # noqa: F811
    def found(search):
        return [row["thread"] for row in cli("open", source, "--list", "--search", search)]

    source, owner = database
    with owner() as saver:
        agent = calculator.graph().copy({"checkpointer": saver})
        for prompt, user in (("5 plus 5", "first"), ("1 plus 2", "Zoë_100%")):
            agent.invoke({"messages": [prompt]}, thread("sum") | {"metadata": {"user": user}}, durability="sync")
        agent.invoke({"messages": ["12 plus 8"]}, thread("calling"), interrupt_before=["tools"])
        chain(inner=approval.builder.compile()).compile(saver).invoke({"messages": ["two\nlines"]}, thread("asking"))
        chain(Renamed, a=lambda s: {"history": [AIMessage("kept")]}).compile(saver).invoke({}, thread("renamed"))
        counter_add.builder.compile(saver).invoke({"count": 0}, thread("silent"))
        ended = datetime.fromisoformat(agent.get_state(thread("sum")).created_at)
    rows = {row["thread"]: row for row in cli("open", source, "--list")}
    assert rows["sum"].pop("checkpoints") > 0
    assert rows["sum"] == {
        "thread": "sum",
        "time": ended.isoformat(),
        "last_message": "1 plus 2 is 3.",
        "metadata": {"user": "Zoë_100%"},
    }
    assert [rows[name]["last_message"] for name in ("asking", "renamed", "silent")] == ["two lines", "kept", ""]
    assert rows["calling"]["last_message"].endswith('({"a":12,"b":8})')
    assert found("2 IS 3") == found("ZOË") == found("%") == found("user=zoë") == found("sum") == ["sum"]
    assert found("user") == found("loop") == found("1999-01") == []
    assert "sum" in found(ended.astimezone().strftime("%Y-%m-%d %H:%M"))
    assert [run["thread"] for run in cli("open", source, "--search", "zoë")] == ["sum"]
    assert "user=Zoë_100%" in cli.text("open", source, "--list", "--search", "zoë")


def test_messages_that_are_stored_only_as_writes_are_listed(cli, database):  # noqa: F811
    source, owner = database
    with owner() as saver:
        chain(Delta, a=lambda s: {"messages": AIMessage("hello")}).compile(saver).invoke(
            {"messages": "hi"}, thread("t")
        )
    assert cli("open", source, "--list")[0]["last_message"] == "hello"


def test_a_page_reads_one_checkpoint_of_each_of_its_threads(cli, database, monkeypatch):  # noqa: F811
    source, owner = database
    with owner() as saver:
        for number in range(45):
            counter_add.builder.compile(saver).invoke({"count": 0}, thread(f"t{number:02}"))
    read = []
    monkeypatch.setattr(databases, "last_message", lambda values: read.append(values) or "")
    assert [row["thread"] for row in cli("open", source, "--list", "--page", 2)] == [
        f"t{number:02}" for number in range(24, 4, -1)
    ]
    assert len(read) == 20
    monkeypatch.setattr(thread_list, "SEARCH_BATCH", 7)
    assert [row["thread"] for row in cli("open", source, "--list", "--search", "t", "--page", 3)] == [
        f"t{number:02}" for number in range(4, -1, -1)
    ]


@pytest.mark.parametrize("version", ["0.1.19", "0.2.14", "0.2.60", "1.3.6"])
def test_every_layout_lists_alike_and_a_damaged_thread_is_still_listed(cli, tmp_path, version):
    path = shutil.copy(SAMPLES / f"langgraph-{version}.sqlite", tmp_path)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE checkpoints SET checkpoint = x'c1c1' WHERE thread_id = 'two-turns'")
    rows = {row["thread"]: row for row in cli("open", path, "--list")}
    [run] = cli("open", path, "--thread", "one-turn")
    assert rows["one-turn"]["last_message"] == cli.values(run)["messages"][-1]["content"]
    assert rows["one-turn"]["time"] and rows["one-turn"]["metadata"] == {}
    assert (rows["two-turns"]["time"], rows["two-turns"]["last_message"]) == (None, "")
