"""What the player is sent follows what it looks at, and what has changed."""

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import END, START, MessagesState, StateGraph

import statereel
from statereel.model.json_text import dumps
from statereel.model.records import Outcome
from statereel.model.values import Node, Values, refs_in
from statereel.server import run_cache
from statereel.storage import Store, rows
from statereel.view.diagram import diagrams
from statereel.view.held_back import SCREENFUL
from statereel.view.run_payload import FIRST_BATCH, AlreadySent, batch_payload, run_payload
from statereel.view.snapshot_payload import preview_payload, values_in
from tests.support.long_runs import counting_run, grow


@pytest.fixture
def read(monkeypatch):
    """The index of each snapshot that is read from the store."""
    indexes, unpack = [], rows.unpack_snapshot

    def counted(*packed):
        indexes.append((snapshot := unpack(*packed)).index)
        return snapshot

    monkeypatch.setattr(rows, "unpack_snapshot", counted)
    return indexes


def chat(length):
    builder = StateGraph(MessagesState).add_node("say", lambda state: {"messages": [AIMessage("Word " * 20)]})
    builder.add_conditional_edges("say", lambda state: END if len(state["messages"]) >= length else "say")
    return statereel.run(builder.add_edge(START, "say"), {"messages": []})


def indexes_of(payload):
    return [snapshot["index"] for snapshot in payload["snapshots"]]


@pytest.mark.parametrize(("near", "first"), [(-1, 936), (0, 0), (500, 468), (-900, 68), (5000, 936), (-5000, 0)])
def test_opening_reads_the_snapshots_near_the_cursor_and_the_last(read, near, first):
    run = counting_run(1000)
    read.clear()
    payload = run_payload(run, [], near=near)
    assert "step" in dumps(diagrams(run))
    assert indexes_of(payload) == sorted(read) == sorted({*range(first, first + FIRST_BATCH), 999})
    outline = payload["outline"]
    assert [outline["entries"][kind]["source"] for kind in outline["order"]] == ["input"] + ["step"] * 999
    assert len(outline["entries"]) == 2


def test_a_poll_reads_and_sends_only_what_is_new(read):
    writer = counting_run(1000, "running")
    with Store() as store:
        run, held = store.load(writer.id), AlreadySent()
        held.stamp, held.since = run_payload(run, [], held, near=-1)["head"]["stamp"], 1000
        read.clear()
        idle = run_payload(store.refresh(run), [], held, near=-1)
        assert not read and not idle["nodes"] and len(dumps(idle)) < 400
        grow(writer, 3)
        read.clear()
        grown = run_payload(store.refresh(run), [], held, near=-1)
        assert indexes_of(grown) == read == [1000, 1001, 1002]
        assert len(grown["nodes"]) == 1 and len(grown["outline"]["order"]) == 3 and grown["records"] is None
        store.set_outcome(writer, Outcome("paused"))
        assert "invocations" in run_payload(store.refresh(run), [], held, near=-1)["records"]


def test_each_value_is_sent_once_and_before_it_is_needed():
    run, held, sent = chat(40), AlreadySent(), set()
    for indexes in ([20], [3, 4], [40], range(41)):
        batch = batch_payload(run, indexes, held)
        assert not sent & batch["nodes"].keys()
        sent |= batch["nodes"].keys()
        assert run.table.reachable(refs_in(dumps(batch["snapshots"]))) <= sent


def test_a_preview_leaves_out_what_the_cursor_holds():
    run = chat(40)
    nodes = preview_payload(run, run.at(40), cursor=run.at(39))["nodes"]
    assert [node[0] for node in nodes.values()].count("message") <= 2


def test_a_cache_token_is_valid_once():
    token = run_cache.issue_token({"#value"})
    assert (run_cache.redeem_token(token), run_cache.redeem_token(token)) == ({"#value"}, set())


def test_opening_a_long_history_sends_a_screenful_and_names_the_rest():
    run, held = chat(150), AlreadySent()
    messages = run.table.items(run.at(150).state["messages"])
    payload = run_payload(run, [], held, near=-1)
    assert indexes_of(payload) == [150]
    assert [ref for ref in messages if ref in payload["nodes"]] == messages[-SCREENFUL:]
    assert payload["heldBack"] == messages[:-SCREENFUL]
    assert set(messages[100 - SCREENFUL : 100]) <= batch_payload(run, [100], held)["nodes"].keys()
    assert set(messages) <= run_payload(run, [])["nodes"].keys()  # as for an exported page


def test_a_text_at_the_end_of_many_patches_is_sent_whole():
    table, refs = Values(), [None]
    for version in range(200):
        refs.append(table.add_leaf(Node("json", dumps(f"{'Some words. ' * 100}{version}")), like=refs[-1]))
    assert table.nodes[refs[-1]].base == refs[-2]
    assert values_in(table, refs[-1], ())["nodes"] == {refs[-1]: ("json", table.text(refs[-1]), "", None)}
    assert values_in(table, refs[-1], {refs[-3]})["nodes"].keys() == set(refs[-2:])
