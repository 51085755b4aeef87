"""Map-reduce with Send. One worker scores each review and a last node averages the scores."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

SOURCE = "https://docs.langchain.com/oss/python/langgraph/use-graph-api"


class State(TypedDict):
    page: str
    reviews: list[str]
    scores: Annotated[list[int], operator.add]
    average: float | None


class ReviewState(TypedDict):
    review: str


def split(state: State):
    return {"reviews": [line for line in state["page"].splitlines() if line.strip()]}


def fan_out(state: State):
    return [Send("score", {"review": review}) for review in state["reviews"]] or "combine"


def score(state: ReviewState):
    return {"scores": [state["review"].count("*")]}


def combine(state: State):
    scores = state["scores"]
    return {"average": sum(scores) / len(scores) if scores else None}


builder = StateGraph(State)
builder.add_node(split)
builder.add_node(score)
builder.add_node(combine)
builder.add_edge(START, "split")
builder.add_conditional_edges("split", fan_out, ["score", "combine"])
builder.add_edge("score", "combine")
builder.add_edge("combine", END)
graph = builder.compile()


def main():
    result = graph.invoke({"page": "Sturdy *****\nLoud **\nFast *****"})
    assert result["scores"] == [5, 2, 5]
    assert result["average"] == 4
    assert graph.invoke({"page": ""})["average"] is None


if __name__ == "__main__":
    main()
