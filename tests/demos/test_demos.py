"""Each demo shows its lesson, and each of its "Try this" steps does what it says."""

import pytest

import statereel
from statereel.demos import DEMO_NAMES
from statereel.execution.guided_steps import try_step
from statereel.execution.session import Session
from statereel.model.requests import Cursor, Try
from statereel.storage import Store
from statereel.view.comparison import differing_lines
from tests.support.graphs import codes, last, said

BUGS = {
    "greeter-no-result": ["update-refused"],
    "edit-history": ["stale-read"],
    "greeter-no-schema": ["dropped-key"],
    "parallel": ["conflicting-writes"],
    "incident-no-reducer": ["conflicting-writes"],
    "validated": ["invalid-state"],
}


def info(run):
    return run.target_info(run.invocations[0])


def pressed(run, step):
    with Store() as store:
        return statereel.load(try_step(Session(store), Try(Cursor(run.id), step)).id)


def tried(name):
    """The demo's run, then the run after each of its steps."""
    runs = [statereel.run(name)]
    for step in range(len(info(runs[0]).tries)):
        runs.append(pressed(runs[-1], step))
    return runs


def counts(run):
    return [len(snapshot.values["messages"]) for snapshot in run.snapshots]


@pytest.mark.parametrize("name", DEMO_NAMES)
def test_a_demo_runs_bare_has_a_guide_and_raises_only_the_bug_it_teaches(name):
    run = statereel.run(name)
    assert info(run).lesson and info(run).tries and "GUIDE" in info(run).source
    assert codes(run, "error", "warning") == BUGS.get(name, [])
    if info(run).pair:
        lines = differing_lines(info(run).source, info(statereel.run(info(run).pair)).source)
        assert sorted(line[0] for line in lines) in (["+"], ["-"], ["+", "-"])


def test_calculator():
    run, forged, changed, followed = tried("calculator")
    assert counts(run) == [1, 2, 3, 4]
    assert last(run)["messages"][1]["tool_calls"][0]["args"] == {"a": 12, "b": 8}
    assert said(last(run))[2:] == ["20", "12 plus 8 is 20."]
    assert said(last(forged))[2:] == ["21", "12 plus 8 is 21."]
    assert said(last(changed))[2:] == ["108", "100 plus 8 is 108."]
    assert said(last(followed))[-1] == "108 plus 5 is 113."


def test_greeter():
    run, renamed, other = tried("greeter")
    assert counts(run)[-1] == 6
    assert ["user_name" in snapshot.values for snapshot in run.snapshots] == [False, False, True, True, True, True]
    tools = run.view(run.snapshots[1].tasks[0].calls[0].tools)
    assert [tool["function"]["parameters"]["properties"] for tool in tools] == [{}, {}]
    assert "Ada" in said(last(renamed))[-1] and renamed.context == {"user_name": "小明"}
    assert "小红" in said(last(other))[-1] and "小明" not in str(last(other))


def test_edit_history():
    runs = tried("edit-history")
    assert [counts(run)[-1] for run in runs] == [5, 6, 6, 5, 7]
    assert "No name" in said(last(runs[0]))[3] and "小明" in said(last(runs[0]))[4]
    assert len(last(runs[3])["edit_log"]) == 3 and "unanswered-tool-call" in codes(runs[3])
    assert [message["id"] for message in last(runs[4])["messages"][4:6]] == ["note-append", "user-followup"]
    assert said(last(runs[4]))[-1] == "I greeted 小明."
    run = runs[3]
    for message in last(run)["messages"]:
        run = run.edit(remove=message["id"]) if "小明" in message["content"] else run
    assert "do not know" in said(last(run.invoke(prompt="Who was greeted?")))[-1]


def test_structured():
    run, early = tried("structured")
    assert run.output["structured_response"] == {"terms": [12, 8], "total": 20}
    assert last(early)["jump_to"] == "end" and "jump_to" not in early.output


def test_the_broken_greeters():
    dropped, fixed = tried("greeter-no-schema")
    assert dropped.status == "done" and "user_name" not in last(dropped) and last(fixed)["user_name"] == "小明"
    failed, fixed = tried("greeter-no-result")
    assert (failed.error.type, failed.error.node, fixed.status) == ("ValueError", "tools", "done")


def test_qa():
    run, swapped = tried("qa")
    assert [[change.field for change in s.changes] for s in run.snapshots] == [["question"], ["docs"], ["answer"]]
    assert run.status == "done" and "pipe fitting" in swapped.output["answer"]


def test_counters():
    assert [last(run)["count"] for run in tried("counter")] == [1, 10]
    assert [last(run)["count"] for run in tried("counter-add")] == [2, 12, 0]
    clash, fixed = tried("parallel")
    assert clash.error.type == "InvalidUpdateError" and fixed.output == {"count": 2}
    assert [(task.node, clash.view(task.writes[0][1])) for task in clash.pending()[0]] == [("first", 1), ("second", 1)]
    run = tried("parallel-add")[1]
    assert [run.view(write.after) for write in run.snapshots[1].changes[0].writes] == [41, 42]


def test_revise():
    run, appended, replaced = tried("revise")
    assert [m["id"] for m in last(run)["messages"]] == ["human-1", "ai-1"] and "function" in said(last(run))[1]
    assert run.snapshots[2].changes[0].replaced == ["ai-1"]
    assert counts(appended)[-1] == counts(replaced)[-1] == 3 and "exactly" in said(last(replaced))[0]


def test_trim():
    run, merged, fresh = tried("trim")
    assert counts(run) == [7, 2, 3] and len(run.snapshots[1].changes[0].removed) == 6
    assert run.view(run.snapshots[2].changes[0].writes[0].raw) == [["ai", "I was given 2 message(s)."]]
    assert counts(merged)[3:] == [3, 4] and counts(fresh) == [1, 2]


def test_validated():
    run, fixed = tried("validated")
    assert last(run)["retries"] == "one" and (run.error.type, run.error.node) == ("ValidationError", "decide")
    assert fixed.output["verdict"] == "try again"


def test_private():
    run, edited = tried("private")
    assert list(run.output) == ["final_answer"] and {"scratchpad", "llm_calls", "debug_trace", "outline"} < set(
        last(run)
    )
    assert list(run.view(run.snapshots[3].tasks[0].input)) == ["outline"]
    assert edited.output == {"final_answer": "Only if you stream them."}


def test_research():
    run, shortened = tried("research")
    assert (last(run)["todos"], run.output["done_count"], shortened.output["done_count"]) == ([], 3, 1)


def test_incident():
    subjects = [[item["subject"] for item in run.output["rca_analyses_list"]] for run in tried("incident")]
    assert subjects == [["database", "cache", "network"], ["dns", "disk"]]
    assert [run.status for run in tried("incident-no-reducer")] == ["failed", "done"]


def test_approval():
    paused, edited, sent, refused = tried("approval")
    assert paused.status == edited.status == "paused" and paused.interrupts == edited.interrupts
    assert said(last(sent))[-1].endswith("refund you $50.") and "not sent" in said(last(refused))[-1]
    ran = {task.node: (task.ran_before + len(task.attempts), task.reused) for task in sent.snapshots[-1].tasks}
    assert ran == {"review": (2, False), "open_ticket": (1, True)}


@pytest.mark.parametrize("answer", ["yes ", " Yes.", "是", True])
def test_approval_of_a_follow_up_sends_a_new_draft(answer):
    run = statereel.run("approval").edit(replace=("draft", "The first.")).invoke(resume="no")
    run = run.invoke(prompt="My own words").edit(append="And a note")
    sent = said(last(run.invoke(resume=answer)))
    draft = "Dear customer, we will refund you $500."
    assert sent[1:] == [
        "The first.",
        "TICKET-1 was not sent.",
        "My own words",
        draft,
        "And a note",
        f"TICKET-1 sent: {draft}",
    ]


def test_approval_never_sends_the_customers_words_for_want_of_a_draft():
    run = statereel.run("approval").edit(remove="draft").invoke(resume="yes")
    assert said(last(run))[-1] == "TICKET-1 has no draft to send."


def test_retry():
    assert [run.output["times_charged"] for run in tried("retry")] == [2, 1]
    runs = tried("retry-idempotent")
    assert [run.output["times_charged"] for run in runs] == [1, 2]
    assert [bool(attempt.error) for attempt in runs[0].snapshots[1].tasks[0].attempts] == [True, False]


def hits(run):
    return [task.cached for snapshot in run.snapshots for task in snapshot.tasks if task.node == "look_up"]


def test_cache():
    runs = (*tried("cache"), statereel.run("cache"))
    assert [hits(run) for run in runs] == [[False, True], [False, False], [False, True]]


def test_the_same_key_is_a_hit_when_another_process_continues(cli):
    run = statereel.run("cache")
    statereel.run("cache", prompt="Lima")
    for at in (0, 1, 2):
        assert hits(statereel.load(cli("continue", run.id, "--at", at)["id"])) == [False, True]


def test_evolve():
    paused, moved = tried("evolve")
    assert paused.status == "paused" and moved.status == "done"
    assert "'priority': 'normal'" in last(moved)["label"] and not {"priority", "fax"} & set(last(moved))
    assert moved.snapshots[1].values["fax"] == "555-0100"
    assert "priority" in last(tried("evolve-v2")[1])["label"]


def test_long_run(home):
    run, cut = tried("long-run")
    assert len(run.snapshots) == 501 and {len(text) for text in said(last(run))} == {200}
    assert len(last(cut)["messages"]) == 12
    assert sum(path.stat().st_size for path in home.iterdir()) < 2_000_000
