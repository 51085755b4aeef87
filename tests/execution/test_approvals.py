"""Which interrupts are requests for approval, what their branches are named, and the demo."""

from datetime import date

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

import statereel
from statereel.model.approvals import answers_name, approval_in
from statereel.offline import read_emails
from statereel.storage import Store
from statereel.view.run_payload import questions
from tests.support import approvals
from tests.support.approvals import paused, results

DEMO = "statereel.demos.approve_tools:graph"
CALL = {"name": "pay", "args": {"amount": 1}}
CONFIG = {"action_name": "pay", "allowed_decisions": ["approve", "edit"]}


def waiting(run):
    with Store() as store:
        stored = store.load(run.id)
    return stored, stored.question_at(len(stored.snapshots) - 1)


def request(calls, configs):
    return {"action_requests": calls, "review_configs": configs}


def test_a_request_gives_each_call_its_decisions_and_only_a_description_of_its_own():
    (question,) = questions(*waiting(paused(approvals.several)))["interrupts"]
    assert [(item["name"], item["allowed"], item["description"]) for item in question["approval"]["actions"]] == [
        ("pay", ["approve", "reject"], "This costs **money**."),
        ("order", ["approve", "edit", "reject", "respond"], ""),
        ("pay", ["approve", "reject"], "This costs **money**."),
    ]


@pytest.mark.parametrize(
    "value",
    [
        "approve?",
        request([], []),
        request("pay", "pay"),
        request([CALL, CALL], [CONFIG]),
        request([CALL | {"args": "1"}], [CONFIG]),
        request([CALL | {"description": 1}], [CONFIG]),
        request([CALL], [CONFIG | {"action_name": "other"}]),
        request([CALL], [CONFIG | {"allowed_decisions": []}]),
        request([CALL], [CONFIG | {"allowed_decisions": ["approve", {}]}]),
        request([CALL], [CONFIG]) | {"question": "Which account?"},
        {"type": "tool_approval", **CALL},
    ],
)
def test_a_look_alike_is_an_ordinary_question(value):
    assert approval_in(request([CALL], [CONFIG])) is not None
    assert approval_in(value) is None


def test_an_interrupt_for_one_call_allows_what_its_schema_does():
    graph = approvals.per_call().copy({"checkpointer": InMemorySaver()})
    asked = graph.invoke({"messages": [("user", "Go.")]}, {"configurable": {"thread_id": "1"}})["__interrupt__"]
    allowed = {item.value["name"]: approval_in(item.value, item.response_schema).actions[0].allowed for item in asked}
    assert allowed == {"pay": ["approve", "reject"], "order": ["approve", "edit", "reject", "respond"]}


def test_an_object_among_the_arguments_is_marked():
    asks = request([CALL | {"args": {"when": date(2026, 1, 2), "with": object()}}], [CONFIG])
    graph = StateGraph(MessagesState).add_node("ask", lambda state: interrupt(asks)).add_edge(START, "ask")
    (question,) = questions(*waiting(statereel.run(graph.compile(), {"messages": []})))["interrupts"]
    assert question["approval"]["actions"][0]["holdsObject"]


def test_a_subagents_question_is_placed_in_that_subagent():
    run, halt = waiting(paused(approvals.subagents))
    asked = questions(run, halt)["interrupts"]
    assert len(asked) == 2
    for question in asked:
        last = run.view(run.snapshots[question["at"]].state["messages"])[-1]
        assert last["tool_calls"][0]["args"] == run.view(question["value"])["action_requests"][0]["args"]


def test_decisions_name_their_branch():
    run, halt = waiting(paused(approvals.several))

    def name(answer):
        return answers_name(run.table, halt, {halt.interrupts[0].id: answer})

    decisions = [{"type": "approve"}, {"type": "approve"}, {"type": "reject"}]
    assert name({"decisions": decisions}) == "approved pay, order, rejected pay"
    assert name("approve") == "answered approve"
    assert name({"decisions": decisions[:1]}).startswith('answered {"decisions"')


def test_the_demo_sends_only_what_is_approved():
    run = statereel.run(DEMO, prompt="Email a@example.com, b@example.com and c@example.com: Hi")
    assert results(run) == []
    edited = {"type": "edit", "edited_action": {"name": "send_email", "args": {"to": "d@example.com", "body": "Yo"}}}
    run = run.invoke(resume={"decisions": [{"type": "approve"}, {"type": "reject", "message": "No."}, edited]})
    assert sorted(run.output["messages"][-1]["content"].split("\n\n")) == [
        "I did not email b@example.com. User rejected the tool call for `send_email` with reason: No.",
        "send_email says: Sent to a@example.com: Hi",
        "send_email says: Sent to d@example.com: Yo",
    ]


def test_the_offline_model_mails_only_when_it_is_plainly_asked():
    assert read_emails("给 ada@example.com 发邮件：你好") == [{"to": "ada@example.com", "body": "你好"}]
    assert read_emails("Do not email ada@example.com: Hi") == read_emails("Email ada@example.com") == []
