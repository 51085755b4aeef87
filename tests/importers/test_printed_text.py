"""Printed text, made by the real libraries from a real graph."""

import datetime
import io
import json
import pprint
import sys
from contextlib import suppress
from unittest.mock import ANY

import pytest
from IPython.lib.pretty import pretty
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import statereel
from statereel.importers.reprs import parse_repr
from statereel.model.messages import reply_text
from tests.importers.test_message_files import essence, opened
from tests.support.graphs import last, said
from tests.support.paths import SAMPLES

QUESTION, ANSWER = 'When\'s "high" tide? (潮)', "At 06:40.\n\n```py\nprint({'a': 1})\n```"
ARGS = {"port": "Low\nmoor", "days": 2, "only": ["high"], "zip": "007"}
EXCHANGE = [
    ("human", QUESTION, [], None),
    ("ai", "", [("c1", ARGS)], None),
    ("tool", "06:40", [], "c1"),
    ("ai", ANSWER, [], None),
]
CONFIG = {"configurable": {"thread_id": "7"}}
INPUT = {"messages": [("user", QUESTION)]}


class State(MessagesState):
    turns: int


def tides(tools=lambda state: {"messages": [ToolMessage("06:40", name="tides", tool_call_id="c1")]}):
    def agent(state):
        call = AIMessage("", tool_calls=[{"name": "tides", "args": ARGS, "id": "c1"}])
        return {"messages": [AIMessage(ANSWER) if state.get("turns") else call], "turns": state.get("turns", 0) + 1}

    graph = StateGraph(State).add_node("agent", agent).add_node("tools", tools)
    graph.add_edge(START, "agent").add_edge("tools", "agent")
    graph.add_conditional_edges("agent", lambda state: "tools" if state["turns"] == 1 else "__end__")
    return graph.compile(InMemorySaver())


def stream(mode, **options):
    return list(tides().stream(INPUT, CONFIG, stream_mode=mode, **options))


def finished():
    (graph := tides()).invoke(INPUT, CONFIG)
    return graph


def messages():
    return stream("values")[-1]["messages"]


def each(show, items):
    return "\n".join(map(show, items))


def titled(message):
    return message.pretty_repr()


def read(text):
    return opened(text.encode(), "out.txt")


PRINTOUTS = {
    "pretty_print": lambda: each(titled, messages()),
    "colour": lambda: each(lambda message: message.pretty_repr(html=True), messages()),
    "last of each step": lambda: each(titled, [state["messages"][-1] for state in stream("values")]),
    "all of each step": lambda: each(titled, [m for state in stream("values") for m in state["messages"]]),
    "pretty_print, then the state": lambda: each(titled, messages()) + f"\n{stream('values')[-1]}",
    "repr of each": lambda: each(repr, messages()),
    "print of each": lambda: each(str, messages()),
    "list": lambda: str(messages()),
    "growing lists": lambda: each(str, [state["messages"] for state in stream("values")]),
    "state": lambda: str(stream("values")[-1]),
    "pprint": lambda: pprint.pformat(stream("values")[-1]),
    "pprint of dicts": lambda: pprint.pformat([message.model_dump() for message in messages()], width=30),
    "IPython": lambda: pretty(stream("values")[-1]),
    "values": lambda: each(str, stream("values")),
    "list of values": lambda: str(stream("values")),
    "values of subgraphs": lambda: each(str, stream("values", subgraphs=True)),
    "two modes": lambda: each(str, stream(["values", "updates"])),
    "snapshot": lambda: str(finished().get_state(CONFIG)),
    "history": lambda: pretty(list(finished().get_state_history(CONFIG))),
    "history, one by one": lambda: each(str, finished().get_state_history(CONFIG)),
    "history, oldest first": lambda: each(str, list(finished().get_state_history(CONFIG))[::-1]),
    "values of a history": lambda: each(lambda state: str(state.values), finished().get_state_history(CONFIG)),
}
SETTINGS = {
    "alone": lambda text: text,
    "fence": lambda text: f"```text\n{text}\n```\n",
    "Windows": lambda text: text.replace("\n", "\r\n"),
    "log": lambda text: f"[INFO] it's on (pid 3) {{\n{text}\n2026-01-05 10:00:05,120 INFO done\n",
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("printout", PRINTOUTS)
def test_one_exchange_however_it_was_printed(printout, setting):
    result = read(SETTINGS[setting](PRINTOUTS[printout]()))
    [run] = result.runs
    assert essence(run) == EXCHANGE and run.tally == {}
    assert len(run.snapshots) == (5 if printout == "values of a history" else 4)  # with the state before the input
    assert result.skipped.total() == (2 if setting == "log" else 0)


@pytest.mark.parametrize("options", [{}, {"subgraphs": True}, {"version": "v2"}])
@pytest.mark.parametrize("show", [lambda items: each(lambda item: f"{item}\n----", items), pretty])
def test_updates_keep_their_nodes_and_other_fields(show, options):
    [run] = read(show(stream("updates", **options))).runs
    assert essence(run) == EXCHANGE[1:]
    assert [(s.nodes, s.values["turns"]) for s in run.snapshots] == [(["agent"], 1), (["tools"], 1), (["agent"], 2)]


def test_a_history_keeps_its_thread_nodes_and_interrupt():
    [run] = read(PRINTOUTS["history"]()).runs
    assert (run.thread, [s.nodes for s in run.snapshots]) == ("7", [[], ["agent"], ["tools"], ["agent"]])
    (graph := tides(lambda state: interrupt("Sure?"))).invoke(INPUT, CONFIG)
    [run] = read(str(list(graph.get_state_history(CONFIG)))).runs
    assert run.outcome.status == "paused" and run.tally == {}


def test_two_snapshots_with_steps_between_them_are_one_run():
    history = list(finished().get_state_history(CONFIG))
    [run] = read(f"{history[-2]}\n{history[0]}").runs
    assert essence(run) == EXCHANGE and ["agent"] not in [s.nodes for s in run.snapshots]


def test_states_and_updates_without_messages():
    [run] = read("{'topic': 'tides'}\nthinking\n{'topic': 'tides', 'draft': 'x'}").runs
    assert [len(s.values) for s in run.snapshots] == [1, 2]
    [run] = read("{'write': {'draft': 'x'}}\n{'wait': None}\n{'review': {'ok': True}}").runs
    assert [s.nodes for s in run.snapshots] == [["write"], ["wait"], ["review"]]
    assert last(run) == {"draft": "x", "ok": True}


def test_printed_chunks_are_joined():
    chunks = [AIMessageChunk(text, id="a") for text in ("ha", "ha", "!")]
    for items in (chunks, [(chunk, {"langgraph_node": "agent"}) for chunk in chunks], [{"chunk": c} for c in chunks]):
        assert said(last(read(each(str, items)).runs[0])) == ["haha!"]


def test_what_was_really_said_twice_is_kept():
    calls = [{"name": "f", "args": {}, "id": id} for id in "ab"]
    results = [ToolMessage("ok", name="f", tool_call_id=id) for id in "ab"]
    chat = [HumanMessage("yes"), AIMessage("", tool_calls=calls), *results, AIMessage("Again?"), HumanMessage("yes")]
    [run] = read(each(titled, chat)).runs
    assert len(run.snapshots) == 6 and run.tally == {}


def test_a_prompt_between_two_prints_of_a_call():
    call = AIMessage("", tool_calls=[{"name": "f", "args": {"n": 3}, "id": "c"}])
    result = read(f'{{"level": "info"}}\n{titled(HumanMessage("go"))}\n{titled(call)}\nRun it? yes\n{titled(call)}')
    assert essence(result.runs[0])[1:] == [("ai", "", [("c", {"n": 3})], None)] and "line 11" in result.report[0]


def notebook(*texts):
    outputs = [{"output_type": "stream", "name": "stdout", "text": text.splitlines(True)} for text in texts[:-1]]
    outputs.append({"output_type": "execute_result", "data": {"text/plain": texts[-1]}})
    return {"cells": [{"cell_type": "code", "source": "", "outputs": [output]} for output in outputs]}


def test_the_cells_of_a_notebook():
    chat, other = messages(), [HumanMessage("Hello"), AIMessage("Hi.")]
    cells = ["Installed", each(titled, chat[:2]), each(titled, chat[1:]), each(titled, other), pretty(chat)]
    result = opened(notebook(*cells))
    assert [essence(run)[-1][1] for run in result.runs] == [ANSWER, "Hi."] and "cell 1 line 1" in result.report[0]
    with pytest.raises(statereel.Refused, match="It is a notebook"):
        opened(notebook("42"))


@pytest.mark.parametrize("name", ["pretty_print.ipynb", "snapshot_repr.txt"])
def test_the_samples(name):
    [run] = opened((SAMPLES / name).read_bytes(), name).runs
    assert [kind for kind, *_ in essence(run)] == ["human", "ai", "tool", "ai"] and run.tally == {}


def test_standard_input(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(PRINTOUTS["list"]().encode())))
    [run] = cli("open", "-")
    assert len(cli.values(run)["messages"]) == 4


def test_other_objects_are_inert(tmp_path):
    assert parse_repr(repr(Command(update={"n": (1,)}))) == {"$class": "Command", "update": {"n": [1]}}
    for value in (object(), datetime.date(2026, 1, 5), b"\x00", float("nan"), ValueError("no"), len):
        assert parse_repr(repr({"x": value, 2: {3}})) == {"x": {"$type": ANY, "repr": repr(value)}, "2": [3]}
    code = f"open({str(tmp_path / 'made')!r}, 'w').close()"
    [run] = read(f"{{'x': {code}, 'table':   a  b\n0  1  2, 'messages': {messages()}}}").runs
    assert essence(run) == EXCHANGE and last(run)["x"]["repr"] == code and not (tmp_path / "made").exists()


@pytest.mark.parametrize("text", ["", "hello", "[1, 2", "[a b]", "1 + 1", "{'a': 1} more", "[" * 10_000])
def test_what_is_no_repr(text):
    with pytest.raises(ValueError, match=r"not a repr|nested"):
        parse_repr(text)


def test_a_cut_off_printout_opens_as_far_as_it_goes():
    text = PRINTOUTS["state"]()
    result = read(text := text[: text.index("At 06:40") + 4])
    assert essence(result.runs[0]) == EXCHANGE[:3] and f"cut off at line 1, column {len(text)}" in result.report[0]


@pytest.mark.parametrize("printout", ["pretty_print", "print of each", "two modes", "history"])
def test_a_cut_anywhere_opens_or_is_refused(printout):
    text = PRINTOUTS[printout]()
    for at in range(0, len(text), len(text) // 25):
        for part in (text[:at], text[at:]):
            with suppress(statereel.Refused):
                assert all(run.snapshots for run in read(part).runs)


def test_text_past_a_limit_is_refused():
    with pytest.raises(statereel.Refused, match="more than 5,000,000 values"):
        read("{'a': [" + "1," * 6_000_000)
    with pytest.raises(statereel.Refused, match="nested more than 200"):
        read("{'a': " * 100_000)


def test_a_repr_inside_json():
    assert essence(read(json.dumps({"log": {"output": str(stream("values")[-1])}})).runs[0]) == EXCHANGE


def test_messages_that_were_printed_after_their_roles(cli, write):
    use = {"type": "tool_use", "id": "c", "name": "tides", "input": {"port": "Lowmoor"}}
    text = f"Human: When?\n\nai: {[use]}\n\ntool: 06:40\nAI: At 06:40.\n\nTake boots.\n"
    [summary] = cli("open", write("out.txt", text))
    run = statereel.load(summary["id"])
    said = [reply_text(message) for message in run.at().values["messages"]]
    assert (said, run.findings) == (["When?", 'tides(port="Lowmoor")', "06:40", "At 06:40.\n\nTake boots."], [])
