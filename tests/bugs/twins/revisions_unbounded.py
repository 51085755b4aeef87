"""A plan goes back for revision with no limit, until the recursion limit ends the run.

Source: assafelovic/gpt-researcher 1766 (fixed by 1783). Input: {"topic": "tides"}, with a limit of 25 steps.
Right finding: endless-loop, naming planner and review, the router and `feedback`. Cure: count the rounds and leave.
"""

from typing import TypedDict

from langgraph.graph import START, StateGraph


class State(TypedDict):
    topic: str
    plan: str
    feedback: str | None
    revisions: int
    report: str


def planner(state: State):
    return {"plan": f"{state['topic']}, version {state.get('revisions', 0)} ({state.get('feedback')})"}


def review(state: State):
    n = state.get("revisions", 0) + 1
    return {"feedback": f"revise section {n}" if state["plan"] else None, "revisions": n}


def research(state: State):
    return {"report": "On " + state["plan"]}


def verdict(state: State):
    return "research" if state["feedback"] is None else "planner"


def capped(state: State):
    return "research" if state["feedback"] is None or state["revisions"] >= 5 else "planner"


def build(router):
    b = (
        StateGraph(State)
        .add_node(planner)
        .add_node(review)
        .add_node(research)
        .add_edge(START, "planner")
        .add_edge("planner", "review")
    )
    return b.add_conditional_edges("review", router, ["planner", "research"]).compile()


graph = build(verdict)
fixed = build(capped)


def drive(g, config):
    return g.invoke({"topic": "tides"}, {**config, "recursion_limit": 25})["report"]
