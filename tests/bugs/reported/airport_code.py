"""The result keeps the raw input although a validator on the state model normalises it. The
validator runs only on the copy built for each node, and its output is never stored.
"""

from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel, field_validator

SOURCE = "https://github.com/langchain-ai/langgraph/issues/4074"
NODES = set()
FIELDS = {"airport"}


class State(BaseModel):
    airport: str
    label: str = ""

    @field_validator("airport")
    @classmethod
    def normalise(cls, value: str) -> str:
        return value.upper()


def make_label(state: State):
    return {"label": f"Flights from {state.airport}"}


builder = StateGraph(State)
builder.add_node("make_label", make_label)
builder.add_edge(START, "make_label")
builder.add_edge("make_label", END)
graph = builder.compile()


def main():
    result = graph.invoke({"airport": "osl"})
    assert result == {"airport": "osl", "label": "Flights from OSL"}


if __name__ == "__main__":
    main()
