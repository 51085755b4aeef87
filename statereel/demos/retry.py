"""A retry throws away the failed attempt's writes, but not its side effects: the card is charged twice."""

import uuid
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
        key = str(uuid.uuid4())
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
    "pair": "retry-idempotent",
    "try": [
        {
            "label": "Redo it with a key",
            "expect": "Two attempts again, but one charge.",
            "before": "charge",
            "graph": "retry-idempotent",
            "continue": True,
        }
    ],
}
