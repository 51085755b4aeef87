"""Separate input, output and private schemas. Working values stay out of the result."""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph

SOURCE = "https://docs.langchain.com/oss/python/langgraph/graph-api"


class Input(TypedDict):
    title: str


class Output(TypedDict):
    slug: str


class Overall(Input, Output):
    cleaned: str


class Private(TypedDict):
    words: list[str]


def clean(state: Input) -> Overall:
    return {"cleaned": "".join(c if c.isalnum() else " " for c in state["title"].lower())}


def pick_words(state: Overall) -> Private:
    return {"words": [w for w in state["cleaned"].split() if w not in {"a", "the", "of"}]}


def join_words(state: Private) -> Output:
    return {"slug": "-".join(state["words"])}


builder = StateGraph(Overall, input_schema=Input, output_schema=Output)
builder.add_sequence([clean, pick_words, join_words])
builder.add_edge(START, "clean")
builder.add_edge("join_words", END)
graph = builder.compile()


def main():
    assert graph.invoke({"title": "The Care of Ferns!"}) == {"slug": "care-ferns"}
    assert graph.invoke({"title": "A Winter Garden"}) == {"slug": "winter-garden"}


if __name__ == "__main__":
    main()
