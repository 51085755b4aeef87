"""cache_policy does nothing without compile(cache=…). A hit replays the node's writes and its routing, so
the loop's router sits on another node.
"""

import operator
from typing import Annotated, Any, TypedDict

from langgraph.cache.memory import InMemoryCache
from langgraph.graph import END, START, StateGraph
from langgraph.pregel import Pregel
from langgraph.types import CachePolicy


class Input(TypedDict):
    city: str


class State(Input):
    forecast: str
    seen: Annotated[list[str], operator.add]


def look_up(state: State) -> dict[str, Any]:
    return {"forecast": f"sunny in {state['city']}"}


def note(state: State) -> dict[str, Any]:
    return {"seen": [state["forecast"]]}


def again(state: State) -> str:
    return "look_up" if len(state["seen"]) < 2 else END


def graph() -> Pregel:
    builder = StateGraph(State, input_schema=Input)
    builder.add_node(look_up, cache_policy=CachePolicy(key_func=lambda state: state["city"], ttl=60))
    builder.add_node(note)
    builder.add_edge(START, "look_up")
    builder.add_edge("look_up", "note")
    builder.add_conditional_edges("note", again, ["look_up", END])
    return builder.compile(cache=InMemoryCache())


GUIDE = {
    "prompt": "Kyoto",
    "try": [
        {
            "label": "Change the city between visits",
            "expect": "Another key, so look_up really runs.",
            "before": "look_up",
            "when": lambda state: len(state["seen"]) == 1 and state["seen"] != ["sunny in Oslo"],
            "update": {"city": "Oslo"},
            "continue": True,
        }
    ],
}
