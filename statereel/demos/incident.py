"""Send starts a worker for each subject, with a state of its own. A custom reducer merges their outputs in
Send order, whichever ends first.
"""

from typing import Annotated, Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Send

Analysis = dict[str, str]


def merge_analyses(old: list[Analysis], new: list[Analysis]) -> list[Analysis]:
    """One analysis a subject; a later one takes the earlier one's place."""
    return list({analysis["subject"]: analysis for analysis in [*old, *new]}.values())


class Input(TypedDict):
    alert: str


class State(Input):
    subjects: list[str]
    rca_analyses_list: Annotated[list[Analysis], merge_analyses]
    final_report: str


class WorkerOutput(TypedDict):
    rca_analyses_list: list[Analysis]


class WorkerState(WorkerOutput):
    subject: str
    evidence: str


def gather(state: WorkerState) -> dict[str, Any]:
    return {"evidence": f"errors rose in the {state['subject']} logs"}


def conclude(state: WorkerState) -> dict[str, Any]:
    return {"rca_analyses_list": [{"subject": state["subject"], "cause": state["evidence"]}]}


def supervisor(state: State) -> dict[str, Any]:
    return {"subjects": [subject.strip() for subject in state["alert"].split(",")]}


def fan_out(state: State) -> list[Send]:
    return [Send("analyse", {"subject": subject}) for subject in state["subjects"]]


def report(state: State) -> dict[str, Any]:
    return {"final_report": "; ".join(analysis["cause"] for analysis in state["rca_analyses_list"])}


worker = StateGraph(WorkerState, output_schema=WorkerOutput)
worker.add_sequence([gather, conclude])
worker.add_edge(START, "gather")

builder = StateGraph(State, input_schema=Input)
builder.add_node(supervisor)
builder.add_node("analyse", worker.compile())
builder.add_node(report)
builder.add_edge(START, "supervisor")
builder.add_conditional_edges("supervisor", fan_out, ["analyse"])
builder.add_edge("analyse", "report")
graph = builder.compile()


GUIDE = {
    "prompt": "database, cache, network",
    "pair": "incident-no-reducer",
    "try": [
        {
            "label": "Change the subjects",
            "expect": "The router is asked again, so the Sends follow the edit.",
            "before": "analyse",
            "update": {"subjects": ["dns", "disk"]},
            "continue": True,
        }
    ],
}
