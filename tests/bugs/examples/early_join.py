"""A join behind branches of unequal length runs twice, first without one branch's value."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph


class State(TypedDict):
    price: int
    region: str
    tax: int
    invoices: Annotated[list[str], operator.add]


def get_price(state: State):
    return {"price": 100}


def get_region(state: State):
    return {"region": "north"}


def get_tax(state: State):
    return {"tax": 20 if state["region"] == "north" else 5}


def bill(state: State):
    return {"invoices": [f"total {state['price'] + state.get('tax', 0)}"]}


b = StateGraph(State).add_node(get_price).add_node(get_region).add_node(get_tax).add_node(bill)
b.add_edge(START, "get_price").add_edge(START, "get_region").add_edge("get_region", "get_tax")
graph = b.add_edge("get_price", "bill").add_edge("get_tax", "bill").compile()
