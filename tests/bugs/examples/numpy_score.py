"""A NumPy score deep inside a result makes the checkpoint write fail."""

from typing import TypedDict

import numpy as np
from langgraph.graph import START, StateGraph


class State(TypedDict):
    query: str
    hits: list[dict]


def rank(state: State):
    return {"hits": [{"doc": "faq", "score": np.array([0.2, 0.6]).mean()}]}


graph = StateGraph(State).add_node(rank).add_edge(START, "rank").compile()
