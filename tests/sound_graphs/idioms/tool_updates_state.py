"""Tools that update state by returning Command. A reducer merges parallel tool calls."""

import operator
from typing import Annotated
from uuid import uuid4

from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

SOURCE = "https://docs.langchain.com/oss/python/langchain/tools"


class State(MessagesState):
    basket: Annotated[list[str], operator.add]


@tool
def add_item(item: str, runtime: ToolRuntime) -> Command:
    """Put one item in the basket."""
    receipt = ToolMessage(f"Added {item}.", tool_call_id=runtime.tool_call_id)
    return Command(update={"basket": [item], "messages": [receipt]})


@tool
def show_basket(runtime: ToolRuntime) -> str:
    """List what is in the basket."""
    return ", ".join(runtime.state["basket"]) or "The basket is empty."


def call(name, **args):
    return {"name": name, "args": args, "id": uuid4().hex}


def assistant(state: State):
    last = state["messages"][-1]
    if last.type == "tool":
        return {"messages": [AIMessage(last.content if last.name == "show_basket" else "Done.")]}
    if last.content.startswith("add "):
        calls = [call("add_item", item=item) for item in last.content.split()[1:]]
    else:
        calls = [call("show_basket")]
    return {"messages": [AIMessage("", tool_calls=calls)]}


builder = StateGraph(State)
builder.add_node(assistant)
builder.add_node("tools", ToolNode([add_item, show_basket]))
builder.add_edge(START, "assistant")
builder.add_conditional_edges("assistant", tools_condition)
builder.add_edge("tools", "assistant")
graph = builder.compile(checkpointer=InMemorySaver())


def main():
    config = {"configurable": {"thread_id": "shopper"}}
    for text in ["add figs oats", "add tea", "show my basket"]:
        result = graph.invoke({"messages": [HumanMessage(text)]}, config)
    assert result["basket"] == ["figs", "oats", "tea"]
    assert result["messages"][-1].content == "figs, oats, tea"


if __name__ == "__main__":
    main()
