"""Each step appends one message. A checkpointer that saves the whole state every step stores size × steps."""

from typing import Annotated, Any, NotRequired, TypedDict

from langchain_core.messages import AIMessage, AnyMessage
from langgraph.graph import END, START, StateGraph, add_messages


class Input(TypedDict):
    steps: NotRequired[int]
    large: NotRequired[str]


class State(Input):
    messages: Annotated[list[AnyMessage], add_messages]


def append(state: State) -> dict[str, Any]:
    number = len(state["messages"]) + 1
    return {"messages": [AIMessage((f"This is step {number} of a long run. " * 9)[:200])]}


def more(state: State) -> str:
    return "append" if len(state["messages"]) < state.get("steps", 500) else END


builder = StateGraph(State, input_schema=Input)
builder.add_node(append)
builder.add_edge(START, "append")
builder.add_conditional_edges("append", more, ["append", END])
graph = builder.compile().with_config(recursion_limit=10_000)  # an older LangGraph stops at 25


GUIDE = {
    "input": {"steps": 500},
    "try": [
        {
            "label": "Cut it short at step 10",
            "expect": "The router reads the edited state, so two more steps end it.",
            "at": 10,
            "when": lambda state: len(state["messages"]) == 10,
            "update": {"steps": 12},
            "continue": True,
        }
    ],
}
