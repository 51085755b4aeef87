"""Retrying one of two parallel branches raises InvalidUpdateError. A pass-through node returns
the whole state in the same step in which the retried branch writes its own counter.
"""

from typing import TypedDict

from langgraph.errors import InvalidUpdateError
from langgraph.graph import END, START, StateGraph

SOURCE = "https://github.com/langchain-ai/langgraph/issues/2336"
NODES = {"collect"}
FIELDS = {"photo_tries"}


class State(TypedDict):
    text_tries: int
    photo_tries: int


def fetch_text(state: State):
    return {"text_tries": state["text_tries"] + 1}


def fetch_photo(state: State):
    return {"photo_tries": state["photo_tries"] + 1}


def collect(state: State):
    return state


def after_photo(state: State):
    return "collect" if state["photo_tries"] >= 2 else "fetch_photo"


builder = StateGraph(State)
builder.add_node("fetch_text", fetch_text)
builder.add_node("fetch_photo", fetch_photo)
builder.add_node("collect", collect)
builder.add_edge(START, "fetch_text")
builder.add_edge(START, "fetch_photo")
builder.add_edge("fetch_text", "collect")
builder.add_conditional_edges("fetch_photo", after_photo, ["collect", "fetch_photo"])
builder.add_edge("collect", END)
graph = builder.compile()


def main():
    try:
        graph.invoke({"text_tries": 0, "photo_tries": 0})
    except InvalidUpdateError as error:
        assert "photo_tries" in str(error)
    else:
        raise AssertionError("the run finished")


if __name__ == "__main__":
    main()
