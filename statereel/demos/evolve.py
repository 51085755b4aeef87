"""A paused run outlives its code. Continue this one on a schema that drops fax and adds priority."""

from typing import Any

from langgraph.graph import START, StateGraph
from pydantic import BaseModel


class State(BaseModel):
    order: str
    packed: bool = False
    label: str = ""
    fax: str = ""


def pack(state: State) -> dict[str, Any]:
    return {"packed": True}


def ship(state: State) -> dict[str, Any]:
    return {"label": f"ship got {state.model_dump(exclude={'label'})}"}


builder = StateGraph(State)
builder.add_sequence([pack, ship])
builder.add_edge(START, "pack")
graph = builder.compile(interrupt_before=["ship"])


GUIDE = {
    "input": {"order": "order-17", "fax": "555-0100"},
    "pair": "evolve-v2",
    "try": [
        {
            "label": "Continue on evolve-v2",
            "expect": (
                "ship gets priority's default, which no snapshot holds. fax leaves, and stays in the older snapshots."
            ),
            "before": "ship",
            "when": lambda state: "fax" in state,
            "graph": "evolve-v2",
            "continue": True,
        }
    ],
}
