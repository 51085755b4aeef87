"""Choose a reducer for each field: todos is overwritten so that items can leave, and done_count is added
up.
"""

import operator
from typing import Annotated, Any

from langchain_core.messages import AIMessage, AnyMessage
from langgraph.graph import END, START, StateGraph, add_messages
from pydantic import BaseModel

from statereel.offline import text_of


class Input(BaseModel):
    messages: Annotated[list[AnyMessage], add_messages] = []


class Output(Input):
    done_count: Annotated[int, operator.add] = 0


class State(Output):
    todos: list[str] = []


def plan(state: State) -> dict[str, Any]:
    topic = text_of(state.messages[-1])
    return {"todos": [f"define {topic}", f"find an example of {topic}", f"sum up {topic}"]}


def work(state: State) -> dict[str, Any]:
    done, *rest = state.todos
    return {"todos": rest, "done_count": 1, "messages": [AIMessage(f"Done: {done}.")]}


def more(state: State) -> str:
    return "work" if state.todos else END


builder = StateGraph(State, input_schema=Input, output_schema=Output)
builder.add_node(plan)
builder.add_node(work)
builder.add_edge(START, "plan")
builder.add_conditional_edges("plan", more, ["work", END])
builder.add_conditional_edges("work", more, ["work", END])
graph = builder.compile()


GUIDE = {
    "prompt": "reducers",
    "try": [
        {
            "label": "Leave one todo",
            "expect": "The write replaces the list, so done_count ends at 1.",
            "before": "work",
            "when": lambda state: not state.get("done_count"),
            "update": {"todos": ["take the day off"]},
            "continue": True,
        }
    ],
}
