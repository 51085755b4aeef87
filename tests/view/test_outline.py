"""What the outline is told of a run."""

from dataclasses import replace

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

import statereel
from statereel.model.json_text import dumps
from statereel.model.records import Attempt
from statereel.storage import rows
from statereel.view import outline as view
from statereel.view.outline import overview
from tests.support import real_agents
from tests.support.long_runs import counting_run
from tests.support.outline_graphs import record_talker, record_team


def tokens_in(tasks):
    return sum(call.usage["total_tokens"] for task in tasks for call in task.calls)


def test_subagents_count_once_and_steps_say_what_they_called():
    run = real_agents.record_deep()
    for snapshot in (snapshots := list(run.snapshots)):
        for position, task in enumerate(snapshot.tasks):
            task.attempts = [Attempt(ms=10.0 * (position + 1))]
    told = overview(replace(run, snapshots=snapshots))
    own = [snapshot for snapshot in snapshots if snapshot.task is None]
    labels = [told["steps"][snapshot.index].get("label") for snapshot in own]
    assert list(filter(None, labels)) == [
        "model → task ×3",
        "tools: task ×3",
        "model → write_file",
        "tools: write_file",
    ]
    # The three tasks of one step took 10, 20 and 30 ms side by side, and their subagents ran within that.
    cost = {"ms": 10.0 * (len(own) - 2) + 30, "tokens": tokens_in(run.all_tasks())}
    assert told["cost"] == cost
    assert told["spans"].pop(0) == {"prompt": "Compare checkpointers", **cost}
    assert sorted(span["prompt"] for span in told["spans"].values()) == [
        "checkpoint cost",
        "the vendor's claims",
        "write latency",
    ]
    for first, span in told["spans"].items():
        lane = run.snapshots_by_namespace()[snapshots[first].task]
        assert span["tokens"] == tokens_in(task for snapshot in lane for task in snapshot.tasks)
    quiet = [snapshot.nodes[0] for snapshot in snapshots if told["steps"][snapshot.index].get("isQuiet")]
    assert quiet and all(name.endswith("_agent") for name in quiet)


def test_a_pause_counts_what_ran_again_twice_and_what_was_reused_once():
    paused = record_team(workers=2)
    before = overview(paused)["cost"]["tokens"]
    assert before == tokens_in(paused.all_tasks())
    done = paused.invoke(resume="yes")
    asked_again = tokens_in(task for task in done.at().tasks if task.node == "approve")
    assert any(task.reused and task.calls for task in done.at().tasks)
    assert overview(done)["cost"]["tokens"] == before + asked_again


def test_an_opened_thread_has_its_labels_and_no_cost(cli, tmp_path):
    path = str(tmp_path / "threads.db")
    with SqliteSaver.from_conn_string(path) as saver:
        graph = real_agents.chat().copy({"checkpointer": saver})
        graph.invoke({"messages": [("user", "Look up pooling.")]}, {"configurable": {"thread_id": "1"}})
    [opened] = cli("open", path, "--thread", "1")
    told = overview(statereel.load(opened["id"]))
    assert [step["label"] for step in told["steps"] if "label" in step] == ["model → search", "tools: search"]
    assert (told["cost"], told["spans"]) == ({}, {0: {"prompt": "Look up pooling."}})
    assert not any("ms" in step or "tokens" in step for step in told["steps"])


def test_an_edit_and_a_replayed_step_say_so():
    run = statereel.run("calculator")
    replayed = overview(run.replay())["steps"]
    assert any(step.get("isReplayed") for step in replayed)
    assert not any(step.get("isReplayed") for step in overview(run)["steps"])
    edited = statereel.run("tests.support.long_runs:graph", {"count": 0, "word": "a"}).edit({"count": 21})
    told = overview(edited)
    assert told["steps"][-1] == {"label": "you: count: 2 → 21"}
    assert told["spans"][0]["prompt"] == "a"


@pytest.mark.parametrize("is_sampled", [False, True])
def test_a_cut_is_traced_to_its_step(monkeypatch, is_sampled):
    if is_sampled:
        monkeypatch.setattr(view, "MOST_READ", 10)
        monkeypatch.setattr(view, "_SAMPLES", 4)
    told = overview(record_talker())
    assert told["isSampled"] is is_sampled
    assert told["cuts"] == [{"at": 60, "before": 60, "after": 3}]
    assert (told["sizes"][0], told["sizes"][-1]) == ((0, 1), (77, 20))


def test_a_very_long_run_is_sampled_and_claims_no_total(monkeypatch):
    monkeypatch.setattr(view, "MOST_READ", 1000)
    run, read, unpack = counting_run(2000), [], rows.unpack_snapshot
    monkeypatch.setattr(rows, "unpack_snapshot", lambda *row: read.append(row) or unpack(*row))
    told = overview(run)
    assert 0 < len(read) < 110
    assert len(dumps(told)) < 1000
    assert told["cost"] == {}
