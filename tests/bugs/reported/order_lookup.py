"""A run fails with a missing field although the caller supplied it under its alias. Channels are
keyed by field name, so the aliased input is dropped before the model is built.
"""

from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel, Field, ValidationError

SOURCE = "https://github.com/langchain-ai/langgraph/issues/2555"
NODES = set()
FIELDS = {"order_id"}


class State(BaseModel):
    order_id: str = Field(alias="orderId")
    status: str = ""


def look_up(state: State):
    return {"status": f"{state.order_id} has shipped"}


builder = StateGraph(State)
builder.add_node(look_up)
builder.add_edge(START, "look_up")
builder.add_edge("look_up", END)
graph = builder.compile()


def main():
    try:
        graph.invoke({"orderId": "A-17"})
    except ValidationError as error:
        assert [(e["type"], e["loc"]) for e in error.errors()] == [("missing", ("orderId",))]
    else:
        raise AssertionError("the run finished")


if __name__ == "__main__":
    main()
