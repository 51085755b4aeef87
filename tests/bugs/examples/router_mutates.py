"""A router pops from a list in the state; the change leaks into later nodes though nobody wrote it."""

from typing import TypedDict

from langgraph.graph import START, StateGraph


class State(TypedDict):
    queue: list[str]
    left: int


def intake(state: State):
    return {}


def pick(state: State):
    return "work" if state["queue"].pop(0) else "__end__"


def work(state: State):
    return {"left": len(state["queue"])}


graph = (
    StateGraph(State)
    .add_node(intake)
    .add_node(work)
    .add_edge(START, "intake")
    .add_conditional_edges("intake", pick)
    .compile()
)
