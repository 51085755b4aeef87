"""A field that the node clears still holds its old value after the run. The node assigns to
the state dictionary it was given and leaves that key out of the update it returns.
"""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph/issues/54"
NODES = {"agent"}
FIELDS = {"feedback"}


class State(TypedDict):
    request: str
    feedback: str
    outcome: str


def agent(state: State):
    outcome = f"{state['request']} ({state['feedback']})"
    state["feedback"] = ""
    return {"outcome": outcome}


builder = StateGraph(State)
builder.add_node("agent", agent)
builder.add_edge(START, "agent")
builder.add_edge("agent", END)
graph = builder.compile()


def main():
    result = graph.invoke({"request": "Plan a trip", "feedback": "keep it cheap"})
    assert result["outcome"] == "Plan a trip (keep it cheap)"
    assert result["feedback"] == "keep it cheap"


if __name__ == "__main__":
    main()
