"""Sending several items to a subgraph raises InvalidUpdateError on a field that no node
changes. Every copy of the subgraph hands the shared id back to the parent in the same step,
and that field has no reducer.
"""

import operator
from typing import Annotated, TypedDict

from langgraph.errors import InvalidUpdateError
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

SOURCE = (
    "https://forum.langchain.com/t/how-to-propagate-parent-state-to-a-compiled-subgraph-triggered-via-send-api/2328"
)
NODES = {"photo"}
FIELDS = {"album_id"}


class AlbumState(TypedDict):
    album_id: str
    photo_ids: list[str]
    captions: Annotated[list[str], operator.add]


class PhotoState(TypedDict):
    album_id: str
    photo_id: str
    captions: list[str]


def caption(state: PhotoState):
    return {"captions": [f"{state['photo_id']} from {state['album_id']}"]}


def list_photos(state: AlbumState):
    return {"photo_ids": ["beach", "harbour"]}


def dispatch(state: AlbumState):
    return [Send("photo", {"album_id": state["album_id"], "photo_id": photo_id}) for photo_id in state["photo_ids"]]


photo = StateGraph(PhotoState)
photo.add_node("caption", caption)
photo.add_edge(START, "caption")

builder = StateGraph(AlbumState)
builder.add_node("list_photos", list_photos)
builder.add_node("photo", photo.compile())
builder.add_edge(START, "list_photos")
builder.add_conditional_edges("list_photos", dispatch, ["photo"])
builder.add_edge("photo", END)
graph = builder.compile()


def main():
    try:
        graph.invoke({"album_id": "summer"})
    except InvalidUpdateError as error:
        assert "album_id" in str(error)
    else:
        raise AssertionError("the run finished")


if __name__ == "__main__":
    main()
