"""Pydantic does not reject a bad write. The value is saved, and the next node fails when its input is
built.
"""

from typing import Any

from langgraph.graph import START, StateGraph
from pydantic import BaseModel, Field


class State(BaseModel):
    retries: int = Field(default=0, ge=0)
    max_retries: int = 3
    verdict: str = ""


def attempt(state: State) -> dict[str, Any]:
    return {"retries": "one"}


def decide(state: State) -> dict[str, Any]:
    return {"verdict": "try again" if state.retries < state.max_retries else "give up"}


builder = StateGraph(State)
builder.add_sequence([attempt, decide])
builder.add_edge(START, "attempt")
graph = builder.compile()


GUIDE = {
    "input": {"retries": 0, "max_retries": 3},
    "try": [
        {
            "label": "Set retries to 1 and continue",
            "expect": "With a valid value, decide runs.",
            "before": "decide",
            "update": {"retries": 1},
            "continue": True,
        }
    ],
}
