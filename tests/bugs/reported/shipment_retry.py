"""Resuming after a router error returns normally, but the next node never runs. The node's
writes were saved before its router failed, so the task counts as done and routing is not tried
again.
"""

from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph/issues/8834"
NODES = {"pack"}
FIELDS = {"shipped"}


class State(TypedDict):
    packed: bool
    shipped: bool


lookups = []


def carrier_is_open():
    lookups.append("carrier")
    if len(lookups) == 1:
        raise TimeoutError("the carrier did not answer")
    return True


def pack(state: State):
    return {"packed": True}


def ship(state: State):
    return {"shipped": True}


def after_packing(state: State):
    return "ship" if carrier_is_open() else END


builder = StateGraph(State)
builder.add_node("pack", pack)
builder.add_node("ship", ship)
builder.add_edge(START, "pack")
builder.add_conditional_edges("pack", after_packing, ["ship", END])
builder.add_edge("ship", END)
graph = builder.compile(checkpointer=InMemorySaver())


def main():
    lookups.clear()
    config = {"configurable": {"thread_id": "shipment"}}
    try:
        graph.invoke({"packed": False, "shipped": False}, config)
    except TimeoutError:
        pass
    else:
        raise AssertionError("the run finished")
    assert graph.invoke(None, config) == {"packed": True, "shipped": False}
    assert len(lookups) == 1


if __name__ == "__main__":
    main()
