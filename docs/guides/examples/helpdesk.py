"""A help desk whose state holds a customer's email address, which you would not want to share."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langgraph.graph import START, MessagesState, StateGraph
from scripted_model import ScriptedModel


class State(MessagesState):
    email: str


def script(messages: list[BaseMessage]) -> AIMessage:
    """Promise a reset link to the address at the end of the system message."""
    address = str(messages[0].content).split()[-1]
    return AIMessage(f"I sent a reset link to {address}.")


model = ScriptedModel(script=script)


def find_account(state: State) -> dict[str, Any]:
    return {"email": "maria.lopez@example.com"}


def answer(state: State) -> dict[str, Any]:
    system = SystemMessage(f"The customer's address is {state['email']}")
    return {"messages": [model.invoke([system, *state["messages"]])]}


graph = StateGraph(State).add_sequence([find_account, answer]).add_edge(START, "find_account").compile()
