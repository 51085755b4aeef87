"""Checks resume from where they were, and find what one pass over the whole run finds."""

import json
import operator
import random
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.graph import END, START, StateGraph, add_messages

import statereel
from statereel.checks import checker, findings
from statereel.checks.checker import CheckProgress
from statereel.checks.rules import restarts, state_reads
from statereel.importers import sources
from statereel.model.values import Values
from statereel.storage import Store
from tests.support.bugs import BUGS, record, schema
from tests.support.graphs import answers, asks, chain, codes
from tests.support.random_graphs import Careless
from tests.support.reads import snapshots_read

Looping = schema(n=int, messages=Annotated[list, add_messages], files=Annotated[dict, operator.or_])


def loop(node, steps, **options):
    builder = StateGraph(Looping).add_node("step", node).add_edge(START, "step")
    builder.add_conditional_edges("step", lambda state: END if state["n"] >= steps else "step")
    return statereel.run(builder, {"n": 0}, **options)


def count(state):
    return {"n": state["n"] + 1, **({"typo": 1} if state["n"] == 30 else {})}


def stored_findings(id):
    with Store() as store:
        return findings(store.load(id), store)


def in_pieces(run, is_cut):
    progress = CheckProgress()
    for snapshot in run.snapshots:
        progress.see(run, snapshot)
        if is_cut():
            progress = CheckProgress.loads(progress.dumps())
    return progress.findings(run)


@pytest.fixture
def milestones(monkeypatch):
    def every(snapshots):
        monkeypatch.setattr(checker, "MILESTONE", snapshots)
        monkeypatch.setattr(checker, "_MILESTONE_BYTES", 10**9)

    return every


@pytest.mark.parametrize("seed", range(5))
def test_checking_in_pieces_finds_what_checking_at_once_does(seed, milestones):
    dice = random.Random(seed)
    milestones(dice.randint(2, 6))
    runs = list(Careless(seed).runs(actions=8))
    for run in runs:  # the earlier ones are now behind what the store has kept
        at_once = findings(run)
        assert run.findings == at_once
        assert in_pieces(run, lambda: dice.random() < 0.2) == at_once
    assert findings(runs[-1]) and "check-failed" not in codes(runs[-1])


@pytest.mark.parametrize("code", BUGS)
def test_each_check_can_be_put_down_after_any_snapshot(code):
    run = record(code, fixed=False)
    assert [finding.code for finding in in_pieces(run, lambda: True)] == [code]


def test_recording_reads_nothing_back_and_nor_does_a_later_look(monkeypatch):
    monkeypatch.setattr("statereel.storage.stored_run._KEPT_SNAPSHOTS", 2)
    read = snapshots_read(monkeypatch)
    run = loop(count, 60)
    assert run.tally == {"warning": 1}
    assert [(finding.code, finding.at) for finding in stored_findings(run.id)] == [("dropped-key", 31)]
    assert read == []


@pytest.fixture
def seen(monkeypatch):
    indexes, see = [], CheckProgress.see
    monkeypatch.setattr(
        CheckProgress, "see", lambda self, run, item: (indexes.append(item.index), see(self, run, item))
    )
    return indexes


def test_an_edit_and_continuing_check_only_their_own_snapshots(seen):
    run = loop(count, 60)
    seen.clear()
    run = run.edit({"n": 57}).invoke({"n": 58})
    assert seen == [61, 62, 63, 64] and codes(run) == ["dropped-key"]


def test_a_branch_starts_from_the_nearest_milestone_of_its_ancestors(seen, milestones):
    milestones(10)
    run = loop(count, 60)
    seen.clear()
    branch = run.edit({"n": 59}, at=42)
    assert seen == [40, 41, 42, 43] and codes(branch) == ["dropped-key"]
    seen.clear()
    assert codes(branch.edit({"n": 59}, at=22)) == [] and seen == [20, 21, 22, 23]
    branch = branch.invoke()
    seen.clear()
    assert codes(branch.edit({"n": 1}, at=43)) == ["dropped-key"] and seen == [40, 41, 42, 43, 44]


def test_a_branch_has_its_findings_when_its_parent_is_gone():
    run = loop(count, 40)
    branch = run.edit({"n": 39}, at=35)
    with Store() as store:
        store.delete(run.id)
        store.delete(branch.id)
    assert codes(branch) == ["dropped-key"]


def test_a_live_poll_reads_only_the_new_snapshots(monkeypatch):
    read, polls = snapshots_read(monkeypatch), []

    def polled(state):
        if state["n"] in (20, 25):
            with Store() as store:
                [summary] = store.summaries()
            for _ in range(2):
                read.clear()
                stored_findings(summary.id)
                polls.append(list(read))
        return count(state)

    loop(polled, 26)
    assert polls == [list(range(21)), [], [21, 22, 23, 24, 25], []]


@pytest.mark.parametrize("text", ["", "{", "[1, 2]", "null", '[{"seen": "many"}, []]', "[{}, []]"])
def test_unreadable_progress_is_worked_out_again(text):
    run = loop(count, 35)
    with Store() as store:
        for name in ("findings", "checks"):
            store.keep_derived(run.id, name, f"{checker.code_version()}\n{text}")
    assert [finding.at for finding in stored_findings(run.id)] == [31]


def test_what_other_code_found_is_not_used(monkeypatch):
    run = record("node-ran-again", fixed=False)
    monkeypatch.setattr(restarts, "_RETRY_THE_CALL", "# Have a second go.")
    assert "Retry only" in stored_findings(run.id)[0].fix
    monkeypatch.setattr(checker, "code_version", lambda: "newer")
    assert "a second go" in stored_findings(run.id)[0].fix


@pytest.mark.parametrize("hook", ["see", "see_write", "see_task", "conclude"])
def test_a_check_that_raises_says_so_and_hides_nothing(hook, monkeypatch):
    monkeypatch.setattr(state_reads.StaleRead, hook, lambda *_: 1 / 0, raising=False)
    run = loop(count, 60)
    found = {finding.code: finding for finding in run.findings}
    assert (run.status, len(run.snapshots), found["dropped-key"].at) == ("done", 61, 31)
    assert "StaleRead failed with ZeroDivisionError" in found["check-failed"].message and len(run.findings) == 2


def test_a_fault_at_many_steps_is_one_entry_with_a_count():
    run = loop(lambda state: {"n": state["n"] + 1, "typo": 1}, 60)
    assert [(finding.code, finding.at, finding.count) for finding in run.findings] == [("dropped-key", 1, 60)]


def test_an_opened_history_that_ends_on_a_call_is_judged_anew_once_it_continues(write):
    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    messages = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "", "tool_calls": [call]}]
    with Store() as store:
        [opened] = sources.open_source(store, str(write("chat.json", json.dumps(messages))), [], "", 0).runs
    run = statereel.load(opened.id, chain(reply=lambda state: {}))
    assert [(finding.code, finding.at) for finding in run.findings] == [("unanswered-tool-call", 1)]
    edited = run.edit(append="Well?")
    assert edited.findings == findings(edited) and [finding.at for finding in edited.findings] == [2]


def test_a_redacted_export_does_not_show_the_stored_findings(tmp_path):
    run = record("conflicting-writes", fixed=False)
    assert 'wrote ["a"]' in run.findings[0].message
    run.export(tmp_path / "run.reel", redact=["notes"])
    with Store() as store:
        [opened] = sources.open_source(store, str(tmp_path / "run.reel"), [], "", 0).runs
    assert not any('["a"]' in finding.message for finding in stored_findings(opened.id))


def chat(state):
    return count(state) | {"messages": [AIMessage(f"line {state['n']}")]}


def agent(state):
    return count(state) | {"messages": [asks(f"c{state['n']}", n=state["n"]), answers(f"c{state['n']}")]}


def files(state):
    return count(state) | {"files": {f"/{state['n']}.md": {"lines": [f"line {state['n']} " * 9]}}}


SUBGRAPH = chain(Looping, ask=lambda state: {"messages": [HumanMessage("Go on")]}, answer=agent).compile()


@pytest.mark.parametrize("node", [chat, agent, files, SUBGRAPH], ids=["chat", "agent", "files", "subgraph"])
def test_the_work_for_a_snapshot_does_not_grow_with_the_state(node, monkeypatch):
    run, progress, asked, kind = loop(node, 60), CheckProgress(), [], Values.kind
    monkeypatch.setattr(Values, "kind", lambda self, ref: (asked.append(ref), kind(self, ref))[1])
    items = Values.items
    monkeypatch.setattr(Values, "items", lambda self, ref: (asked.extend(items(self, ref)), items(self, ref))[1])
    work = []
    for snapshot in run.snapshots:
        progress.see(run, snapshot)
        if snapshot.task is None:
            work.append(len(asked))
            asked.clear()
            progress = CheckProgress.loads(progress.dumps())
    assert 0 < work[60] <= work[20]


def test_nothing_is_kept_of_subgraph_calls_that_are_over():
    inner = chain(Looping, ask=lambda state: {}, answer=lambda state: {"n": state["n"] + 1}).compile()
    sizes = []
    for steps in (10, 40):
        run, progress = loop(chain(Looping, inner=inner).compile(), steps), CheckProgress()
        for snapshot in run.snapshots:
            progress.see(run, snapshot)
        sizes.append(len(progress.dumps()))
    assert sizes[1] < sizes[0] + 30


@pytest.mark.parametrize(("cut", "found"), [(3, []), (2, ["orphan-tool-result"])])
def test_a_sliding_window_is_judged_by_where_it_cuts(cut, found):
    def slide(state):
        n, old = state["n"], state["messages"]
        gone = [RemoveMessage(id=message.id) for message in old[: cut if n == 5 else 3 * (n > 1)]]
        return {"n": n + 1, "messages": [*gone, HumanMessage("Go"), asks(f"c{n}", n=n), answers(f"c{n}")]}

    assert codes(loop(slide, 6)) == found
