"""A resume does not go on from interrupt(): the node starts again. Only finished @task results are reused."""

import operator
from typing import Annotated, Any

from langchain_core.messages import AIMessage
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


class State(MessagesState):
    llm_calls: Annotated[int, operator.add]


def draft(state: State) -> dict[str, Any]:
    return {"messages": [AIMessage("Dear customer, we will refund you $500.", id="draft")], "llm_calls": 1}


@task
def open_ticket() -> str:
    return "TICKET-1"


def review(state: State) -> dict[str, Any]:
    ticket = open_ticket().result()
    text = state["messages"][-1].text
    answer = interrupt({"question": "Send this? Answer yes or no.", "draft": text})
    sent = str(answer).lower() in ("yes", "true")
    return {"messages": [AIMessage(f"{ticket} sent: {text}" if sent else f"{ticket} was not sent.")]}


builder = StateGraph(State, input_schema=MessagesState)
builder.add_sequence([draft, review])
builder.add_edge(START, "draft")
graph = builder.compile()


GUIDE = {
    "prompt": "I want my $50 back.",
    "try": [
        {
            "label": "Edit the draft by id",
            "expect": "The run still waits, on the same interrupt.",
            "update": {
                "messages": [{"type": "ai", "id": "draft", "content": "Dear customer, we will refund you $50."}]
            },
        },
        {
            "label": "Answer yes",
            "expect": "review runs a second time; open_ticket does not.",
            "resume": "yes",
        },
        {
            "label": "Go back and answer no",
            "expect": "A branch, with the new answer.",
            "at": 1,
            "resume": "no",
        },
    ],
}
