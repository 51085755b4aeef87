"""Graphs for the tests of traces, and what is done with each. The model's address is in STAND_IN_URL."""

import operator
import os
from typing import Annotated

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

from tests.support.providers import Reply

CALLED = []


def reply(request):
    """The stand-in model: it looks up each port that the latest question names."""
    asked = next(turn.text for turn in reversed(request.turns) if turn.role == "user")
    if request.tools and request.turns[-1].role != "tool":
        return Reply(calls=[("tides", {"port": port}) for port in ("Lowmoor", "Saltby") if port in asked])
    return Reply(f"About “{asked}”: {request.turns[-1].text}")


@tool
def tides(port: str) -> str:
    """Returns the time of high tide."""
    CALLED.append(port)
    return {"Lowmoor": "06:40", "Saltby": "07:15"}[port]


def _model():
    return ChatOpenAI(model="small", temperature=0.3, base_url=f"{os.environ['STAND_IN_URL']}/v1", api_key="none")


def agent():
    return create_agent(_model(), [tides], system_prompt="You know the tides.", checkpointer=InMemorySaver())


class Desk(MessagesState):
    notes: Annotated[list, operator.add]
    stage: str


def desk():
    """A fan-out, a subgraph, a Command, a removal, an interrupt and, in the second turn, an error."""

    def approve(state):
        answer = interrupt("Send it?")
        return {"stage": answer, "messages": [RemoveMessage("draft"), AIMessage("Sent.", id="sent")]}

    def plan(state):
        if state["messages"][-1].content == "Break":
            raise ValueError("No such plan")
        return {"stage": "planned", "messages": [AIMessage("A draft", id="draft")]}

    builder = StateGraph(Desk).add_node(plan).add_node(approve).add_edge(START, "plan")
    builder.add_node("note", lambda port: {"notes": [port["name"]]})
    builder.add_node("hand_over", lambda state: Command(goto="expert", update={"stage": "asked"}))
    builder.add_node("expert", create_agent(_model(), [tides])).add_edge("expert", "approve")
    builder.add_conditional_edges("plan", lambda state: [Send("note", {"name": name}) for name in "ab"])
    return builder.add_edge("note", "hand_over").compile(checkpointer=InMemorySaver())


def _asking(text):
    return {"messages": [("user", text)]}


TURNS = {
    "agent": lambda: [_asking("High tide in Lowmoor and Saltby?"), _asking("And Saltby again?")],
    "desk": lambda: [_asking("Lowmoor?") | {"notes": ["first"]}, Command(resume="approved"), _asking("Break")],
}


def use(name, **config):
    graph = globals()[name]()
    for given in TURNS[name]():
        try:
            graph.invoke(given, {"configurable": {"thread_id": "harbour"}, "metadata": {"user": "ada"}, **config})
        except ValueError as error:
            assert "No such plan" in str(error)
