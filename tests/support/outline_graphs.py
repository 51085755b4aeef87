"""Small graphs with what an outline shows: parallel workers, a pause, a failure and a trimmed history."""

import operator
from typing import Annotated

from langchain_core.messages import RemoveMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send, interrupt

import statereel
from tests.support.real_agents import Scripted

_model = Scripted(script=lambda messages: "An answer of some length.")


def _think(state):
    return {"messages": [_model.invoke(state["messages"])]}


_worker = StateGraph(MessagesState).add_node("think", _think).add_edge(START, "think").compile()


class Team(MessagesState):
    workers: int
    done: Annotated[list[str], operator.add]


def _work(job):
    return {"done": [_worker.invoke({"messages": [("user", job)]})["messages"][-1].content]}


def _approve(state):
    _model.invoke(state["messages"])
    if interrupt("Go on?") == "no":
        raise ValueError("Refused")


def _hand_out(state):
    return [Send("work", f"job {i}") for i in range(state["workers"])]


team = (
    StateGraph(Team)
    .add_node("work", _work)
    .add_node("approve", _approve)
    .add_node("think", _think)
    .add_conditional_edges(START, _hand_out, ["work"])
    .add_edge("work", "approve")
    .add_edge("work", "think")
    .compile()
)


def record_team(workers):
    """It waits in `approve`, beside a `think` that has finished."""
    return statereel.run(f"{__file__}:team", {"messages": [("user", "Split it up")], "workers": workers})


def _talk(state):
    messages = state["messages"]
    if len(messages) == 60:
        return {"messages": [RemoveMessage(item.id) for item in messages[:-2]] + [("ai", "Trimmed")]}
    return {"messages": [("ai", "More")]}


def _is_over(state):
    messages = state["messages"]
    return len(messages) == 20 and messages[2].content == "Trimmed"


talker = (
    StateGraph(MessagesState)
    .add_node("talk", _talk)
    .add_edge(START, "talk")
    .add_conditional_edges("talk", _is_over, {True: "__end__", False: "talk"})
    .compile()
)


def record_talker():
    """Its history grows to 60 messages, falls to 3 at snapshot 60, and ends with 20."""
    return statereel.run(f"{__file__}:talker", {"messages": [("user", "Talk")]})
