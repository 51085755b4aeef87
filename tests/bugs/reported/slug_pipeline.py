"""The run fails validation before the second node. That node reads the overall model, which
requires a field that only the last node writes.
"""

from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel, ValidationError

SOURCE = "https://github.com/langchain-ai/langgraph/issues/5659"
NODES = {"split_words"}
FIELDS = {"slug"}


class Request(BaseModel):
    title: str


class Response(BaseModel):
    slug: str


class State(BaseModel):
    title: str
    cleaned: str
    slug: str


class Words(BaseModel):
    words: list[str]


def clean(state: Request):
    return {"cleaned": state.title.strip().lower()}


def split_words(state: State):
    return {"words": state.cleaned.split()}


def join_words(state: Words):
    return {"slug": "-".join(state.words)}


builder = StateGraph(State, input_schema=Request, output_schema=Response)
builder.add_sequence([clean, split_words, join_words])
builder.add_edge(START, "clean")
builder.add_edge("join_words", END)
graph = builder.compile()


def main():
    try:
        graph.invoke({"title": " Autumn Recipes "})
    except ValidationError as error:
        assert [(e["type"], e["loc"]) for e in error.errors()] == [("missing", ("slug",))]
    else:
        raise AssertionError("the run finished")


if __name__ == "__main__":
    main()
