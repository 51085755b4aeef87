"""A deferred node joins branches of unequal length. A custom reducer merges their costs."""

from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph

SOURCE = "https://docs.langchain.com/oss/python/langgraph/use-graph-api"


def merge(left: dict, right: dict) -> dict:
    return {**left, **right}


class State(TypedDict):
    nights: int
    airport: str
    costs: Annotated[dict[str, int], merge]
    total: int


def hotel(state: State):
    return {"costs": {"hotel": 80 * state["nights"]}}


def flight(state: State):
    return {"airport": "north", "costs": {"flight": 210}}


def shuttle(state: State):
    return {"costs": {"shuttle": 25 if state["airport"] == "north" else 10}}


def quote(state: State):
    return {"total": sum(state["costs"].values())}


builder = StateGraph(State)
builder.add_node(hotel)
builder.add_node(flight)
builder.add_node(shuttle)
builder.add_node(quote, defer=True)
builder.add_edge(START, "hotel")
builder.add_edge(START, "flight")
builder.add_edge("flight", "shuttle")
builder.add_edge("hotel", "quote")
builder.add_edge("shuttle", "quote")
builder.add_edge("quote", END)
graph = builder.compile()


def main():
    updates = list(graph.stream({"nights": 3}, stream_mode="updates"))
    assert [u["quote"] for u in updates if "quote" in u] == [{"total": 475}]


if __name__ == "__main__":
    main()
