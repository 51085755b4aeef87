"""A field with a reducer starts from 0, not from the default that its schema declares."""

import operator
from dataclasses import dataclass
from typing import Annotated

from langgraph.graph import START, StateGraph


@dataclass
class State:
    item: str = ""
    credit: Annotated[int, operator.add] = 50


def spend(state: State):
    return {"credit": -10}


graph = StateGraph(State).add_node(spend).add_edge(START, "spend").compile()
