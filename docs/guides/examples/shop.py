"""A shop assistant with a bug: the customer should get 10% off, and is quoted the full price."""

import re
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from scripted_model import ScriptedModel


class State(MessagesState):
    discount: int


@tool
def list_price(product: str) -> int:
    """Look up a product's price in dollars."""
    return {"lamp": 40, "desk": 120}[product]


def script(messages: list[BaseMessage]) -> AIMessage:
    """Ask for the lamp's price, then take off the discount that the system message names."""
    if messages[-1].type != "tool":
        return AIMessage("", tool_calls=[{"name": "list_price", "args": {"product": "lamp"}, "id": uuid4().hex[:8]}])
    percent = int(re.findall(r"\d+", str(messages[0].content))[0])
    price = float(str(messages[-1].content)) * (100 - percent) / 100
    return AIMessage(f"The lamp costs ${price:g}.")


model = ScriptedModel(script=script).bind_tools([list_price])


def load_customer(state: State) -> dict[str, Any]:
    return {"discount_percent": 10}


def assistant(state: State) -> dict[str, Any]:
    system = SystemMessage(f"Give this customer {state.get('discount', 0)}% off.")
    return {"messages": [model.invoke([system, *state["messages"]])]}


builder = StateGraph(State)
builder.add_sequence([load_customer, assistant])
builder.add_node("tools", ToolNode([list_price]))
builder.add_edge(START, "load_customer")
builder.add_conditional_edges("assistant", tools_condition)
builder.add_edge("tools", "assistant")
graph = builder.compile()
