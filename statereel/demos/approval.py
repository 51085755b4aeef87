"""A resume does not continue from interrupt(): the node starts again. Only finished @task results are reused."""

import operator
from typing import Annotated, Any

from langchain_core.messages import AIMessage, AnyMessage
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from statereel.offline import text_of


class State(MessagesState):
    llm_calls: Annotated[int, operator.add]


def draft(state: State) -> dict[str, Any]:
    # Under a known id, a follow-up's draft would take the place of the first.
    is_first = all(message.id != "draft" for message in state["messages"])
    id = "draft" if is_first else None
    return {"messages": [AIMessage("Dear customer, we will refund you $500.", id=id)], "llm_calls": 1}


def drafts(state: State) -> list[AnyMessage]:
    return [message for message in state["messages"] if message.type == "ai" and message.name != "review"]


@task
def open_ticket() -> str:
    return "TICKET-1"


def review(state: State) -> dict[str, Any]:
    ticket = open_ticket().result()
    if not drafts(state):
        return {"messages": [AIMessage(f"{ticket} has no draft to send.", name="review")]}
    text = text_of(drafts(state)[-1])
    answer = interrupt({"question": "Send this? Answer yes or no.", "draft": text})
    sent = str(answer).strip().strip(".!。！").lower() in ("yes", "y", "true", "ok", "是", "是的", "好", "好的", "同意")
    return {"messages": [AIMessage(f"{ticket} sent: {text}" if sent else f"{ticket} was not sent.", name="review")]}


builder = StateGraph(State, input_schema=MessagesState)
builder.add_sequence([draft, review])
builder.add_edge(START, "draft")
graph = builder.compile()


def correct_amount(state: State) -> dict[str, Any]:
    return {"messages": [AIMessage("Dear customer, we will refund you $50.", id=drafts(state)[-1].id)]}


GUIDE = {
    "prompt": "I want my $50 back.",
    "try": [
        {
            "label": "Edit the draft by id",
            "expect": "The run still waits, on the same interrupt.",
            "waiting": True,
            "when": lambda state: not text_of(drafts(state)[-1]).endswith("$50."),
            "update": correct_amount,
        },
        {
            "label": "Answer yes",
            "expect": "review runs again from its start; open_ticket does not.",
            "when": drafts,
            "resume": "yes",
        },
        {
            "label": "Go back and answer no",
            "expect": "Nothing is sent. Each answer to the same question has a branch of its own.",
            "at": 1,
            "before": "review",
            "resume": "no",
        },
    ],
}
