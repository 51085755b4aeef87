"""An evaluator-optimizer loop. A draft is revised from feedback until it is accepted."""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph

SOURCE = "https://docs.langchain.com/oss/python/langgraph/workflows-agents"


class State(TypedDict):
    event: str
    draft: str
    feedback: str
    accepted: bool
    rounds: int


DETAILS = {"Time": "noon", "Place": "the square"}


def write(state: State):
    if state.get("feedback"):
        missing = state["feedback"]
        draft = f"{state['draft']} {missing}: {DETAILS[missing]}."
    else:
        draft = f"Come to the {state['event']}."
    return {"draft": draft, "rounds": state.get("rounds", 0) + 1}


def evaluate(state: State):
    missing = [label for label in DETAILS if f"{label}:" not in state["draft"]]
    return {"accepted": not missing, "feedback": missing[0] if missing else ""}


def route(state: State):
    return "stop" if state["accepted"] or state["rounds"] >= 5 else "revise"


builder = StateGraph(State)
builder.add_node(write)
builder.add_node(evaluate)
builder.add_edge(START, "write")
builder.add_edge("write", "evaluate")
builder.add_conditional_edges("evaluate", route, {"stop": END, "revise": "write"})
graph = builder.compile()


def main():
    result = graph.invoke({"event": "book fair"})
    assert result["draft"] == "Come to the book fair. Time: noon. Place: the square."
    assert result["accepted"] and result["rounds"] == 3


if __name__ == "__main__":
    main()
