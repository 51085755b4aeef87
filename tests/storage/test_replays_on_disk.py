"""A replay stores only what differs from its source, and either one outlives the other."""

import gzip
import os
import signal
import subprocess
import sys

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

import statereel
from benchmarks import shapes
from statereel.model.records import to_json
from statereel.storage import Store
from tests.storage.test_migrations import WATCHED, query


def stored(id):
    """Everything in a run, read anew."""
    with Store() as store:
        run = store.load(id)
        return [(to_json(snapshot), snapshot.values) for snapshot in run.snapshots], run.output


def delete(run):
    with Store() as store:
        store.delete(run.id)


def saying(*texts):
    nodes = [(f"say{n}", lambda state, text=text: {"messages": [AIMessage(text)]}) for n, text in enumerate(texts)]
    return StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "say0").compile()


@pytest.mark.parametrize("shape", [shapes.agent, shapes.chat])
def test_a_replay_takes_a_tenth_and_so_does_a_replay_of_it(home, shape):
    def size():
        tables = ("length(text) + coalesce(length(blob), 0)) FROM nodes", "length(body)) FROM snapshots")
        sums = [f"SELECT total({part}" for part in (*tables, "length(text)) FROM derived")]
        return sum(query(home / "runs.sqlite", text)[0][0] for text in sums)

    source = statereel.run(*shape(100))
    first = size()
    replay = source.replay()
    second = size()
    again = replay.replay()
    assert not again.report and max(second - first, size() - second) < first / 10
    delete(source)
    assert size() < first * 1.2


@pytest.mark.parametrize("order", ["sabc", "cbas", "asbc", "bsca"])
def test_whichever_is_deleted_the_others_are_whole(home, order):
    source = statereel.run("calculator").edit(append="mine", at=2).invoke()
    replay = source.replay()
    runs = {"s": source, "a": replay, "b": replay.replay(), "c": replay.edit(append="other", at=2)}
    delete(statereel.load(source.parent.run))
    expected = {name: stored(run.id) for name, run in runs.items()}
    assert query(home / "runs.sqlite", "SELECT 1 FROM snapshots WHERE base")
    for name in order:
        delete(runs.pop(name))
        assert {name: stored(run.id) for name, run in runs.items()}.items() <= expected.items()
    assert query(home / "runs.sqlite", "SELECT id FROM nodes UNION SELECT id FROM snapshots") == []


def test_what_only_one_said_is_found_exported_and_deleted_with_that_one(home, tmp_path, cli):
    shared, old, new = (f"{word} " * 20 for word in ("numbat", "quokka", "wombat"))
    source = statereel.run(saying(shared, old), {"messages": [("user", "hi")]})
    replay = source.replay(graph=saying(shared, new))
    with Store() as store:
        assert [set(store.search(text)) for text in (shared, old, new)] == [
            {source.id, replay.id},
            {source.id},
            {replay.id},
        ]
    for run, own, other in ((source, old, new), (replay, new, old)):
        cli("export", run.id, "--to", tmp_path / "run.reel")
        text = gzip.decompress((tmp_path / "run.reel").read_bytes()).decode()
        assert shared in text and own in text and other not in text
    delete(source)
    assert b"quokka" not in repr(query(home / "runs.sqlite", "SELECT text FROM nodes")).encode()


def test_the_source_is_deleted_during_its_replay():
    doomed = []

    def count(state):
        if doomed and len(state["messages"]) == 3:
            delete(doomed[0])
        return {"messages": [AIMessage(f"{len(state['messages'])} " * 40)]}

    nodes = [(f"count{n}", count) for n in range(5)]
    graph = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "count0").compile()
    source = statereel.run(graph, {"messages": [("user", "hi")]})
    values = [snapshot.values for snapshot in source.snapshots]
    doomed.append(source)
    source.replay()
    with Store() as store:
        [replay] = store.summaries()
    assert [item for _, item in stored(replay.id)[0]] == values


def test_the_checks_of_a_replay_outlive_what_it_shared_of_them():
    source = statereel.run(*shapes.chat(600))
    replay = source.replay()
    with Store() as store:
        progress = store.derived(source.id, "checks")
        assert progress and store.derived(replay.id, "checks") == progress
        store.keep_derived(source.id, "checks", progress + " ")
        assert store.derived(replay.id, "checks") is None
    delete(source)
    assert statereel.load(replay.id).findings == source.findings != []


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("before", ["UPDATE snapshots", "COMMIT", "PRAGMA incremental_vacuum"])
def test_a_kill_while_the_source_is_deleted(before):
    source = statereel.run("calculator")
    replays = [source.replay().id for _ in range(2)]
    expected = list(map(stored, replays))
    killing = f"def at_statement(n, text):\n  if {before!r} in text: os.kill(os.getpid(), signal.SIGKILL)\n"
    program = f"{WATCHED}{killing}Store().delete({source.id!r})"
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    assert list(map(stored, replays)) == expected
