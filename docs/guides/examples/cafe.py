"""A cafe order. Two nodes write to the same three fields, and each field combines the writes in its own way."""

import operator
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, AnyMessage
from langgraph.graph import START, StateGraph, add_messages


class State(TypedDict, total=False):
    total: int  # no reducer: a write replaces the value
    items: Annotated[list[str], operator.add]  # a write is appended
    messages: Annotated[list[AnyMessage], add_messages]  # a new id is appended, and a known id is replaced


def add_tea(state: State) -> dict[str, Any]:
    return {"total": 3, "items": ["tea"], "messages": [AIMessage("Your bill is $3.", id="bill")]}


def add_cake(state: State) -> dict[str, Any]:
    total = state["total"] + 4
    return {"total": total, "items": ["cake"], "messages": [AIMessage(f"Your bill is ${total}.", id="bill")]}


graph = StateGraph(State).add_sequence([add_tea, add_cake]).add_edge(START, "add_tea").compile()
