"""A subgraph's own field starts empty at each call, so its count never passes one.

Source: langchain-ai/langgraph 3020. Input: {"guess": "a"}, then {"guess": "b"}, on one thread.
Right finding: `judge` in subgraph `quiz` read `attempts`, which it wrote in the last call and which was not kept.
Cure: compile(checkpointer=True), or declare the field in the parent.
"""

from typing import TypedDict

from langgraph.graph import START, StateGraph


class State(TypedDict):
    guess: str
    reply: str


class Quiz(State):
    attempts: int


def judge(state: Quiz):
    attempts = state.get("attempts", 0) + 1
    return {"attempts": attempts, "reply": f"Attempt {attempts}: not {state['guess']}"}


def build(checkpointer):
    quiz = StateGraph(Quiz).add_node(judge).add_edge(START, "judge").compile(checkpointer=checkpointer)
    return StateGraph(State).add_node("quiz", quiz).add_edge(START, "quiz").compile()


graph = build(None)
fixed = build(True)


def drive(g, config):
    return [g.invoke({"guess": guess}, config)["reply"] for guess in "ab"]
