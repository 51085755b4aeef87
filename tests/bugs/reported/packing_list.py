"""The default item is missing from the result. A field with a reducer starts from the empty
value of its type, so the default declared on the model is never used.
"""

import operator
from typing import Annotated

from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel, Field

SOURCE = "https://github.com/langchain-ai/langgraph/issues/5225"
NODES = set()
FIELDS = {"items"}


class State(BaseModel):
    items: Annotated[list[str], operator.add] = Field(default_factory=lambda: ["passport"])


def pack_clothes(state: State):
    return {"items": ["raincoat"]}


builder = StateGraph(State)
builder.add_node(pack_clothes)
builder.add_edge(START, "pack_clothes")
builder.add_edge("pack_clothes", END)
graph = builder.compile()


def main():
    result = graph.invoke({})
    assert result["items"] == ["raincoat"], result


if __name__ == "__main__":
    main()
