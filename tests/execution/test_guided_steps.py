"""Every "Try this" step works at any time, and what it says to expect is true of the run that it leaves."""

import random
from contextlib import suppress

import pytest

import statereel
from statereel.errors import Refused
from tests.demos.test_demos import hits, info, pressed
from tests.support.graphs import SAME_EACH_TIME, codes, last, said


def edit_of(run):
    """The latest edit's snapshot, and its change to the messages, if any."""
    snapshot = [snapshot for snapshot in run.snapshots if snapshot.edit][-1]
    return snapshot, next((change for change in snapshot.changes if change.field == "messages"), None)


def did(run, added=0, replaced=0, removed=0):
    snapshot, change = edit_of(run)
    counts = (len(change.added), len(change.replaced), len(change.removed))
    return snapshot is run.snapshots[-1] and counts == (added, replaced, removed)


def before_call(run):
    return run.snapshots[run.invocations[-1].first - 1].values


def since_edit(run):
    return said(last(run))[len(edit_of(run)[0].values["messages"]) :]


def ran(run):
    return {task.node: task for task in run.snapshots[-1].tasks}


def refunds(run):
    """How the tool calls of the latest invocation were answered."""
    made = run.snapshots[run.invocations[-1].first :]
    return [tool.answered for snapshot in made for task in snapshot.tasks for tool in task.tools]


def subjects(run):
    return [item["subject"] for item in last(run)["rca_analyses_list"]]


def asked_last(run, prompt):
    return said(last(run))[len(before_call(run)["messages"])] == prompt


LESSONS = {
    "calculator": [
        lambda run: said(last(run))[-1].endswith((" 21.", " 21。")),
        lambda run: since_edit(run)[0] == "108",
        lambda run: asked_last(run, "Add 5 to that.") and " plus 5 is " in said(last(run))[-1],
    ],
    "greeter": [
        lambda run: since_edit(run)[1] == "Hello, Ada!" and run.context["user_name"] != "Ada",
        lambda run: "小红" in said(last(run))[-1] and "小明" not in str(last(run)),
    ],
    "edit-history": [
        lambda run: did(run, added=1),
        lambda run: did(run, replaced=1),
        lambda run: did(run, removed=1) and "unanswered-tool-call" in codes(run),
        lambda run: asked_last(run, "Who was greeted?") and "greeted" in said(last(run))[-1],
    ],
    "refund": [
        lambda run: refunds(run) == ["live"] and said(last(run))[-2] in said(last(run))[-1],
        lambda run: refunds(run) == ["recorded"] and run.status == "done",
        lambda run: refunds(run) == [] and run.miss_at(len(run.snapshots) - 1).wanted.name == "refund",
    ],
    "approve-tools": [
        lambda run: said(last(run))[-1].startswith("send_email says: Sent to"),
        lambda run: "Sent to bob@example.com" in said(last(run))[-1],
        lambda run: said(last(run))[-1].endswith("Not before Monday."),
        lambda run: len(run.interrupts[0]["value"]["action_requests"]) == 2,
    ],
    "memory": [
        lambda run: len(said(last(run))) == 2 and run.parent is None,
        lambda run: "diet is vegan" in said(last(run))[-1],
        lambda run: "city" not in said(last(run))[-1],
        lambda run: said(last(run))[-1].startswith("I know nothing about bob"),
    ],
    "structured": [lambda run: last(run)["jump_to"] == "end" and "jump_to" not in run.output],
    "greeter-no-schema": [lambda run: last(run)["user_name"] == run.context["user_name"]],
    "greeter-no-result": [lambda run: run.status == "done" and "user_name" in last(run)],
    "qa": [lambda run: "pipe fitting" in run.output["answer"]],
    "counter": [lambda run: last(run)["count"] == 10],
    "counter-add": [
        lambda run: last(run)["count"] == run.snapshots[-2].values["count"] + 10,
        lambda run: last(run)["count"] == 0,
    ],
    "parallel": [lambda run: last(run)["count"] == before_call(run)["count"] + 2],
    "parallel-add": [lambda run: [run.view(write.after) for write in run.snapshots[-1].changes[0].writes] == [41, 42]],
    "revise": [lambda run: did(run, added=1), lambda run: did(run, replaced=1)],
    "trim": [
        lambda run: last(run)["messages"][:-1] == before_call(run)["messages"],
        lambda run: len(last(run)["messages"]) == 2,
    ],
    "validated": [lambda run: run.status == "done" and "decide" in ran(run)],
    "private": [lambda run: run.output == {"final_answer": "Only if you stream them."}],
    "research": [lambda run: run.output["done_count"] == 1],
    "incident": [lambda run: run.status == "done" and {"dns", "disk"} <= set(subjects(run))],
    "incident-no-reducer": [lambda run: run.status == "done" and subjects(run) == ["database"]],
    "approval": [
        lambda run: (
            run.status == "paused" and run.interrupts and any("refund you $50." in text for text in said(last(run)))
        ),
        lambda run: (
            "sent: Dear" in said(last(run))[-1] and ran(run)["review"].ran_before and ran(run)["open_ticket"].reused
        ),
        lambda run: said(last(run))[-1] == "TICKET-1 was not sent.",
    ],
    "retry": [lambda run: (len(ran(run)["charge"].attempts), run.output["times_charged"]) == (2, 1)],
    "retry-idempotent": [lambda run: (len(ran(run)["charge"].attempts), run.output["times_charged"]) == (2, 2)],
    "cache": [lambda run: last(run)["seen"][0] != last(run)["seen"][1] == "sunny in Oslo" and len(hits(run)) == 2],
    "evolve": [lambda run: "priority" in last(run)["label"] and "fax" in before_call(run) and "fax" not in last(run)],
    "evolve-v2": [lambda run: "priority" in last(run)["label"] and "priority" not in last(run)],
    "long-run": [lambda run: len(last(run)["messages"]) == 12 and len(since_edit(run)) == 2],
}
OWN_INPUTS = {
    "calculator": [{"prompt": "算一下 1 加 2 加 3"}, {"prompt": "Write a poem"}, {"prompt": "20 plus 1"}],
    "greeter": [{"prompt": "Who was greeted?"}, {"context": {"user_name": "Ada"}}],
    "edit-history": [{"prompt": "请给当前用户送上一句祝福语。"}, {"prompt": "Who was greeted?"}],
    "greeter-no-schema": [{"prompt": "Who was greeted?"}, {"context": {"user_name": "Bo"}}],
    "greeter-no-result": [{"prompt": "Who was greeted?"}],
    "refund": [{"prompt": "给订单 5 退款 12.5 元"}, {"prompt": "Do not refund $30 for order 17"}],
    "parallel": [{"input": {"count": 5}}],
    "trim": [{"input": {}, "prompt": "Hello"}],
    "incident-no-reducer": [{"prompt": "dns"}],
    "cache": [{"prompt": "Oslo"}],
    "evolve": [{"input": {"order": "mine"}}],
    "evolve-v2": [{"input": {"order": "mine", "priority": "high"}}],
}


def starts(name):
    """Runs that may be on screen when a step is pressed."""
    if name == "long-run":  # its example is slow
        yield from (statereel.run(name, {"steps": steps}) for steps in (3, 10, 15))
        return
    yield statereel.run(name)
    yield statereel.run(name, pause_before="*")
    for own in OWN_INPUTS.get(name, []):
        yield statereel.run(name, **own)
    by_hand = [
        lambda run: run.invoke(prompt="Hello again"),
        lambda run: run.invoke(at=0),
        lambda run: run.edit({"messages": [{"type": "remove", "id": "__remove_all__"}]}),
        lambda run: run.edit(append="A note", at=0).invoke(),
        lambda run: run.invoke(at=0, graph=info(run).pair),
    ]
    for act in by_hand:
        with suppress(Refused):  # not every demo has messages
            yield act(statereel.run(name))


@pytest.mark.slow
@pytest.mark.parametrize("name", SAME_EACH_TIME)
def test_steps_work_in_any_order_on_any_run(name):
    chance = random.Random(name)
    for number, run in enumerate(starts(name)):
        assert len(LESSONS[name]) == len(info(run).tries)
        order = list(range(len(LESSONS[name]))) * (3 if name in ("trim", "edit-history") else 2)
        chance.shuffle(order)
        for done, step in enumerate(order, 1):
            run = pressed(run, step)
            assert LESSONS[name][step](run), f"start {number}, steps {order[:done]}"
            assert run.invocations[0].target.name == name  # so the same buttons show


def test_a_step_acts_on_the_run_on_screen_where_it_fits():
    own = statereel.run("calculator", prompt="1 plus 2").invoke(prompt="3 plus 4")
    once = pressed(own, 0)
    twice = pressed(once, 0)
    assert once.tree == twice.tree == own.tree and once.parent.at == twice.parent.at == 6
    assert said(last(once))[3] == "1 plus 2 is 3." and said(last(twice))[-1] == "3 plus 4 is 21."


GUIDED = """
from langgraph.graph import START, StateGraph
from typing import TypedDict

class State(TypedDict, total=False):
    count: int
    mark: str

builder = StateGraph(State)
builder.add_node("add", lambda state, config: {"count": state["count"] + config["configurable"]["by"]})
builder.add_edge(START, "add")
graph = builder.compile()

GUIDE = {
    "input": {"count": 1},
    "try": [
        {"label": "Mark", "update": {"mark": "a"}},
        {"label": "Double the mark", "update": lambda state: {"mark": state["mark"] * 2}},
        {"label": "Broken", "update": lambda state: state["absent"]},
    ],
}
"""


def test_a_step_that_needs_another_gets_there_from_the_example(write):
    own = statereel.run(f"{write('marks.py', GUIDED)}:graph", {"count": 50}, config={"by": 2})
    assert last(pressed(own, 1)) == {"count": 3, "mark": "aa"}
    assert last(pressed(pressed(own, 0), 1)) == {"count": 52, "mark": "aa"}
    with pytest.raises(
        Refused, match=r"fits neither this run nor the example: its `update` raised KeyError\('absent'\)"
    ):
        pressed(own, 2)
    with pytest.raises(Refused, match="no longer has this step"):
        pressed(own, 3)
