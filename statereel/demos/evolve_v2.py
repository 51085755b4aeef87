"""A new field's default reaches the node but not the snapshot. A new required field would fail every
paused run.
"""

from typing import Any

from langgraph.graph import START, StateGraph
from pydantic import BaseModel


class State(BaseModel):
    order: str
    packed: bool = False
    label: str = ""
    priority: str = "normal"


def pack(state: State) -> dict[str, Any]:
    return {"packed": True}


def ship(state: State) -> dict[str, Any]:
    return {"label": f"ship got {state.model_dump(exclude={'label'})}"}


builder = StateGraph(State)
builder.add_sequence([pack, ship])
builder.add_edge(START, "pack")
graph = builder.compile(interrupt_before=["ship"])


GUIDE = {
    "input": {"order": "order-17"},
    "pair": "evolve",
    "try": [
        {
            "label": "Continue",
            "expect": "label shows priority, and the state does not.",
            "before": "ship",
            "when": lambda state: "priority" not in state,
            "continue": True,
        }
    ],
}
