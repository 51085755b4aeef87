"""The caller sends a system message with every turn, so from turn two one sits in mid-history."""

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph


def chat(state: MessagesState):
    return {"messages": AIMessage(f"Reply {len(state['messages'])}")}


graph = StateGraph(MessagesState).add_node(chat).add_edge(START, "chat").compile()
