"""What Compare and Design are sent for each position."""

import random

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import END, START, MessagesState, StateGraph

import statereel
from statereel.errors import Refused
from statereel.model.compare import Side, differences
from statereel.model.json_text import dumps
from statereel.server import run_cache
from statereel.view import comparison
from statereel.view.frames import AlignedFrames, ClientFrames, SnapshotPairFrames
from tests.support.graphs import answers, asks, chain


def chat(length, differs):
    """Rounds of a call, its result and an answer, which is another where `differs` says."""

    def say(state):
        n = len(state["messages"])
        answer = AIMessage(f"Answer {n} {'no' if differs(n) else 'yes'} " + "word " * 200)
        return {"messages": [[answer, asks(f"c{n}", n=n), answers(f"c{n - 1}")][n % 3]]}

    builder = StateGraph(MessagesState).add_node(say).add_edge(START, "say")
    builder.add_conditional_edges("say", lambda state: END if len(state["messages"]) >= length else "say")
    return run_cache.load(statereel.run(builder, {"messages": [HumanMessage("Go")]}).id)


@pytest.fixture
def pair():
    return chat(150, lambda n: False), chat(150, lambda n: n % 6 == 0)


def kinds_by_message(table, frame):
    [section] = [section for section in frame["sections"] if "chats" in section]
    stretches = table.view(section["chats"]["stretches"])
    sizes = [max(end - start for start, end in (item["left"], item["right"])) for item in stretches]
    return [item["kind"] for item, size in zip(stretches, sizes, strict=True) for _ in range(size)]


def test_the_cost_of_all_positions_follows_what_changed(pair, monkeypatch):
    matched, match = [], comparison.match_messages
    monkeypatch.setattr(comparison, "match_messages", lambda old, *rest: matched.append(len(old)) or match(old, *rest))
    for frames in (AlignedFrames(*pair), ClientFrames(pair[0], [])):
        had = set()
        batches = [frames.batch([[position]], had) for position in range(150)]
        sent = [ref for batch in batches for ref in batch["nodes"]]
        assert len(sent) == len(set(sent))
        sizes = [len(dumps(batch)) for batch in batches]
        assert sum(sizes[120:150]) < 1.05 * sum(sizes[30:60])
    assert len(matched) > 100 and max(matched) < 32


def test_in_any_order_histories_are_matched_as_diff_matches_them(pair):
    frames, chance = SnapshotPairFrames(*pair), random.Random(0)
    for at in chance.sample(range(6, 150), 25):
        [difference] = differences(*(Side(run, run.at(at)) for run in pair))
        expected = ["same" if match.same else "replaced" for match in difference.matches]
        assert kinds_by_message(pair[0].table, frames.frame(at, at)) == expected
    assert kinds_by_message(pair[0].table, frames.frame(5, 8)) == ["same"] * 6 + ["unpaired"] * 3
    with pytest.raises(Refused, match="no position"):
        frames.batch([[150, 0]], set())


def test_a_step_that_differs_is_told_from_a_state_that_still_does(pair):
    frames = AlignedFrames(*pair)
    assert [frames.likeness(at) for at in range(14)] == ["same"] * 6 + ["part", *["differ"] * 5, "part", "differ"]

    def writing(*values):
        nodes = {f"n{i}": lambda state, update=update: update for i, update in enumerate(values)}
        return run_cache.load(statereel.run(chain(**nodes), {}).id)

    one, other = ([{"value": 0}, {"value": n}, {}, {"value": 5}, {"value": n}] for n in (1, 2))
    frames = AlignedFrames(writing(*one), writing(*other))
    assert [frames.likeness(at) for at in range(6)] == ["same", "same", "part", "differ", "same", "part"]
