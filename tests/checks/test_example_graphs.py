"""Whole graphs with one bug each, found at the step where it began; and sound graphs, which stay quiet."""

import pytest
from langchain_core.messages import HumanMessage

import statereel
from tests.support.graphs import codes
from tests.support.paths import TESTS

HI = {"messages": [("human", "hi")]}
BRIEF = ("system", "Be brief.")
DECISIONS = [
    {"type": "approve"},
    {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 9}}},
    {"type": "reject", "message": "No."},
]

# The inputs of its turns; then the code, the step, and words of the message or the fix.
BUGS = {
    "bad_json_call": ([HI], "unanswered-tool-call", "model", "malformed JSON"),
    "default_ignored": ([{"item": "pen"}], "default-ignored", "input", "default of 50"),
    "early_join": ([{"region": ""}], "join-ran-twice", "bill, get_tax", 'add_edge(["get_price", "get_tax"], "bill")'),
    "empty_does_not_clear": ([{"batch": 1}], "clear-ignored", "flush", "Overwrite([])"),
    "goto_plus_edge": ([HI], "goto-beside-edge", "tools", "also starts desk"),
    "history_wiped": ([{"messages": [HumanMessage("hi")]}], "history-wiped", "review", "all 2 message(s)"),
    "numpy_score": ([{"query": "q"}], "not-serializable", "rank", "float(value)"),
    "parallel_parent_updates": ([HI], "write-lost", "planner › tools", "only that one Command arrives"),
    "router_mutates": ([{"queue": ["a", "b"]}], "mutated-in-place", "intake", "The router after intake"),
    "stale_answer": ([HI, {"messages": [("human", "time?")]}], "left-from-last-turn", "tools", "router after tools"),
    "subgraph_fanout": ([{"cities": ["Oslo", "Rome"]}], "dropped-key", "worker › forecast", "Declare it in Job"),
    "system_each_turn": ([{"messages": [BRIEF, text]} for text in "ab"], "message-repeated", "input", "system message"),
    "tool_plus_handoff": ([HI], "unanswered-tool-call", "front › tools", "front › tools handed off"),
}
SOUND = {
    "handoffs": [HI, HI],
    "hitl": [HI],
    "slow_poll": [HI],
    "subagent_tool": [HI, HI],
    "summarization": [{"messages": [("human", f"read {n}")]} for n in range(4)],
}


def played(target, turns):
    run = statereel.run(f"{TESTS / target}.py:graph", turns[0])
    for given in turns[1:]:
        run = run.invoke(given)
    return run


def test_no_case_is_left_out():
    assert {path.stem for path in TESTS.glob("bugs/examples/*.py")} == BUGS.keys()
    assert {path.stem for path in TESTS.glob("sound_graphs/agents/*.py")} == SOUND.keys()


@pytest.mark.parametrize("name", BUGS)
def test_the_bug_is_found_where_it_began(name):
    turns, code, step, words = BUGS[name]
    run = played(f"bugs/examples/{name}", turns)
    [finding] = [item for item in run.findings if item.code == code]
    assert run.snapshots[finding.at].story == step and words in finding.message + finding.fix
    assert min(item.at for item in run.findings) == finding.at


def test_a_router_is_named_by_its_own_line():
    [finding] = played("bugs/examples/router_mutates", BUGS["router_mutates"][0]).findings
    lines = (TESTS / "bugs" / "examples" / finding.file).read_text(encoding="utf-8").splitlines()
    assert lines[finding.line - 1].startswith("def pick")


def test_messages_without_ids_are_counted(cli):
    run = played("bugs/examples/history_wiped", BUGS["history_wiped"][0])
    assert "messages +1 -2" in cli.text("show", run.id, "--at", 2)


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_graph_gets_nothing_that_its_author_cannot_change(name):
    run = played(f"sound_graphs/agents/{name}", SOUND[name])
    if run.interrupts:
        run = run.invoke(resume={"decisions": DECISIONS})
    assert run.status == "done"
    assert codes(run) == []
