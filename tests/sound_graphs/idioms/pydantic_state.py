"""A Pydantic model as graph state, with nested models and validation of the input."""

from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel, Field, ValidationError

SOURCE = "https://docs.langchain.com/oss/python/langgraph/use-graph-api"


class Line(BaseModel):
    item: str
    cents: int = Field(ge=0)
    quantity: int = Field(default=1, gt=0)


class Order(BaseModel):
    lines: list[Line]
    subtotal: int = 0
    postage: int = 0
    total: int | None = None


def add_up(state: Order):
    return {"subtotal": sum(line.cents * line.quantity for line in state.lines)}


def route(state: Order):
    return "bill" if state.subtotal >= 5000 else "add_postage"


def add_postage(state: Order):
    return {"postage": 300 + 50 * sum(line.quantity for line in state.lines)}


def bill(state: Order):
    return {"total": state.subtotal + state.postage}


builder = StateGraph(Order)
builder.add_node(add_up)
builder.add_node(add_postage)
builder.add_node(bill)
builder.add_edge(START, "add_up")
builder.add_conditional_edges("add_up", route, ["add_postage", "bill"])
builder.add_edge("add_postage", "bill")
builder.add_edge("bill", END)
graph = builder.compile()


def main():
    small = graph.invoke(Order(lines=[Line(item="mug", cents=700, quantity=2)]))
    assert Order(**small).total == 1800
    assert graph.invoke({"lines": [{"item": "lamp", "cents": 6000}]})["total"] == 6000
    try:
        graph.invoke({"lines": [{"item": "mug", "cents": 700, "quantity": 0}]})
    except ValidationError:
        pass
    else:
        raise AssertionError("a quantity of zero must be refused")


if __name__ == "__main__":
    main()
