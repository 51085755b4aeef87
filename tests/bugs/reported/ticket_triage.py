"""An urgent ticket is both escalated and queued. The goto of a Command adds a destination and
does not replace the node's static edge.
"""

import operator
from typing import Annotated, Literal, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import Command

SOURCE = "https://github.com/langchain-ai/langgraph/issues/5829"
NODES = {"triage"}
FIELDS = {"actions"}


class State(TypedDict):
    urgent: bool
    actions: Annotated[list[str], operator.add]


def triage(state: State) -> Command[Literal["escalate"]]:
    if state["urgent"]:
        return Command(goto="escalate", update={"actions": ["triaged"]})
    return Command(update={"actions": ["triaged"]})


def escalate(state: State):
    return {"actions": ["escalated"]}


def enqueue(state: State):
    return {"actions": ["queued"]}


builder = StateGraph(State)
builder.add_node(triage)
builder.add_node(escalate)
builder.add_node(enqueue)
builder.add_edge(START, "triage")
builder.add_edge("triage", "enqueue")
builder.add_edge("escalate", END)
builder.add_edge("enqueue", END)
graph = builder.compile()


def main():
    result = graph.invoke({"urgent": True, "actions": []})
    assert sorted(result["actions"]) == ["escalated", "queued", "triaged"], result


if __name__ == "__main__":
    main()
