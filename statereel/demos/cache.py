"""cache_policy does nothing without compile(cache=…). A hit replays the node's writes and its routing, so
the loop's router sits on another node.
"""

import operator
import uuid
from typing import Annotated, Any, TypedDict

from langgraph.cache.sqlite import SqliteCache
from langgraph.graph import END, START, StateGraph
from langgraph.pregel import Pregel
from langgraph.types import CachePolicy
from platformdirs import user_cache_path

# A cache is no part of a checkpoint. One in memory would be empty when another process continues the run.
CACHE: SqliteCache[Any] = SqliteCache(path=str(user_cache_path("statereel", ensure_exists=True) / "cache-demo.sqlite"))
MONTH = 30 * 24 * 3600


class Input(TypedDict):
    city: str


class State(Input):
    forecast: str
    seen: Annotated[list[str], operator.add]
    trip: str


def note(state: State) -> dict[str, Any]:
    return {"seen": [state["forecast"]]}


def again(state: State) -> str:
    return "look_up" if len(state["seen"]) < 2 else END


def graph() -> Pregel:
    new_trip = uuid.uuid4().hex[:8]  # part of the key, so that each run starts with nothing cached

    def key(state: State) -> str:
        return f"{state.get('trip', new_trip)} {state['city']}"

    def look_up(state: State) -> dict[str, Any]:
        return {"forecast": f"sunny in {state['city']}", "trip": state.get("trip", new_trip)}

    builder = StateGraph(State, input_schema=Input)
    builder.add_node(look_up, cache_policy=CachePolicy(key_func=key, ttl=MONTH))
    builder.add_node(note)
    builder.add_edge(START, "look_up")
    builder.add_edge("look_up", "note")
    builder.add_conditional_edges("note", again, ["look_up", END])
    return builder.compile(cache=CACHE)


GUIDE = {
    "prompt": "Kyoto",
    "try": [
        {
            "label": "Change the city between visits",
            "expect": "Another key, so the first forecast is not reused. Once looked up, Oslo is cached too.",
            "before": "look_up",
            "when": lambda state: len(state["seen"]) == 1 and state["seen"] != ["sunny in Oslo"],
            "update": {"city": "Oslo"},
            "continue": True,
        }
    ],
}
