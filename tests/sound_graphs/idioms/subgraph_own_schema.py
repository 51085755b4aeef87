"""A subgraph with a different schema, called from a node that maps state in and out."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph

SOURCE = "https://docs.langchain.com/oss/python/langgraph/use-subgraphs"


class CheckState(TypedDict):
    text: str
    problems: Annotated[list[str], operator.add]


def check_length(state: CheckState):
    return {"problems": ["too long"] if len(state["text"]) > 24 else []}


def check_case(state: CheckState):
    return {"problems": ["all capitals"] if state["text"].isupper() else []}


checks = StateGraph(CheckState)
checks.add_node(check_length)
checks.add_node(check_case)
checks.add_edge(START, "check_length")
checks.add_edge(START, "check_case")
checker = checks.compile()


class State(TypedDict):
    headline: str
    objections: list[str]
    verdict: str


def proofread(state: State):
    checked = checker.invoke({"text": state["headline"]})
    return {"objections": sorted(checked["problems"])}


def decide(state: State):
    return {"verdict": ", ".join(state["objections"]) or "ready"}


builder = StateGraph(State)
builder.add_sequence([proofread, decide])
builder.add_edge(START, "proofread")
builder.add_edge("decide", END)
graph = builder.compile()


def main():
    loud = graph.invoke({"headline": "BRIDGE REOPENS AFTER A LONG WINTER"})
    assert loud["verdict"] == "all capitals, too long"
    assert graph.invoke({"headline": "Bridge reopens"})["verdict"] == "ready"


if __name__ == "__main__":
    main()
