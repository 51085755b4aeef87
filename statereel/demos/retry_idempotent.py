"""A key taken from the state is the same on each attempt, so the node runs twice and charges once."""

from typing import Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.pregel import Pregel
from langgraph.types import RetryPolicy


class Input(TypedDict):
    order: str


class State(Input):
    times_charged: int


def graph() -> Pregel:
    requests: list[str] = []  # stands for a payment service, which charges once for each key

    def charge(state: State) -> dict[str, Any]:
        key = state["order"]
        requests.append(key)
        if len(requests) == 1:
            raise ConnectionError("the card was charged, but the reply was lost")
        return {"times_charged": len(set(requests))}

    builder = StateGraph(State, input_schema=Input)
    builder.add_node(charge, retry_policy=RetryPolicy(initial_interval=0.01, jitter=False))
    builder.add_edge(START, "charge")
    return builder.compile()


GUIDE = {
    "prompt": "order-17",
    "pair": "retry",
    "try": [
        {
            "label": "Redo it without the key",
            "expect": "Two attempts, two charges.",
            "before": "charge",
            "graph": "retry",
            "continue": True,
        }
    ],
}
