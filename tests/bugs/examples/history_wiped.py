"""The history has no reducer; one node forgets to prepend the old messages and wipes the conversation."""

from typing import TypedDict

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langgraph.graph import START, StateGraph


class State(TypedDict):
    messages: list[AnyMessage]


def draft(state: State):
    return {"messages": [*state["messages"], AIMessage("First draft.")]}


def review(state: State):
    return {"messages": [HumanMessage("Shorter, please: " + state["messages"][-1].text)]}


def revise(state: State):
    return {"messages": [*state["messages"], AIMessage(f"I can see {len(state['messages'])} message.")]}


graph = StateGraph(State).add_sequence([draft, review, revise]).add_edge(START, "draft").compile()
