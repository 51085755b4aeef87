"""An optional field ends up holding the update function instead of a number. An optional type
gives the channel no starting value, so its first update is stored without calling the reducer.
"""

from typing import Annotated

from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel

SOURCE = "https://github.com/langchain-ai/langgraph/issues/4305"
NODES = {"award"}
FIELDS = {"bonus"}


def apply_change(value, change):
    return change(value)


def add_five(value):
    return value + 5


class State(BaseModel):
    points: Annotated[int, apply_change] = 0
    bonus: Annotated[int | None, apply_change] = 0


def award(state: State):
    return {"points": add_five, "bonus": add_five}


builder = StateGraph(State)
builder.add_node(award)
builder.add_edge(START, "award")
builder.add_edge("award", END)
graph = builder.compile()


def main():
    result = graph.invoke({})
    assert result["points"] == 5, result
    assert result["bonus"] is add_five, result


if __name__ == "__main__":
    main()
