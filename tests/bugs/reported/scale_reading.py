"""The graph returns text in a field declared as a float, with no error. The last node writes
the wrong type, and the model validates only what goes into a node.
"""

from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel

SOURCE = "https://github.com/langchain-ai/langgraph/issues/1977"
NODES = {"weigh"}
FIELDS = {"kilos"}


class State(BaseModel):
    kilos: float


def weigh(state: State):
    return {"kilos": "too heavy" if state.kilos > 30 else round(state.kilos, 1)}


builder = StateGraph(State, output_schema=State)
builder.add_node(weigh)
builder.add_edge(START, "weigh")
builder.add_edge("weigh", END)
graph = builder.compile()


def main():
    result = graph.invoke({"kilos": 41.5})
    assert result == {"kilos": "too heavy"}, result


if __name__ == "__main__":
    main()
