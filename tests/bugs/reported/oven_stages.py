"""Neither the input nor any node's update reaches the state. The reducer on each field returns
its first argument, which is the old value.
"""

from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph/issues/3661"
NODES = {"preheat", "bake"}
FIELDS = {"dish", "stage"}


class State(TypedDict):
    dish: Annotated[str, lambda a, b: a]
    stage: Annotated[str, lambda a, b: a]


def preheat(state: State):
    return {"stage": "hot"}


def bake(state: State):
    return {"stage": f"baked {state['dish']}"}


builder = StateGraph(State)
builder.add_node(preheat)
builder.add_node(bake)
builder.add_edge(START, "preheat")
builder.add_edge("preheat", "bake")
builder.add_edge("bake", END)
graph = builder.compile()


def main():
    result = graph.invoke({"dish": "bread"})
    assert result == {"dish": "", "stage": ""}, result


if __name__ == "__main__":
    main()
