"""Sound graphs that come close to a rule. Each gets a note at most."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import END, MessagesState
from langgraph.types import Command

import statereel
from tests.support.bugs import schema
from tests.support.graphs import chain, codes, side_by_side

HI = {"messages": [("human", "hi")]}
ADDED = schema(tokens=Annotated[int, operator.add], errors=Annotated[list, operator.add], n=int)


class Defaulted(TypedDict):
    retries: int = 0


def screenshot(name):
    blocks = [{"type": "text", "text": "Screen:"}, {"type": "image_url", "image_url": {"url": f"data:{name}"}}]
    return HumanMessage(blocks)


def built_as_it_runs(state):
    return chain(schema(n=int, scratch=str), write=lambda s: {"scratch": "x"}).compile().invoke(state)


def redact(state):
    return {"messages": [type(message)("[hidden]") for message in state["messages"]]}


SOUND = {
    "another image": (chain(a=lambda s: {"messages": [screenshot("b")]}), {"messages": [screenshot("a")]}),
    "no new message": (chain(a=lambda s: {"messages": []}), HI),
    "no tokens spent": (chain(ADDED, a=lambda s: {"tokens": 0}), {"tokens": 5}),
    "a fallback": (chain(Defaulted, a=lambda s: {"retries": s.get("retries", 0) + 1}), {}),
    "a guard": (side_by_side(ADDED, a=lambda s: {"n": len(s["errors"])}, b=lambda s: {"errors": ["x"]}), {}),
    "equal flags": (
        chain(ADDED, a=lambda s: {"errors": [n < 9 for n in range(len(s["errors"]))]}),
        {"errors": [True] * 2},
    ),
    "a private key": (chain(ADDED, a=built_as_it_runs), {"n": 1}),
    "a rewrite": (chain(schema(messages=list), a=redact), {"messages": [HumanMessage("hi"), AIMessage("hello")]}),
    "pairs": (chain(schema(grants=list), a=lambda s: {"grants": [("user", "b")]}), {"grants": [("user", "a")]}),
}


@pytest.mark.parametrize("name", SOUND)
def test_it_gets_no_error_and_no_warning(name):
    run = statereel.run(*SOUND[name])
    assert run.status == "done" and codes(run, "error", "warning") == [] and "check-failed" not in codes(run)


def test_a_node_that_takes_a_handoff_and_has_a_router_ran_once():
    inner = chain(
        MessagesState, leave=lambda s: Command(graph=Command.PARENT, update={"messages": [AIMessage("bye")]})
    ).compile()
    run = statereel.run(chain(MessagesState, a=inner).add_conditional_edges("a", lambda s: END), HI)
    assert [len(task.attempts) for task in run.snapshots[-1].tasks] == [1] and codes(run) == []
