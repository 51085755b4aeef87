"""A bound deletes the oldest recorded threads, and nothing that a person or a program still needs."""

import secrets
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

import statereel
from statereel.model.records import Outcome
from statereel.storage import Store, pruning
from statereel.storage.pruning import Bound
from tests.storage.test_run_search import age, sql


def reply(state):
    asked = state["messages"][-1].content
    return {"messages": [("ai", interrupt("sure?") if asked == "ask" else secrets.token_hex(int(asked) // 2))]}


@pytest.fixture
def talk(tmp_path, monkeypatch):
    """Takes a turn on each thread as a traced program, and returns their runs."""
    monkeypatch.chdir(tmp_path)
    graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile(InMemorySaver())

    def talk(*threads, text="100", **configurable):
        monkeypatch.delenv("PYTEST_CURRENT_TEST", raising=False)
        with statereel.record() as recording:
            for thread in threads:
                graph.invoke({"messages": [text]}, {"configurable": {"thread_id": thread, **configurable}})
        return recording.runs

    talk.graph = graph
    return talk


def ids(runs):
    return [run.id for run in runs]


def left():
    with Store() as store:
        return set(ids(store.summaries()))


def test_the_oldest_threads_go_until_the_folder_fits(talk, cli, home):
    runs = talk(*"abcdefghijkl", text="100000")
    talk("a")
    everything = left()
    listed = cli("prune", "--keep-size", "1MB", "--dry-run")["ids"]
    assert runs[1].id in cli.text("prune", "--keep-size", "1MB", "--dry-run") and left() == everything
    deleted = cli("prune", "--keep-size", "1MB")["ids"]
    assert deleted == ids(runs[1 : 1 + len(deleted)]) and abs(len(listed) - len(deleted)) <= 1
    assert 750_000 < (home / "runs.sqlite").stat().st_size <= 1_000_000
    assert len(statereel.load(runs[0].id).snapshots[-1].values["messages"]) == 4


def test_a_thread_goes_whole_once_its_last_branch_is_old(talk, cli, home):
    [trunk] = talk("a")
    [branch] = talk("a", checkpoint_id=trunk.snapshots[0].checkpoint.id)
    assert branch.parent.run == trunk.id
    age(home, 15, trunk)
    assert cli("prune", "--keep-days", 14)["ids"] == []
    age(home, 15, branch)
    assert cli("prune", "--keep-days", 14)["ids"] == [trunk.id, branch.id]
    assert sql(home, "SELECT id FROM nodes UNION SELECT id FROM snapshots") == []


@pytest.mark.parametrize("is_migrated", [False, True])
def test_what_a_person_made_or_worked_on_stays(talk, cli, home, tmp_path, is_migrated):
    plain, noted, named, edited, continued, replayed = talk(*"abcdef")
    with statereel.record() as recording:
        talk.graph.copy({"checkpointer": None}).invoke({"messages": ["10"]})
    assert recording.runs[0].edit(append="mine", graph=talk.graph).id == recording.runs[0].id
    with Store() as store:
        store.set_note(noted.id, 0, "look")
        store.rename(named.id, "mine")
    edited.edit(append="mine", graph=talk.graph)
    continued.invoke(prompt="10", graph=talk.graph)
    if is_migrated:
        for table, column in (("runs", "source"), ("runs", "by_hand"), ("snapshots", "base")):
            sql(home, f"ALTER TABLE {table} DROP COLUMN {column}")
        sql(home, "PRAGMA user_version = 2")
    replayed.replay(graph=talk.graph)
    statereel.run("calculator")
    cli("export", plain.id, "--to", tmp_path / "run.reel")
    cli("open", tmp_path / "run.reel")
    sql(home, "UPDATE runs SET updated = 1")
    assert cli("prune", "--keep-days", 1)["ids"] == [plain.id]


def test_a_recording_with_an_experiment_stays(cli, home):
    from statereel.demos import calculator

    with statereel.record() as recording:
        for _ in range(2):
            calculator.graph().invoke({"messages": ["1 plus 2"]})
    plain, tried = recording.runs
    cli("resend", tried.id, "--graph", "calculator")
    age(home, 2, plain, tried)
    assert cli("prune", "--keep-days", 1)["ids"] == [plain.id]


def test_what_runs_or_waits_stays_and_the_person_is_told(talk, cli, home):
    [waiting] = talk("waiting", text="ask")
    running, _, latest = talk("running", "done", "latest", text="600000")
    with Store() as store:
        store.set_outcome(store.load(running.id), Outcome("running"))
    age(home, 20, running)
    age(home, 13, waiting)
    assert "Deleted 1 run" in cli.text("prune", "--keep-size", "1MB", "--keep-days", 14)
    assert "nothing more may be deleted" in cli.stderr and left() == {waiting.id, running.id, latest.id}
    assert cli("prune", "--keep-days", 12)["ids"] == [waiting.id]


def test_a_note_that_comes_while_a_thread_is_being_chosen_keeps_it(talk, home, monkeypatch):
    noted, other = talk("a", "b")
    age(home, 2, noted, other)
    delete = pruning.Pruner._delete_trees

    def noting_first(*given):
        with Store() as store:
            store.set_note(noted.id, 0, "look")
        delete(*given)

    monkeypatch.setattr(pruning.Pruner, "_delete_trees", noting_first)
    with Store() as store:
        store.pruner(Bound(days=1)).prune()
    assert left() == {noted.id}


def test_the_settings_are_read_from_pyproject_and_a_flag_replaces_one(talk, cli, home, write):
    old, new = talk("a", "b")
    age(home, 9, old)
    age(home, 3, new)
    assert "Say how much to keep" in cli.refusal("prune")
    write("pyproject.toml", '[tool.statereel]\nkeep-size = "2 GiB"\nkeep-days = 7')
    assert cli("prune", "--keep-days", 10)["ids"] == [] and cli("prune")["ids"] == [old.id]
    cli.text("check", new.id)


@pytest.mark.parametrize("size", ["2", "0", "-1GB", "1,500MB", "lots", "2 parsecs", "", "nan", "inf", "9" * 400])
def test_a_bad_size(cli, size):
    assert "such as 500MB or 2GB" in cli.refusal("prune", "--keep-size", size, "--keep-days", 1)


@pytest.mark.parametrize("days", ["0", "-1", "nan", "inf", "14d", ""])
def test_a_bad_age_starts_no_program(cli, days):
    cli.text("record", "--keep-days", days, "--", "no-such-program", status=2)
    assert f"--keep-days cannot be {days!r}" in cli.stderr and len(cli.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    "line", ["keep-days = true", "keep-size = 2", "keep-size = []", "keep-size = inf", "keep-day = 1"]
)
def test_a_mistake_in_pyproject_is_named(cli, write, monkeypatch, line):
    monkeypatch.chdir(write("pyproject.toml", f"[tool.statereel]\n{line}").parent)
    message = cli.refusal("prune", "--keep-days", 1)
    assert "pyproject.toml" in message and line.split()[0] in message


SERVICE = """
import secrets, sys
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
builder = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": [("ai", secrets.token_hex(10_000))]})
graph = builder.add_edge(START, "reply").compile(InMemorySaver())
for thread in range(100):
    graph.invoke({"messages": ["hi"]}, {"configurable": {"thread_id": str(thread)}})
print(flush=True)
sys.stdin.read()
"""


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--keep-size", "1MB"], []])
def test_the_collector_keeps_the_bound_while_the_service_runs_and_only_if_one_is_set(home, write, flags):
    path = write("service.py", SERVICE)
    command = [sys.executable, "-m", "statereel", "record", *flags, "--", sys.executable, path]
    Store().__exit__()
    with subprocess.Popen(command, cwd=path.parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as service:
        service.stdout.readline()
        deadline = time.monotonic() + 60
        while not sql(home, "SELECT 1 FROM runs WHERE thread = '99' AND owner IS NULL") or (
            flags and not 0 < pages(home) * 4096 <= 1_000_000
        ):
            assert time.monotonic() < deadline
            time.sleep(0.1)
    with Store() as store:
        runs = store.summaries()
        assert all(len(store.load(run.id).snapshots[-1].values["messages"]) == 2 for run in runs)
    assert [int(run.thread) for run in runs] == list(range(99, 99 - len(runs), -1))
    assert 10 < len(runs) < 50 and (home / "runs.sqlite").stat().st_size <= 1e6 if flags else len(runs) == 100


def pages(home):
    with closing(sqlite3.connect(home / "runs.sqlite")) as db:
        return db.execute("PRAGMA page_count").fetchone()[0]
