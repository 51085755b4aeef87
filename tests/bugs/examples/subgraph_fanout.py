"""Subgraphs started by Send return a key that only the parent declares, so every result is lost."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Send


class Job(TypedDict):
    city: str


class State(TypedDict):
    cities: list[str]
    forecasts: Annotated[list[str], operator.add]


def forecast(state: Job):
    return {"forecasts": [state["city"] + ": rain"]}


worker = StateGraph(Job).add_node(forecast).add_edge(START, "forecast").compile()
b = StateGraph(State).add_node("worker", worker)
b.add_conditional_edges(START, lambda s: [Send("worker", {"city": c}) for c in s["cities"]], ["worker"])
graph = b.compile()
