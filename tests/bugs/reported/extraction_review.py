"""A rejected extraction ends in InvalidUpdateError. The review node has both a fixed edge and
a conditional edge, so the retry and the acceptance run in the same step and both write a field
that has no reducer.
"""

from typing import TypedDict

from langgraph.errors import InvalidUpdateError
from langgraph.graph import END, START, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph/issues/766"
NODES = {"review", "extract", "accept"}
FIELDS = {"findings"}


class State(TypedDict):
    note: str
    findings: list[str]
    attempts: int
    approved: bool


def extract(state: State):
    attempts = state["attempts"] + 1
    return {"findings": state["note"].split(", ")[:attempts], "attempts": attempts}


def review(state: State):
    return {"approved": len(state["findings"]) >= 2}


def accept(state: State):
    return {"findings": sorted(state["findings"])}


def after_review(state: State):
    return "accept" if state["approved"] else "extract"


builder = StateGraph(State)
builder.add_node("extract", extract)
builder.add_node("review", review)
builder.add_node("accept", accept)
builder.add_edge(START, "extract")
builder.add_edge("extract", "review")
builder.add_edge("review", "accept")
builder.add_conditional_edges("review", after_review, ["accept", "extract"])
builder.add_edge("accept", END)
graph = builder.compile()


def main():
    try:
        graph.invoke({"note": "fever, cough", "attempts": 0})
    except InvalidUpdateError as error:
        assert "findings" in str(error)
    else:
        raise AssertionError("the run finished")


if __name__ == "__main__":
    main()
