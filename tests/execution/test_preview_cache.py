"""A worker keeps the live values of one preview for the next, and each preview is still that of a first one."""

from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage

import statereel
from statereel.execution import edit
from statereel.execution.actions import perform
from statereel.execution.session import PreviewCache, Session
from statereel.model.records import from_data, to_data
from statereel.model.requests import Cursor, Edit, PreviewEdit, PreviewResult
from statereel.storage import Store
from tests.support.graphs import chain, said

HISTORY = [AIMessage(f"said {i}", id=f"m{i}") for i in range(50)]


@dataclass
class Note:
    text: str


@pytest.fixture
def revivals(monkeypatch):
    indexes, revive = [], edit.restore_state
    monkeypatch.setattr(edit, "restore_state", lambda at, without=(): indexes.append(at.index) or revive(at, without))
    return indexes


def previewer(graph, prepared_for=None):
    previewed = PreviewCache()
    if prepared_for:
        with Store() as store:
            edit.prepare_preview(previewed, previewed.load(store, prepared_for.id))

    def preview(run, change, at=None):
        """As it reaches the app."""
        with Store() as store:
            made = perform(
                Session(store, graph=graph, preview_cache=previewed), PreviewEdit(Cursor(run.id, at), change)
            )
            sent = from_data(PreviewResult, to_data(PreviewResult.of(made)))
            return sent.on(store.load(run.id)).values, len(sent.nodes)

    return preview


def test_the_state_is_revived_once_and_only_new_values_are_sent(revivals):
    graph = chain(a=lambda state: {"messages": HISTORY}, b=lambda state: {"value": 1})
    run, preview = statereel.run(graph, {}), previewer(graph)
    whole = said(run.at().values)
    for change, expected in [
        (Edit("append", "messages", value="one"), [*whole, "one"]),
        (Edit("replace", "messages", "m0", value={"content": "two"}), ["two", *whole[1:]]),
        (Edit("remove", "messages", "m49"), whole[:-1]),
        (Edit("append", "messages", value="three"), [*whole, "three"]),
    ]:
        values, sent = preview(run, change)
        assert said(values) == expected and sent <= 3
    assert revivals == [2]


def test_a_prepared_state_is_not_revived_again(revivals):
    graph = chain(a=lambda state: {"messages": HISTORY}, b=lambda state: {"value": 1})
    run, change = statereel.run(graph, {}), Edit("replace", "messages", "m0", value={"content": "two"})
    preview = previewer(graph, prepared_for=run)
    assert revivals == [2]
    prepared = preview(run, change)
    assert revivals == [2]
    assert prepared == previewer(graph)(run, change)


@pytest.mark.parametrize("text", ["short", "long enough to be stored in parts " * 200])
def test_a_state_with_a_class_of_the_users_is_not_prepared_since_that_would_import_it(revivals, text):
    graph = chain(a=lambda state: {"messages": HISTORY, "value": [Note(text)]})
    previewer(graph, prepared_for=statereel.run(graph, {}))
    assert revivals == []


def test_another_snapshot_or_run_is_revived_anew(revivals):
    graph = chain(a=lambda state: {"log": ["a"]}, b=lambda state: {"log": ["b"]})
    run, other = statereel.run(graph, {}), statereel.run(graph, {"log": ["other"]})
    preview, change = previewer(graph), Edit("update", value={"log": ["x"]})
    assert preview(run, change)[0]["log"] == ["a", "b", "x"]
    assert preview(run, change, at=1)[0]["log"] == ["a", "x"]
    run.edit({"log": ["c"]})
    assert preview(run, change)[0]["log"] == ["a", "b", "c", "x"]
    assert preview(other, change)[0]["log"] == ["other", "a", "b", "x"]


def test_what_a_reducer_changed_in_place_does_not_reach_the_next_preview():
    def count_in_place(old, new):
        for name in new:
            old.setdefault("seen", []).append(name)
        return old

    class Counting(TypedDict):
        counts: Annotated[dict, count_in_place]

    graph = chain(Counting, a=lambda state: {"counts": {"a": 1}})
    run, preview = statereel.run(graph, {"counts": {}}), previewer(graph)
    for name in "xyz":
        assert preview(run, Edit("update", value={"counts": {name: 1}}))[0] == {"counts": {"seen": ["a", name]}}


def test_the_edit_of_a_deleted_branch_can_be_previewed_again():
    graph, text = chain(a=lambda state: {"messages": HISTORY}, b=lambda state: {"value": 1}), "long enough " * 9
    run, preview, change = statereel.run(graph, {}), previewer(graph), Edit("update", value={"value": text})
    branch = run.edit({"value": text}, at=1)
    assert preview(run, change, at=1)[0]["value"] == text
    with Store() as store:
        store.delete(branch.id)
    assert preview(run, change, at=1)[0]["value"] == text
