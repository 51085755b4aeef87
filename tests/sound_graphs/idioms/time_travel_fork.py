"""Time travel. A past checkpoint is replayed, then forked with update_state."""

import operator
from typing import Annotated, NotRequired, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph

SOURCE = "https://docs.langchain.com/oss/python/langgraph/use-time-travel"


class State(TypedDict):
    guests: int
    dish: NotRequired[str]
    shopping: NotRequired[str]
    log: Annotated[list[str], operator.add]


def choose(state: State):
    return {"dish": "stew" if state["guests"] > 4 else "risotto", "log": ["chosen"]}


def shop(state: State):
    return {"shopping": f"{state['dish']} for {state['guests']}", "log": ["listed"]}


builder = StateGraph(State)
builder.add_sequence([choose, shop])
builder.add_edge(START, "choose")
builder.add_edge("shop", END)
graph = builder.compile(checkpointer=InMemorySaver())


def main():
    config = {"configurable": {"thread_id": "dinner"}}
    first = graph.invoke({"guests": 6}, config)
    assert first["shopping"] == "stew for 6"
    history = list(graph.get_state_history(config))
    before = next(s for s in history if s.next == ("shop",))
    assert graph.invoke(None, before.config) == first
    fork = graph.update_state(before.config, {"dish": "curry", "log": ["changed"]})
    second = graph.invoke(None, fork)
    assert second["shopping"] == "curry for 6"
    assert second["log"] == ["chosen", "changed", "listed"]
    assert graph.get_state(history[0].config).values == first


if __name__ == "__main__":
    main()
