"""REMOVE_ALL_MESSAGES clears a history in one write. Sending a shorter history does not: on a thread it is
merged, and the missing messages stay.
"""

from typing import Any

from langchain_core.messages import RemoveMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES


def summarize(state: MessagesState) -> dict[str, Any]:
    *old, question = state["messages"]
    # A dict or a tuple becomes a message, and one without an id is given one.
    summary = {"role": "system", "content": f"Summary of {len(old)} messages: planning a trip to Kyoto."}
    return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), summary, question]}


def reply(state: MessagesState) -> dict[str, Any]:
    return {"messages": [("ai", f"I was given {len(state['messages'])} message(s).")]}


def is_long(state: MessagesState) -> str:
    return "summarize" if len(state["messages"]) > 6 else "reply"


builder = StateGraph(MessagesState)
builder.add_sequence([summarize, reply])
builder.add_conditional_edges(START, is_long, ["summarize", "reply"])
graph = builder.compile()


def only_the_question(state: dict[str, Any]) -> dict[str, Any]:
    questions = [message for message in state["messages"] if message.type == "human"]
    return {"messages": [questions[-1]]}


GUIDE = {
    "input": {
        "messages": [
            {"role": "user", "content": "I am going to Kyoto."},
            {"role": "assistant", "content": "When?"},
            {"role": "user", "content": "In April."},
            {"role": "assistant", "content": "For how long?"},
            {"role": "user", "content": "Five days."},
            {"role": "assistant", "content": "Book early."},
        ]
    },
    "prompt": "What should I pack?",
    "try": [
        {
            "label": "Send a shorter history",
            "expect": "On the thread it is merged by id: nothing goes.",
            "when": lambda state: len(state["messages"]) > 1 and is_long(state) == "reply",
            "input": only_the_question,
        },
        {
            "label": "Send it as a fresh invoke",
            "expect": "With no thread, the input is all there is.",
            "input": only_the_question,
            "fresh": True,
        },
    ],
}
