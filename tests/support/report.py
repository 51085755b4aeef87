"""The graph of the run named "report" in formats/store-2.sqlite, which names these classes."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel

STEPS = 6


class Section(BaseModel):
    text: str


class Report(BaseModel):
    sections: list[Section]


class State(TypedDict, total=False):
    text: Annotated[str, operator.add]
    report: Report


def paragraph(number):
    return " ".join(f"wörd{number}.{i}" for i in range(150))


def write(state):
    sections = state["report"].sections if "report" in state else []
    text = paragraph(len(sections))
    return {"text": text, "report": Report(sections=[*sections, Section(text=text)])}


def is_done(state):
    return END if len(state["report"].sections) == STEPS else "write"


graph = StateGraph(State).add_node(write).add_edge(START, "write").add_conditional_edges("write", is_done)
