"""An output schema hides fields from invoke only: streams still show them (see the Design page). A node
gets just the fields of its input type.
"""

import operator
from typing import Annotated, Any, TypedDict

from langgraph.graph import START, MessagesState, StateGraph

from statereel.offline import text_of


class Output(TypedDict):
    final_answer: str


class State(MessagesState):
    final_answer: str
    scratchpad: str
    llm_calls: Annotated[int, operator.add]
    debug_trace: Annotated[list[str], operator.add]


class Outline(TypedDict):
    outline: list[str]


def think(state: State) -> dict[str, Any]:
    return {"scratchpad": f"Asked: {text_of(state['messages'][-1])}", "llm_calls": 1, "debug_trace": ["think"]}


def plan(state: State) -> dict[str, Any]:
    return {"outline": [state["scratchpad"], "Yes: in streams."], "llm_calls": 1, "debug_trace": ["plan"]}


def answer(state: Outline) -> dict[str, Any]:
    return {"final_answer": state["outline"][-1], "debug_trace": ["answer"]}


builder = StateGraph(State, input_schema=MessagesState, output_schema=Output)
builder.add_node(think)
builder.add_node(plan)
builder.add_node(answer, input_schema=Outline)
builder.add_edge(START, "think")
builder.add_edge("think", "plan")
builder.add_edge("plan", "answer")
graph = builder.compile()


GUIDE = {
    "prompt": "Can a client see private fields?",
    "try": [
        {
            "label": "Edit the private outline",
            "expect": "No input can set it, yet it decides the output.",
            "before": "answer",
            "update": {"outline": ["Only if you stream them."]},
            "continue": True,
        }
    ],
}
