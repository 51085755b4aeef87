"""The store reads what is looked at, and a run that it hands out works like one held in memory."""

import copy
import pickle
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import TypedDict

import psutil
import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import END, START, StateGraph

import statereel
from statereel.errors import Refused
from statereel.execution.invoke import continue_run
from statereel.execution.runner import Runner
from statereel.execution.session import Session
from statereel.model.records import Outcome, Snapshot
from statereel.model.requests import Continue, Cursor, Options
from statereel.model.run import outline_of
from statereel.model.values import Node
from statereel.server.editor_requests import added_at
from statereel.storage import Store, stored_run
from statereel.storage.store import new_run
from tests.support.graphs import State, chain, last, said
from tests.support.reads import snapshots_read


def counted(store, length):
    run = new_run("counted")
    store.create(run)
    for index in range(length):
        state = {"n": run.table.add_json(f"{index} is a value too long to be its own ref, so it gets a row")}
        store.add_snapshot(run, Snapshot(index, "step", state, nodes=["odd" if index % 2 else "even"]))
    store.set_outcome(run, Outcome("done"))
    return run


def number(snapshot):
    return int(snapshot.values["n"].split()[0])


def looping(node, steps):
    builder = StateGraph(State).add_node("work", node).add_edge(START, "work")
    return builder.add_conditional_edges("work", lambda state: END if state["value"] >= steps else "work")


def speak(state):
    return {"value": state["value"] + 1, "messages": [AIMessage("said", id=f"m{state['value']}")]}


@pytest.fixture
def unpacked(monkeypatch):
    """The index of each snapshot that is read."""
    return snapshots_read(monkeypatch)


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(stored_run, "_KEPT_BYTES", 4000)
    monkeypatch.setattr(stored_run, "_NEIGHBOURS", 4)
    for name, most in {"_PAGE": 8, "_KEPT_PAGES": 2, "_KEPT_SNAPSHOTS": 5, "_KEPT_OUTLINES": 1}.items():
        monkeypatch.setattr(stored_run, name, most)


def test_loading_refreshing_and_the_outline_read_no_snapshot(unpacked):
    with Store() as writer, Store() as reader:
        written = counted(writer, 300)
        run = reader.load(written.id)
        assert [item.nodes for item in run.outline] == [("even",), ("odd",)] * 150
        assert len(set(map(id, run.outline))) == 2
        writer.add_snapshot(written, Snapshot(300, "input", {}))
        assert len(run.snapshots) == len(run.outline) == 300
        assert reader.refresh(run).outline[300].source == "input" and unpacked == []
        assert number(run.snapshots[200]) == 200 and unpacked == [200]


def test_memory_is_bounded_while_writing_and_reading(little_memory):
    with Store() as store:
        written = counted(store, 200)
        for run in (written, store.load(written.id)):
            held = run.snapshots[3]
            assert [number(snapshot) for snapshot in run.snapshots] == list(range(200))
            assert run.snapshots[3] is held and run.outline == [outline_of(item) for item in run.snapshots]
            kept = run.table.nodes
            assert len(run.snapshots._held) <= 6 and len(kept._recent | kept._older | kept._unsaved) < 30


def test_snapshots_work_like_a_list():
    run = statereel.run("calculator")
    found, plain = run.snapshots, list(statereel.load(run.id).snapshots)
    assert found == plain and plain == found and found != plain[:-1] and found != "text"
    assert found[1:-1] == plain[1:-1] and found[::-2] == plain[::-2] and list(reversed(found)) == plain[::-1]
    assert found + plain[:1] == plain + plain[:1] and plain[:1] + found == plain[:1] + plain
    assert found.index(plain[2]) == 2 and plain[1] in found and repr(found) == repr(plain)
    for index in (len(plain), -len(plain) - 1):
        with pytest.raises(IndexError):
            found[index]


def test_a_run_of_ordinary_size_and_its_copies_need_no_data_folder(home):
    run = statereel.run("calculator")
    expected = [snapshot.values for snapshot in statereel.load(run.id).snapshots]
    copies = [pickle.loads(pickle.dumps(statereel.load(run.id))), copy.deepcopy(statereel.load(run.id))]
    shutil.rmtree(home)
    for each in (run, *copies):
        assert [snapshot.values for snapshot in each.snapshots] == expected and each.output and each.findings == []
    assert not home.exists()


def test_a_large_run_is_read_from_any_thread_after_its_store_has_closed(little_memory, home):
    with Store() as store:
        id = counted(store, 60).id
    run = statereel.load(id)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: [number(item) for item in run.snapshots], range(4))) == [list(range(60))] * 4
    assert [file for file in psutil.Process().open_files() if file.path.startswith(str(home))] == []
    assert [path.name for path in home.iterdir()] == ["runs.sqlite"]


@pytest.mark.parametrize("fate", ["deleted", "folder removed", "folder begun again"])
def test_a_large_run_that_is_gone_says_so(little_memory, home, fate):
    with Store() as store:
        run = statereel.load(counted(store, 60).id)
        snapshot = run.snapshots[0]
        if fate == "deleted":
            store.delete(run.id)
    if fate != "deleted":
        shutil.rmtree(home)
    if fate == "folder begun again":
        with Store() as store:
            counted(store, 60)
    else:
        with pytest.raises(Refused, match="deleted"):
            number(snapshot)
    for read in (lambda: run.snapshots[50], lambda: run.outline):
        with pytest.raises(Refused, match="deleted"):
            read()


def test_a_branch_copies_and_reads_nothing_and_keeps_its_start_when_the_parent_goes(unpacked, home):
    with Store() as store:
        run = store.load(counted(store, 100).id)
        run.invocations = []
        branch = store.claim(run, 60, "mine")
        store.add_snapshot(branch, Snapshot(61, "edit", run.snapshots[99].state))
        twig = store.claim(branch, 30, "earlier")
        assert set(unpacked) <= {30, 60, 99}
        family = store.load_family(branch.id)
        assert len({id(each.snapshots[30]) for each in family}) == 1
        with closing(sqlite3.connect(home / "runs.sqlite")) as db:
            counts = "SELECT (SELECT count(*) FROM snapshots), (SELECT count(*) FROM nodes)"
            assert db.execute(counts).fetchone() == (101, 100)
            store.delete(run.id)
            assert db.execute(counts).fetchone() == (62, 62)
            assert [number(item) for item in store.load(branch.id).snapshots] == [*range(61), 99]
            store.delete(branch.id)
            assert [number(item) for item in store.load(twig.id).snapshots] == list(range(31))
            store.delete(twig.id)
            assert db.execute(counts).fetchone() == (0, 0)


def test_a_list_that_comes_back_keeps_its_first_form():
    with Store() as store:
        run = counted(store, 1)
        short = run.table.add_list(["=1", "=2"])
        longer = run.table.add_list(["=1", "=2", "=3"], base=short)
        store.add_snapshot(run, Snapshot(1, "step", {"n": longer}))
        table = store.load(run.id).table
        table.add_list(["=1", "=2"], base=longer)
        assert table.nodes[short] == run.table.nodes[short] and table.view(longer) == [1, 2, 3]


def test_odd_text_and_refs_come_back_as_they_were():
    odd = "a\0b \ud83d é"
    with Store() as store:
        run = replace(new_run(odd, odd), thread=odd)
        run.table.nodes["#not a hash"] = run.table.unsaved["#not a hash"] = Node("json", "[]", blob=b"")
        snapshot = Snapshot(0, "step", {odd: run.table.add_json(odd * 9), "other": "#not a hash"}, nodes=[odd])
        run.snapshots.append(snapshot)
        store.add_finished_runs([run])
        again = store.load(run.id)
        assert (again.thread, again.snapshots, again.outline) == (odd, [snapshot], run.outline)
        assert dict(again.table.nodes) == run.table.nodes


def test_what_is_derived_goes_with_its_run():
    with Store() as store:
        id = counted(store, 1).id
        assert store.derived(id, "sums") is None
        store.keep_derived(id, "sums", "1")
        store.keep_derived(id, "sums", "2")
        assert store.derived(id, "sums") == "2"
        store.delete(id)
        store.keep_derived(id, "sums", "3")
        assert store.derived(id, "sums") is None


def test_a_step_takes_little_room(home):
    def size():
        return sum(path.stat().st_size for path in home.iterdir())

    graph = looping(lambda state: {"value": state["value"] + 1}, 200)
    statereel.run(graph, {"value": 199})
    before = size()
    assert len(statereel.run(graph, {"value": 0}).snapshots) == 201 and (size() - before) / 200 < 650


@pytest.mark.parametrize("node", [speak, chain(inner=speak).compile()], ids=["plain", "subgraph"])
def test_a_preview_and_continuing_read_a_few_snapshots(node, unpacked):
    graph = looping(node, 40)
    run = statereel.run(graph, {"value": 0})
    at = next(index for index, item in enumerate(run.outline) if index > 30 and item.task is None)
    unpacked.clear()
    assert said(run.preview(append="mine", at=at).values)[-1] == "mine" and len(set(unpacked)) <= 2
    with Store() as store:
        branch = continue_run(Session(store, graph=graph), Continue(Cursor(run.id, at), options=Options(max_steps=1)))
    assert len({index for index in unpacked if index < at}) <= 2
    assert len(said(last(branch))) == len(said(run.snapshots[at].values)) + 1


def test_finding_where_a_message_came_in_reads_only_the_snapshots_that_name_it(unpacked):
    run = statereel.run(looping(speak, 60), {"value": 0})
    unpacked.clear()
    message = run.table.items(run.at().state["messages"])[7]
    assert added_at(run, run.at(), "messages", message).index == 8 and set(unpacked) == {8, 60}


def test_deleting_a_run_keeps_the_text_that_a_branch_is_a_patch_of():
    def write(state):
        return {"value": state["value"] + 1, "other": f"{state['other']} {state['value']}"}

    run = statereel.run(looping(write, 3), {"value": 0, "other": " ".join(map(str, range(9000)))})
    text = last(run)["other"] + " and more"
    with Store() as store:
        branch = store.claim(store.load(run.id), 0, "mine")
        table = branch.table
        ref = table.add_longer(run.at().state["other"], " and more")
        store.add_snapshot(branch, Snapshot(1, "edit", {"other": ref}))
        store.delete(run.id)
        assert store.load(branch.id).table.nodes[ref].base and last(store.load(branch.id)) == {"other": text}


def test_recording_lets_go_of_subgraph_calls_that_are_over(monkeypatch):
    held, add = [], Runner.add
    monkeypatch.setattr(Runner, "add", lambda self, made: add(self, made) or held.append(len(self.position.latest)))
    statereel.run(looping(chain(inner=speak).compile(), 10), {"value": 0})
    assert len(held) == 31 and max(held) == 2


def test_continuing_finds_a_subgraph_that_remembers_an_earlier_step():
    class Outer(TypedDict):
        value: int

    def count(state):
        return {"log": ["called"], "value": len(state["log"]) + 1}

    builder = StateGraph(Outer).add_node("inner", chain(count=count).compile(checkpointer=True))
    builder.add_node("rest", lambda state: {}).add_edge(START, "inner").add_edge("inner", "rest")
    builder.add_conditional_edges("rest", lambda state: END if state["value"] == 3 else "inner")
    run = statereel.run(builder, {"value": 0})
    rested = next(snapshot.index for snapshot in run.snapshots if snapshot.nodes == ["rest"])
    again = run.invoke(at=rested)
    assert [snapshot.values for snapshot in again.snapshots] == [snapshot.values for snapshot in run.snapshots]
