"""State lasts for one thread, context for one call, and the store for good. So the messages go in the state, who is
asking in the context, and what is known about them in the store.
"""

import re
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime

from statereel.offline import text_of

FACTS = {
    "diet": r"\bI(?: am|'m) (?:an? )?(vegetarian|vegan|pescatarian)",
    "city": r"\bI live in ([^.,!?]+?)(?: and |[.,!?]|$)",
}


@dataclass
class Context:
    user_id: str


def remember(state: MessagesState, runtime: Runtime[Context]) -> None:
    said = text_of(state["messages"][-1]) if state["messages"] else ""
    for key, pattern in FACTS.items():
        if found := re.search(pattern, said, re.IGNORECASE):
            get_store().put(("users", runtime.context.user_id), key, {"text": found[1]})


def answer(state: MessagesState, runtime: Runtime[Context]) -> dict[str, Any]:
    user = runtime.context.user_id
    known = sorted(
        f"{item.key} is {item.value.get('text', item.value)}" for item in get_store().search(("users", user))
    )
    if known:
        reply = f"I know this about {user}: {', '.join(known)}."
    else:
        reply = f'I know nothing about {user}. Say "I am vegan" or "I live in Oslo".'
    return {"messages": [AIMessage(reply)]}


builder = StateGraph(MessagesState, context_schema=Context)
builder.add_sequence([remember, answer])
builder.add_edge(START, "remember")
graph = builder.compile()  # statereel supplies the store, as an Agent Server does

QUESTION = "What do you know about me?"
GUIDE = {
    "prompt": "I am vegetarian and I live in Lisbon.",
    "context": {"user_id": "ada"},
    "empty_store": True,
    "try": [
        {
            "label": "Open a second thread",
            "expect": "The messages stayed in the first thread. The store came along.",
            "new_thread": True,
            "prompt": QUESTION,
        },
        {
            "label": "Change her diet in the store",
            "expect": "The answer says vegan: it comes from the store, not from the messages.",
            "put": (("users", "ada"), "diet", {"text": "vegan"}),
            "prompt": QUESTION,
            "context": {"user_id": "ada"},
        },
        {
            "label": "Make it forget her city",
            "expect": "The new answer has no city. Earlier snapshots still have the item.",
            "delete": (("users", "ada"), "city"),
            "prompt": QUESTION,
            "context": {"user_id": "ada"},
        },
        {
            "label": "Ask as another user",
            "expect": "The same store, but the context names another namespace.",
            "new_thread": True,
            "prompt": QUESTION,
            "context": {"user_id": "bob"},
        },
    ],
}
