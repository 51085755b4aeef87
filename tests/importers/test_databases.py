"""Checkpoint databases: real SqliteSaver files and a real PostgreSQL, read and never changed."""

import shutil
import sqlite3
import sys
import threading
from contextlib import closing, contextmanager
from functools import reduce
from pathlib import PureWindowsPath
from typing import Annotated, TypedDict

import ormsgpack
import psycopg
import pytest
from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver, ShallowPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import entrypoint
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import Command, interrupt
from pydantic import BaseModel

import statereel
from statereel.demos import approval, calculator, counter_add, incident, parallel
from statereel.importers import sources
from statereel.importers.databases import open_postgres
from statereel.importers.sources import split_password
from statereel.storage import Store
from statereel.storage.database import sqlite_uri
from statereel.view.outline import step_label
from tests.support.graphs import State, chain, last, said
from tests.support.paths import SAMPLES
from tests.support.postgres import PASSWORD


def thread(name):
    return {"configurable": {"thread_id": name}}


def on_disk(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


SAVERS = {"sqlite": SqliteSaver, "postgres": PostgresSaver, "shallow": ShallowPostgresSaver}
on_every_saver = pytest.mark.parametrize("database", SAVERS, indirect=True)
pytestmark = pytest.mark.filterwarnings("ignore:ShallowPostgresSaver is deprecated")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """A source to open, and a function that opens its owner's saver."""
    source = str(tmp_path / "app.db") if request.param == "sqlite" else request.getfixturevalue("postgres")

    @contextmanager
    def owner():
        with SAVERS[request.param].from_conn_string(source) as saver:
            saver.setup()
            yield saver

    return source, owner


@pytest.mark.parametrize("version", ["0.1.19", "0.2.14", "0.2.60", "1.3.6"])
def test_every_layout_reads_alike_and_stays_as_it_was(cli, tmp_path, version):
    path = shutil.copy(SAMPLES / f"langgraph-{version}.sqlite", tmp_path / "old file #1.db")
    before = on_disk(tmp_path)
    runs = {item["thread"]: cli("show", item["id"]) for item in cli("open", path)}
    assert on_disk(tmp_path) == before and "shop" not in sys.modules
    assert [len(cli.values(runs[name])["messages"]) for name in ("one-turn", "two-turns")] == [4, 8]
    steps = [(s["source"], s["nodes"], s["next"]) for s in runs["one-turn"]["snapshots"]]
    assert steps == [
        ("input", [], ["model"]),
        ("step", ["model"], ["tools"]),
        ("step", ["tools"], ["model"]),
        ("step", ["model"], []),
    ]
    values = cli.values(runs["one-turn"])
    assert values.keys() == {"messages", "order"} and values["order"].get("fields", values["order"])["number"] == 41
    assert version == "0.1.19" or values["order"]["$type"] == "shop.models.Order"
    assert (
        runs["one-turn"]["snapshots"][1]["changes"][0]["reducer"] == "unknown"
        and cli("check", runs["two-turns"]["id"]) == []
    )
    assert "--graph" in cli.refusal("continue", runs["one-turn"]["id"], "--prompt", "hi")
    assert cli("continue", runs["one-turn"]["id"], "--at", 2, "--graph", "calculator")["status"] == "done"


def test_an_opened_thread_equals_a_recording_and_can_be_edited_on_our_copy(cli, database):
    source, owner = database
    with owner() as saver:
        graph = calculator.graph().copy({"checkpointer": saver})
        graph.invoke({"messages": ["12 plus 8"]}, thread("t"))
        [opened] = cli("open", source)
        recorded = cli("run", "calculator", "--prompt", "12 plus 8")
        shapes = [
            [(s["source"], s["nodes"], s["next"]) for s in cli("show", run["id"])["snapshots"]]
            for run in (opened, recorded)
        ]
        assert shapes[0] == shapes[1] and cli("diff", opened["id"], recorded["id"]) == []
        run = statereel.load(opened["id"], "calculator")
        request = run.snapshots[1].values["messages"][1]
        request["tool_calls"][0]["args"]["a"] = 100
        assert said(run.edit({"messages": [request]}, at=1).invoke().output)[-1] == "100 plus 8 is 108."
        assert said(run.invoke(at=1).output)[-1] == "12 plus 8 is 20."
        assert len(list(graph.get_state_history(thread("t")))) == 5


def test_forks_subgraphs_interrupts_and_failures(cli, database):
    source, owner = database
    with owner() as saver:
        graph = counter_add.builder.compile(checkpointer=saver)
        graph.invoke({"count": 0}, thread("forked"))
        middle = next(state for state in graph.get_state_history(thread("forked")) if state.next == ("second",))
        graph.invoke(None, graph.update_state(middle.config, {"count": 10}))
        incident.builder.compile(checkpointer=saver).invoke({"alert": "a, b"}, thread("nested"))
        approval.builder.compile(checkpointer=saver).invoke({"messages": ["hi"]}, thread("paused"))
        with pytest.raises(ZeroDivisionError):
            chain(a=lambda s: 1 / 0).compile(checkpointer=saver).invoke({}, thread("failed"))
        with pytest.raises(Exception, match="one value per step"):
            parallel.builder.compile(checkpointer=saver).invoke({"count": 0}, thread("clash"))
    main, branch = (statereel.load(item["id"]) for item in cli("open", source, "--thread", "forked"))
    assert (branch.parent.run, branch.parent.at, last(main), last(branch)) == (main.id, 1, {"count": 2}, {"count": 12})
    assert [snapshot.source for snapshot in branch.snapshots] == ["input", "step", "edit", "step"]
    assert step_label(branch.snapshots[2]) == "the program called update_state"
    attached = statereel.load(branch.id, "counter-add")
    assert attached.invoke(at=2).output == {"count": 12}
    assert attached.edit({"count": 100}, at=2).invoke().output == {"count": 112}
    runs = {item["thread"]: statereel.load(item["id"]) for item in cli("open", source)}
    inner = [snapshot for snapshot in runs["nested"].snapshots if snapshot.path]
    assert sorted(s.sends for s in inner) == [[0]] * 3 + [[1]] * 3 and inner[-1].index == 7
    assert (
        "edited"
        in runs["nested"]
        .edit({"subject": "edited"}, at=inner[0].index, graph="incident")
        .invoke()
        .output["final_report"]
    )
    assert runs["paused"].interrupts[0]["value"]["question"]
    assert (
        "sent: Less"
        in said(runs["paused"].edit(replace=("draft", "Less"), graph="approval").invoke(resume="yes").output)[-1]
    )
    assert (runs["failed"].status, runs["failed"].error.type) == ("failed", "ZeroDivisionError")
    assert [task.node for task in runs["clash"].pending()[0] if task.writes] == ["first", "second"]


class Item(BaseModel):
    name: str


class Basket(TypedDict):
    item: Item
    kind: str
    messages: Annotated[list, DeltaChannel(lambda old, writes: add_messages(old, [m for w in writes for m in w]))]
    total: Annotated[int, DeltaChannel(lambda old, writes: old + sum(writes))]


def test_delta_channels_and_classes_come_back_once_a_graph_is_attached(cli, database):
    source, owner = database
    fill = {"item": Item(name="tea"), "messages": [AIMessage("hi", id="a")], "total": 2}
    builder = chain(Basket, a=lambda s: fill, b=lambda s: {"total": 3}, c=lambda s: {"kind": type(s["item"]).__name__})
    with owner() as saver:
        builder.compile(checkpointer=saver).invoke({"kind": ""}, thread("t"))
    run = statereel.load(cli("open", source)[0]["id"], builder)
    assert (
        said(last(run)) == ["hi"] and last(run)["total"]["$type"] == "DeltaChannel" and "only as writes" in cli.stderr
    )
    assert {"total": 5, "kind": "Item"}.items() <= run.invoke(at=2).output.items()


def test_reading_while_the_owner_writes_and_paging(cli, database):
    source, owner = database
    with owner() as saver:
        graph, done = counter_add.builder.compile(checkpointer=saver), threading.Event()
        for n in range(25):
            graph.invoke({"count": n}, thread(f"user_{n:02}"))

        def keep_writing():
            while not done.is_set():
                graph.invoke({"count": 0}, thread("busy"))

        writer = threading.Thread(target=keep_writing)
        writer.start()
        try:
            pages = [cli("open", source, "--list", "--search", "USER_", "--page", page) for page in (1, 2)]
            assert [row["thread"] for page in pages for row in page] == [f"user_{n:02}" for n in reversed(range(25))]
            assert cli("runs") == [] and len(cli("open", source, "--search", "user")) == 20
            counts = [
                s.values["count"] for s in statereel.load(cli("open", source, "--thread", "busy")[0]["id"]).snapshots
            ]
            assert counts == [n - n // 3 for n in range(len(counts))]
        finally:
            done.set()
            writer.join()
    assert "user_24" in cli.refusal("open", source, "--thread", "nobody")


def test_a_damaged_checkpoint_is_skipped_counted_and_reported(cli, tmp_path):
    path = shutil.copy(SAMPLES / "langgraph-1.3.6.sqlite", tmp_path)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE checkpoints SET checkpoint = x'c1c1' WHERE CAST(metadata AS TEXT) LIKE '%\"step\": 1,%'")
    [run] = cli("open", path, "--thread", "one-turn")
    assert "1 × checkpoint" in cli.stderr and len(cli.values(run)["messages"]) == 4


def test_what_the_data_names_is_never_imported_or_called(cli, tmp_path, write, monkeypatch):
    marker, path = tmp_path / "ran", shutil.copy(SAMPLES / "langgraph-1.3.6.sqlite", tmp_path)
    write("planted.py", f"open({str(marker)!r}, 'w')\nclass Thing: pass")
    monkeypatch.syspath_prepend(tmp_path)
    named = [
        (1, ["builtins", "open", [str(marker), "w"]]),
        (0, ["os", "mkdir", str(marker)]),
        (2, ["planted", "Thing", {}]),
    ]
    values = {"value": [ormsgpack.Ext(code, ormsgpack.packb(parts)) for code, parts in named]}
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(
            "UPDATE checkpoints SET checkpoint = ?",
            (ormsgpack.packb({"v": 4, "channel_values": values, "channel_versions": {}}),),
        )
        db.execute("UPDATE checkpoints SET type = 'pickle' WHERE thread_id = 'two-turns'")
    run = statereel.load(cli("open", path, "--thread", "one-turn")[0]["id"], chain(a=lambda s: {}))
    assert [item["$type"] for item in last(run)["value"]] == ["builtins.open", "os.mkdir", "planted.Thing"]
    assert run.invoke({}).status == "done" and not marker.exists()
    assert "Pickled" in cli.refusal("open", path, "--thread", "two-turns")


def test_a_database_that_is_not_what_it_seems(cli, tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE users (name)")
    assert "no LangGraph checkpoints table" in cli.refusal("open", tmp_path / "other.db")
    (tmp_path / "cut.db").write_bytes((SAMPLES / "langgraph-1.3.6.sqlite").read_bytes()[:5000])
    assert "cannot be read as a SQLite database" in cli.refusal("open", tmp_path / "cut.db")


def test_a_file_in_wal_mode_gains_no_neighbours(cli, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "app.db")) as saver:
        counter_add.builder.compile(checkpointer=saver).invoke({"count": 0}, thread("t"))
    before = on_disk(tmp_path)
    assert len(cli("open", tmp_path / "app.db")) == 1 and on_disk(tmp_path) == before


def test_postgres_is_read_only_and_its_password_is_never_shown_or_stored(cli, postgres, home):
    assert "no LangGraph checkpoints table" in cli.refusal("open", postgres)
    with PostgresSaver.from_conn_string(postgres) as saver:
        saver.setup()
        counter_add.builder.compile(checkpointer=saver).invoke({"count": 0}, thread("t"))
    assert PASSWORD not in str(cli("open", postgres)) and PASSWORD.encode() not in b"".join(on_disk(home).values())
    for wrong in ("wrong-password", "wrong@pass/word", "wrong%zz"):
        assert "wrong" not in cli.refusal("open", postgres.replace(PASSWORD, wrong))
    with open_postgres(postgres) as database, pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        list(database.rows("DELETE FROM checkpoints RETURNING 1"))


def test_an_entrypoint_that_waits_in_its_second_turn_is_resumed_on_our_copy(cli, database):
    source, owner = database

    @entrypoint()
    def flow(n, *, previous=None):
        return [previous, n, interrupt("sure?")]

    with owner() as saver:
        for given in (1, Command(resume="yes"), 2):
            flow.copy({"checkpointer": saver}).invoke(given, thread("t"))
        [opened] = cli("open", source)
        expected = flow.copy({"checkpointer": saver}).invoke(Command(resume="no"), thread("t"))
    run = statereel.load(opened["id"], flow)
    assert (run.status, [item["value"] for item in run.interrupts]) == ("paused", ["sure?"])
    assert run.invoke(resume="no").output == expected == [[None, 1, "yes"], 2, "no"]


@pytest.mark.parametrize("given", ["hi", [("user", "hi")]])
def test_delta_messages_in_the_short_forms(cli, database, given):
    class Delta(TypedDict):
        messages: Annotated[list, DeltaChannel(lambda old, writes: reduce(add_messages, writes, old))]

    source, owner = database
    with owner() as saver:
        graph = chain(Delta, a=lambda s: {"messages": [AIMessage("hello")]}).compile(saver)
        graph.invoke({"messages": given}, thread("t"))
    assert said(cli.values(cli("open", source)[0])) == ["hi", "hello"]


def shown(source, name, graph=None):
    with Store() as store:
        return statereel.load(sources.open_source(store, source, [name]).first.id, graph)


def test_the_current_line_of_a_forked_thread_is_what_get_state_gives(cli, database):
    source, owner = database
    with owner() as saver:
        graph = counter_add.builder.compile(checkpointer=saver)
        graph.invoke({"count": 0}, thread("t"))
        assert shown(source, "t").title == "main"
        end, middle = list(graph.get_state_history(thread("t")))[:2]
        uses = [
            lambda: graph.update_state(middle.config, {"count": 10}),
            lambda: graph.invoke(None, thread("t")),
            lambda: graph.invoke({"count": 100}, thread("t")),
            lambda: graph.invoke({"count": 1000}, end.config),  # back on the first line
            lambda: graph.invoke(None, middle.config),
        ]
        for use in uses:
            use()
            run, state = shown(source, "t"), graph.get_state(thread("t"))
            assert (run.title, last(run), run.snapshots[-1].next) == ("current", state.values, list(state.next))
    assert sorted(run["name"] for run in cli("open", source)) == ["abandoned 1", "abandoned 2", "current"]


def deferring(joined):
    builder = StateGraph(State)
    for name in ("quick", "slow", "slower", "slowest", "last"):
        builder.add_node(name, lambda state, name=name: {"log": [name]}, defer=name == "last")
    builder.add_edge(START, "quick").add_edge(START, "slow").add_edge("slow", "slower")
    builder.add_conditional_edges("slower", lambda state: [] if state.get("value") else "slowest", ["slowest"])
    return builder.add_edge(["quick", "slower"] if joined else "quick", "last")


@on_every_saver
@pytest.mark.parametrize("joined", [False, True])
def test_a_deferred_node_is_next_only_once_it_is_due(database, joined):
    source, owner = database
    builder, opened = deferring(joined), []
    with owner() as saver:
        graph = builder.compile(checkpointer=saver, interrupt_before="*")
        graph.invoke({"log": []}, thread("t"))
        while upcoming := graph.get_state(thread("t")).next:
            opened.append(shown(source, "t", builder))
            assert opened[-1].snapshots[-1].next == list(upcoming)
            output = graph.invoke(None, thread("t"))
    assert opened[2].edit({"value": "skip"}).snapshots[-1].next == ["last"]
    assert [run.edit({"value": ""}).invoke().output["log"] for run in opened] == [output["log"]] * 4


@pytest.mark.parametrize("database", ["shallow"], indirect=True)
def test_a_shallow_saver_gives_each_thread_as_it_stands(cli, database):
    source, owner = database
    with owner() as saver:
        agent = calculator.graph().copy({"checkpointer": saver})
        # In step, since this saver deletes the writes that overtake an earlier checkpoint on their way to it.
        agent.invoke({"messages": ["1 plus 2"]}, thread("done"), durability="sync")
        agent.invoke({"messages": ["12 plus 8"]}, thread("calling"), interrupt_before=["tools"], durability="sync")
        asking = chain(inner=approval.builder.compile()).compile(checkpointer=saver)
        asking.invoke({"messages": ["hi"]}, thread("asking"), durability="sync")
        assert [row["thread"] for row in cli("open", source, "--list")] == ["asking", "calling", "done"]
        runs = {item["thread"]: statereel.load(item["id"]) for item in cli("open", source)}
        assert "only a thread's newest state" in cli.stderr
        for name, graph in {"done": agent, "calling": agent, "asking": asking}.items():
            state, snapshot = graph.get_state(thread(name)), runs[name].snapshots[0]
            assert said(snapshot.values) == [message.content for message in state.values["messages"]]
            assert snapshot.next == list(state.next)
            assert [item["id"] for item in runs[name].interrupts] == [item.id for item in state.interrupts]
        resumed = asking.invoke(Command(resume="yes"), thread("asking"))["messages"][-1].content
    assert said(runs["asking"].invoke(resume="yes", graph=asking).output)[-1] == resumed
    request = last(runs["calling"])["messages"][1]
    request["tool_calls"][0]["args"]["a"] = 100
    assert said(runs["calling"].edit({"messages": [request]}, graph="calculator").invoke().output)[2] == "108"


@pytest.mark.parametrize("lost", ["inner:%", ""], ids=["the subgraph's", "the outer graph's"])
@pytest.mark.parametrize("database", ["shallow"], indirect=True)
def test_a_question_can_be_answered_though_the_saver_lost_one_graphs_writes(cli, database, lost):
    source, owner = database
    with owner() as saver:
        asking = chain(inner=approval.builder.compile()).compile(checkpointer=saver)
        asking.invoke({"messages": ["hi"]}, thread("t"), durability="sync")
        assert saver.conn.execute("DELETE FROM checkpoint_writes WHERE checkpoint_ns LIKE %s", [lost]).rowcount
        run = statereel.load(cli("open", source)[0]["id"])
        resumed = [message.content for message in asking.invoke(Command(resume="yes"), thread("t"))["messages"]]
    assert said(run.invoke(resume="yes", graph=asking).output) == resumed
    assert "sent:" in resumed[-1]


def test_tables_of_another_program_are_not_blamed_on_the_server(cli, postgres):
    with psycopg.connect(postgres) as db:
        db.execute("CREATE TABLE checkpoints (lap int)")
    assert "not those of PostgresSaver" in cli.refusal("open", postgres)


def test_windows_paths_make_uris_that_sqlite_takes(tmp_path):
    assert sqlite_uri(PureWindowsPath(r"C:\my data\a#1.db")) == "file:///C:/my%20data/a%231.db"
    assert sqlite_uri(PureWindowsPath(r"\\server\share\a.db")) == "file:////server/share/a.db"
    if sys.platform != "win32":  # here the same path names a local file, so SQLite itself can judge the URI
        shared = PureWindowsPath(f"/{shutil.copy(SAMPLES / 'langgraph-1.3.6.sqlite', tmp_path)}")
        with closing(sqlite3.connect(f"{sqlite_uri(shared)}?mode=ro", uri=True)) as db:
            assert shared.drive and db.execute("SELECT count(DISTINCT thread_id) FROM checkpoints").fetchone() == (2,)


@pytest.mark.parametrize(
    ("typed", "visible", "password"),
    [
        ("postgresql://me:p%40ss@host:5432/db", "postgresql://me@host:5432/db", "p@ss"),
        ("postgresql://me:a@b/c?d@host/db", "postgresql://me@host/db", "a@b/c?d"),
        ("postgresql://host/db?password=x&user=me", "postgresql://host/db?user=me", "x"),
        ("postgresql://host:5432/db?user=me@work", "postgresql://host:5432/db?user=me@work", ""),
        (r"C:\me@work\app.db", r"C:\me@work\app.db", ""),
    ],
)
def test_a_password_is_taken_out_of_a_url(typed, visible, password):
    assert split_password(typed) == (visible, password)
