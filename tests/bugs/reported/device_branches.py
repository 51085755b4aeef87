"""One branch's update vanishes without an error. The router starts two branches in the same
step, both write the same field, and its reducer keeps only the last value.
"""

from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph

SOURCE = "https://github.com/minitap-ai/mobile-use/issues/208"
NODES = {"check_goals", "perform_action"}
FIELDS = {"notes"}


def latest(current, new):
    return new


class State(TypedDict):
    finished_goals: list[str]
    action: str
    notes: Annotated[list[str], latest]


def decide(state: State):
    return {"finished_goals": ["open settings"], "action": "tap wifi"}


def check_goals(state: State):
    return {"notes": state["notes"] + [f"closed {goal}" for goal in state["finished_goals"]]}


def perform_action(state: State):
    return {"notes": state["notes"] + [f"did {state['action']}"]}


def after_decision(state: State):
    targets = ["check_goals"] if state["finished_goals"] else []
    if state["action"]:
        targets.append("perform_action")
    return targets


builder = StateGraph(State)
builder.add_node("decide", decide)
builder.add_node("check_goals", check_goals)
builder.add_node("perform_action", perform_action)
builder.add_edge(START, "decide")
builder.add_conditional_edges("decide", after_decision, ["check_goals", "perform_action"])
builder.add_edge("check_goals", END)
builder.add_edge("perform_action", END)
graph = builder.compile()


def main():
    result = graph.invoke({"notes": ["started"]})
    assert result["notes"] == ["started", "did tap wifi"]


if __name__ == "__main__":
    main()
