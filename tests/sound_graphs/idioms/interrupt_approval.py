"""Approval with interrupt and Command. A reviewer may approve, change or refuse a refund."""

import operator
from typing import Annotated, Literal, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

SOURCE = "https://docs.langchain.com/oss/python/langgraph/interrupts"


class State(TypedDict):
    price: int
    amount: int
    status: str
    payments: Annotated[list[int], operator.add]


def propose(state: State):
    return {"amount": state["price"] - 5, "status": "waiting"}


def review(state: State) -> Command[Literal["pay", "refuse"]]:
    answer = interrupt({"question": "Pay this refund?", "amount": state["amount"]})
    if not answer["approved"]:
        return Command(goto="refuse")
    return Command(goto="pay", update={"amount": answer.get("amount", state["amount"])})


def pay(state: State):
    return {"status": "paid", "payments": [state["amount"]]}


def refuse(state: State):
    return {"status": "refused"}


builder = StateGraph(State)
builder.add_node(propose)
builder.add_node(review)
builder.add_node(pay)
builder.add_node(refuse)
builder.add_edge(START, "propose")
builder.add_edge("propose", "review")
builder.add_edge("pay", END)
builder.add_edge("refuse", END)
graph = builder.compile(checkpointer=InMemorySaver())


def main():
    cases = [
        ({"approved": True}, "paid", [55]),
        ({"approved": True, "amount": 30}, "paid", [30]),
        ({"approved": False}, "refused", []),
    ]
    for number, (answer, status, payments) in enumerate(cases):
        config = {"configurable": {"thread_id": f"refund-{number}"}}
        paused = graph.invoke({"price": 60}, config)
        assert paused["__interrupt__"][0].value["amount"] == 55
        result = graph.invoke(Command(resume=answer), config)
        assert (result["status"], result["payments"]) == (status, payments)


if __name__ == "__main__":
    main()
