"""Plan-and-execute. One step runs at a time and the plan is revised after each result."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph

SOURCE = "https://langchain-ai.github.io/langgraph/tutorials/plan-and-execute/plan-and-execute/"


class State(TypedDict):
    goal: str
    plan: list[str]
    finished: Annotated[list[tuple[str, str]], operator.add]
    response: str


def planner(state: State):
    return {"plan": [f"inspect {state['goal']}", f"paint {state['goal']}"]}


def execute(state: State):
    step = state["plan"][0]
    return {"finished": [(step, "cracked" if step == "inspect wall" else "fine")]}


def replan(state: State):
    rest = state["plan"][1:]
    if state["finished"][-1][1] == "cracked":
        rest = [f"patch {state['goal']}", *rest]
    if rest:
        return {"plan": rest}
    return {"plan": [], "response": ", ".join(step for step, _ in state["finished"])}


def route(state: State):
    return END if state.get("response") else "execute"


builder = StateGraph(State)
builder.add_sequence([planner, execute, replan])
builder.add_edge(START, "planner")
builder.add_conditional_edges("replan", route, ["execute", END])
graph = builder.compile()


def main():
    assert graph.invoke({"goal": "wall"})["response"] == "inspect wall, patch wall, paint wall"
    assert graph.invoke({"goal": "door"})["response"] == "inspect door, paint door"


if __name__ == "__main__":
    main()
