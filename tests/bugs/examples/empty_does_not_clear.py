"""A node returns [] to clear an appending list; nothing is cleared and the next batch sends the old items again."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph


class State(TypedDict):
    batch: int
    outbox: Annotated[list[str], operator.add]
    sent: Annotated[list[str], operator.add]


def collect(state: State):
    return {"outbox": [f"letter {state['batch']}"]}


def flush(state: State):
    return {"sent": [" + ".join(state["outbox"])], "outbox": [], "batch": state["batch"] + 1}


b = StateGraph(State).add_sequence([collect, flush]).add_edge(START, "collect")
graph = b.add_conditional_edges("flush", lambda s: "collect" if s["batch"] < 3 else "__end__").compile()
