"""A node returns only the fields it changes, and the rest is carried along. With no edge to END the run
does not hang: it ends.
"""

from typing import Any, TypedDict

from langgraph.graph import START, StateGraph

LIBRARY = [
    "A reducer merges a node's write into the old value.",
    "A checkpoint is the state after one step.",
    "Context is fixed for one call of the graph.",
]


class Input(TypedDict):
    question: str


class State(Input):
    docs: list[str]
    answer: str


def retrieve(state: State) -> dict[str, Any]:
    words = [word for word in state["question"].lower().strip("?").split() if len(word) > 4]
    return {"docs": [doc for doc in LIBRARY if any(word in doc.lower() for word in words)]}


def generate(state: State) -> dict[str, Any]:
    return {"answer": f"From the docs: {state['docs'][0]}" if state["docs"] else "Nothing was found."}


builder = StateGraph(State, input_schema=Input)
builder.add_sequence([retrieve, generate])
builder.add_edge(START, "retrieve")
graph = builder.compile()


GUIDE = {
    "prompt": "What is a reducer?",
    "try": [
        {
            "label": "Swap the retrieved docs",
            "expect": "generate reads the edited field.",
            "before": "generate",
            "update": {"docs": ["A reducer is a kind of pipe fitting."]},
            "continue": True,
        }
    ],
}
