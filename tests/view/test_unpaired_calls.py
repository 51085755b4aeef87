"""Which calls and results the player is told are unpaired."""

from langchain_core.messages import HumanMessage, RemoveMessage

import statereel
from statereel.model.messages import Pairing
from statereel.view.snapshot_payload import MOST_SENT, sent_snapshot
from tests.support.graphs import answers, asks, chain


def writing(*updates):
    nodes = {f"n{i}": lambda state, update=update: {"messages": update} for i, update in enumerate(updates)}
    return statereel.run(chain(**nodes), prompt="hi")


def unpaired(run, index):
    found = sent_snapshot(run, run.at(index)).get("unpaired", {}).get("messages", [])
    return {(item["position"], item["call"], item["state"]) for item in found}


def test_calls_wait_or_are_missing_and_results_are_orphans_in_whatever_order_they_are_asked_for():
    run = writing(
        [asks("a", "b", id="ask")],
        [answers("a")],
        [HumanMessage("never mind")],
        [RemoveMessage("ask")],
        [asks("c")],
        [answers("c", id="result")],
        [RemoveMessage("result")],
        [asks("c")],
    )
    orphan = (1, "a", "orphan")
    expected = [
        set(),
        {(1, "a", "waiting"), (1, "b", "waiting")},
        {(1, "b", "waiting")},
        {(1, "b", "missing")},
        {orphan},
        {orphan, (3, "c", "waiting")},
        {orphan},
        {orphan, (3, "c", "missing")},
        {orphan, (3, "c", "missing"), (4, "c", "missing")},
    ]
    for index in (*range(9), *reversed(range(9)), 3, 1, 6, 2, 8, 5):
        assert unpaired(run, index) == expected[index], index


def test_each_message_of_a_growing_history_is_read_once(monkeypatch):
    run = writing(*([asks(f"c{i}"), answers(f"c{i}")] for i in range(20)))
    read, add = [], Pairing.add
    monkeypatch.setattr(Pairing, "add", lambda self, message: (read.append(message), add(self, message)))
    for index in (*range(10), 20, *reversed(range(21))):
        assert unpaired(run, index) == set()
    assert len(read) == 41


def test_of_a_history_that_is_broken_throughout_the_newest_faults_are_sent():
    run = writing([answers(f"c{i}") for i in range(MOST_SENT + 5)])
    assert {position for position, _, _ in unpaired(run, 1)} == set(range(6, MOST_SENT + 6))
