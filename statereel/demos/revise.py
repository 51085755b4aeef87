"""Two nodes write the same message id, so the second replaces the first in its place."""

from typing import Any

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from statereel.offline import text_of


def draft(state: MessagesState) -> dict[str, Any]:
    return {"messages": [AIMessage("A reducer is a thing that sort of merges values.", id="ai-1")]}


def revise(state: MessagesState) -> dict[str, Any]:
    return {"messages": [AIMessage("A reducer is a function that merges a write into a field.", id="ai-1")]}


builder = StateGraph(MessagesState)
builder.add_sequence([draft, revise])
builder.add_edge(START, "draft")
graph = builder.compile()


GUIDE = {
    "prompt": "What is a reducer?",
    "id": "human-1",
    "try": [
        {
            "label": "Write under a new id",
            "expect": "ai-2 is not known, so it is appended.",
            "when": lambda state: all(message.id != "ai-2" for message in state["messages"]),
            "update": {"messages": [{"type": "ai", "id": "ai-2", "content": "A second answer."}]},
        },
        {
            "label": "Write to the question's id",
            "expect": "A known id is replaced in place, wherever it stands.",
            "when": lambda state: any(m.id == "human-1" and "exactly" not in text_of(m) for m in state["messages"]),
            "update": {"messages": [{"type": "human", "id": "human-1", "content": "What is a reducer, exactly?"}]},
        },
    ],
}
