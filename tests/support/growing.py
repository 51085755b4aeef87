"""A graph whose values are stored as patches and as models. tests/formats/reel-2-patched.reel is a run of it."""

import operator
from dataclasses import dataclass
from datetime import date
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel


@dataclass
class Source:
    text: str
    day: date


class Report(BaseModel):
    sources: list[Source] = []


class State(TypedDict, total=False):
    turns: int
    doc: Annotated[str, operator.add]
    draft: str
    image: bytes
    report: Report


def page(number, lines=60):
    return "".join(f'Line {line} of "page" {number} é😀\n' for line in range(lines))


def write(state):
    turn, sources = state.get("turns", 0) + 1, state.get("report", Report()).sources
    return {
        "turns": turn,
        "doc": page(turn),
        "draft": page(-1) + f"turn {turn}" + page(-2),
        "image": page(-3).encode() + bytes([turn]),
        "report": Report(sources=[*sources, Source(page(100 + turn), date(2020, 1, turn))]),
    }


builder = StateGraph(State).add_node(write).add_edge(START, "write")
graph = builder.add_conditional_edges("write", lambda state: END if state["turns"] >= 6 else "write").compile()
