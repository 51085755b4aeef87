"""Small real graphs, and ways of reading what they did."""

import operator
from itertools import pairwise
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import START, StateGraph, add_messages

from statereel.demos import DEMO_GROUPS, DEMO_NAMES

SAME_EACH_TIME = [name for name in DEMO_NAMES if name not in DEMO_GROUPS["Chance"]]


class State(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    log: Annotated[list, operator.add]
    value: Any
    other: Any


def _built(schema, nodes, **schemas):
    builder = StateGraph(schema, **schemas)
    for name, node in nodes.items():
        builder.add_node(name, node)
    return builder


def chain(schema=State, /, **nodes):
    builder = _built(schema, nodes)
    for edge in pairwise([START, *nodes]):
        builder.add_edge(*edge)
    return builder


def side_by_side(schema=State, /, **nodes):
    builder = _built(schema, nodes)
    for name in nodes:
        builder.add_edge(START, name)
    return builder


def asks(*ids, name="look", id=None, **args):
    return AIMessage("", id=id, tool_calls=[{"name": name, "args": args, "id": call} for call in ids])


def answers(call, text="found", id=None):
    return ToolMessage(text, tool_call_id=call, id=id)


def said(values):
    return [message["content"] for message in values["messages"]]


def last(run):
    return run.snapshots[-1].values


def codes(run, *severities):
    return [finding.code for finding in run.findings if not severities or finding.severity in severities]


ONE_NODE = """
import os, time
from typing import TypedDict
from langgraph.graph import START, StateGraph

class State(TypedDict, total=False):
    n: int
    text: str

def first(state):
    return {{"n": 1}}

def second(state):
    {body}

graph = StateGraph(State).add_sequence([first, second]).add_edge(START, "first").compile()
"""
