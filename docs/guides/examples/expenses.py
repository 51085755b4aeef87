"""An expense checker with a bug: it crashes when the model writes an amount with a comma."""

import re
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langgraph.graph import START, MessagesState, StateGraph
from scripted_model import ScriptedModel


class State(MessagesState):
    decision: str


def script(messages: list[BaseMessage]) -> AIMessage:
    """Reply with the first number in the claim. Like a real model, it chooses its own format."""
    amount = int(re.findall(r"\d+", str(messages[-1].content))[0])
    return AIMessage(f"{amount:,}")


model = ScriptedModel(script=script)


def read_amount(state: State) -> dict[str, Any]:
    return {"messages": [model.invoke([SystemMessage("Reply with the amount only."), *state["messages"]])]}


def decide(state: State) -> dict[str, Any]:
    reply = str(state["messages"][-1].content)
    amount = float(reply)
    return {"decision": "ask a manager" if amount > 500 else "approve"}


graph = StateGraph(State).add_sequence([read_amount, decide]).add_edge(START, "read_amount").compile()
