"""The first node does not receive the value the graph was called with. It has no type hint, so
it reads the overall schema, and the field is declared only in the input schema.
"""

from typing import TypedDict

from langgraph.graph import END, START, MessagesState, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph/issues/1587"
NODES = {"forecast"}
FIELDS = {"city"}


class Request(TypedDict):
    city: str


class Response(TypedDict):
    outlook: str


class State(MessagesState):
    outlook: str


def forecast(state):
    return {"outlook": f"Sunny in {state.get('city', 'an unknown place')}"}


builder = StateGraph(State, input_schema=Request, output_schema=Response)
builder.add_node(forecast)
builder.add_edge(START, "forecast")
builder.add_edge("forecast", END)
graph = builder.compile()


def main():
    result = graph.invoke({"city": "Lisbon"})
    assert result == {"outlook": "Sunny in an unknown place"}, result


if __name__ == "__main__":
    main()
