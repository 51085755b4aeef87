"""A request's parts, against the state and against the request before."""

import json
import operator
from dataclasses import replace
from functools import reduce
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Send

import statereel
from statereel.model.json_text import dumps
from statereel.model.request_parts import RequestData, message_text_paths, message_texts
from statereel.model.token_estimates import message_tokens
from statereel.view.outline import overview
from statereel.view.request_payload import all_requests
from tests.support import real_agents
from tests.support.request_graphs import PROMPT, Caching, history, last_five, opened, record, record_talk

MODEL = Caching(script=lambda messages: "Fine.")


def marks(request):
    return [part["mark"] for part in request["parts"] if part["kind"] == "message"]


def ids(run, at):
    return [message["id"] for message in run.snapshots[at].values["messages"]]


def one_node(node, given, schema=MessagesState):
    return statereel.run(StateGraph(schema).add_node("ask", node).add_edge(START, "ask").compile(), given)


def test_a_deep_agent_cuts_its_request_and_keeps_its_history():
    run = record("summarizing")
    [cut] = overview(run)["cuts"]
    assert (cut["before"], cut["after"], cut["request"]["dropped"]) == (15, 5, 11)
    request = run.request(at=cut["at"])
    assert request["left_out"][1:] == ids(run, cut["at"])[1:11]
    assert run.request(at=cut["at"], part=request["left_out"][0])["texts"] == ["Look into checkpointers."]  # no id
    assert marks(request) == ["added", None, None, None, None]
    assert request["call"] == 1  # the first call wrote the summary
    assert [request["first_difference"][key] for key in ("at", "how")] == [cut["at"] - 2, "changed"]
    usage = request["reply"]["usage_metadata"]
    assert sum(part["tokens"] for part in request["parts"]) == request["tokens"] == usage["input_tokens"]
    assert request["cached"] == usage["input_token_details"]["cache_read"]
    last = request["parts"][-1]
    assert last["node"] == "tools" and last["message_id"] in run.snapshots[last["at"]].changes[0].added
    assert run.request()["first_difference"]["how"] == "extended"
    for size in run.request_sizes():
        parts = run.request(at=size["at"], call=size["call"])["parts"]
        assert size["tools"] == sum(part["tokens"] for part in parts if part["kind"] == "tool")


def test_cleared_tool_results_are_shortened():
    run = record("clearing")
    request = run.request()
    shortened = [part for part in request["parts"] if part["mark"] == "shortened"]
    assert len(shortened) == 3 and request["left_out"] == []
    whole = run.request(part=shortened[0]["part"])
    assert whole["texts"] == ["[cleared]"] and "topic 0" in whole["in_state"]["content"]
    assert request["first_difference"]["part"] == shortened[-1]["part"]
    assert [cut["request"] for cut in overview(run)["cuts"]] == [{"dropped": 0, "shortened": 2, "repeats": 1}]


def without_ids(messages):
    return [type(message)(message.content) for message in messages]


@pytest.mark.parametrize("prepare", [last_five, lambda messages: without_ids(last_five(messages))])
def test_a_sliding_window_is_marked_once(prepare):
    run = record_talk(prepare)
    request = run.request()
    assert request["left_out"] == ids(run, 5)[:6] and marks(request) == [None] * 5
    assert [(cut["at"], cut["request"]["repeats"]) for cut in overview(run)["cuts"]] == [(4, 2)]


@pytest.mark.parametrize(
    ("prepare", "how", "expected"),
    [
        (without_ids, "extended", [None] * 5),
        (lambda messages: [*messages, HumanMessage(f"Reminder {len(messages)}")], "changed", [*[None] * 5, "added"]),
        (lambda messages: [SystemMessage(f"It is {len(messages)} o'clock."), *messages], "changed", [None] * 5),
    ],
)
def test_what_is_no_cut(prepare, how, expected):
    run = record_talk(prepare, turns=3)
    request = run.request()
    assert (request["left_out"], marks(request), request["first_difference"]["how"]) == ([], expected, how)
    assert overview(run)["cuts"] == []


def test_a_message_that_lost_its_id_and_its_end():
    run = record_talk(lambda messages: [HumanMessage(messages[0].content[:30]), *messages[1:]], turns=1)
    request = run.request()
    assert (request["left_out"], marks(request), request["parts"][0]["at"]) == ([], ["shortened"], 0)


def test_a_summary_in_the_state_is_one_cut_and_each_conversation_has_its_own_previous_request():
    assert ["request" in cut for cut in overview(real_agents.record_chat(14))["cuts"]] == [False]

    def with_a_side_call(messages):
        MODEL.invoke(f"Rate {len(messages)} messages.")
        return messages

    run = record_talk(with_a_side_call, turns=3)
    assert [run.request(call=1)["first_difference"][key] for key in ("at", "call", "how")] == [2, 1, "extended"]
    assert overview(run)["cuts"] == []


def test_subagents_are_compared_with_their_own_state():
    run = real_agents.record_deep()
    for size in run.request_sizes():
        request = run.request(at=size["at"], call=size["call"])
        assert request["left_out"] == [] and not any(marks(request))
        if len(marks(request)) > 1:
            assert request["first_difference"]["how"] == "extended"
    assert overview(run)["cuts"] == []


def test_a_send_is_the_state_of_its_node():
    builder = StateGraph(MessagesState).add_node("ask", lambda job: {"messages": [MODEL.invoke(job["messages"][1:])]})
    builder.add_conditional_edges(
        START, lambda state: [Send("ask", {"messages": state["messages"][n : n + 2]}) for n in (0, 2)]
    )
    run = statereel.run(builder.compile(), {"messages": history(4)})
    assert [run.request(call=n)["left_out"] for n in (0, 1)] == [[ids(run, 0)[0]], [ids(run, 0)[2]]]
    assert run.request()["first_difference"] is None


def test_every_message_field_counts():
    class State(MessagesState):
        notes: Annotated[list, add_messages]

    given = {"messages": [HumanMessage("A", id="a")], "notes": [HumanMessage("B", id="b"), HumanMessage("C", id="c")]}
    request = one_node(lambda state: {"messages": [MODEL.invoke(state["notes"][1:])]}, given, State).request()
    assert (request["left_out"], marks(request)) == (["a", "b"], [None])


def test_a_history_of_plain_dicts_with_repeats():
    class State(TypedDict):
        chat: Annotated[list, operator.add]

    given = {"chat": [{"role": "user", "content": "Again"}] * 3}
    run = one_node(lambda state: {"chat": [("ai", MODEL.invoke(state["chat"][1:]).content)]}, given, State)
    request = run.request()
    assert (len(request["left_out"]), marks(request)) == (1, [None, None])
    names = list(RequestData.of(run.table, run.snapshots[1].tasks[0].calls[0]).texts())
    assert [part["part"] for part in request["parts"]] == names


def test_an_edited_message_links_to_the_edit():
    run = statereel.run("calculator")
    branch = run.edit(replace=(ids(run, 2)[-1], "21"), at=2).invoke()
    written = [(part["at"], part["node"]) for part in branch.request()["parts"] if part["kind"] == "message"]
    assert written == [(0, None), (1, "model"), (3, None)]


def test_a_change_by_statereel_is_not_blamed_on_the_graph():
    run = record_talk(lambda messages: [SystemMessage(PROMPT), *messages], turns=3)
    task, table = run.snapshots[-1].tasks[0], run.table
    prompt, _, *rest = table.items(task.calls[0].messages)
    other = table.add_leaf(table.nodes[prompt]._replace(text=dumps(table.view(prompt) | {"content": "Be brief."})))
    task.calls[0] = replace(task.calls[0], messages=table.add_list([other, *rest]), original=task.calls[0])
    request = run.request()
    assert request["left_out"] == [] and not any(marks(request)) and overview(run)["cuts"] == []
    assert [part["edited"] for part in request["parts"]] == [True, *[False] * 4]
    assert "+Be brief." in request["changes"][0]["lines"]


def test_a_failed_call_opens():
    run = one_node(lambda state: Caching(script=lambda messages: 1 / 0).invoke(state["messages"]), {"messages": ["Hi"]})
    request = run.request()
    assert (request["at"], request["error"]["type"], request["counted"]) == (0, "ZeroDivisionError", False)
    assert request["parts"][0]["at"] == 0


def test_saved_messages_imply_a_request(tmp_path):
    reply = AIMessage("Hello", usage_metadata={"input_tokens": 900, "output_tokens": 1, "total_tokens": 901})
    (file := tmp_path / "chat.json").write_text(json.dumps([HumanMessage("Hi").model_dump(), reply.model_dump()]))
    request = opened(file).request()
    assert request["implied"] and request["reply"]["content"] == "Hello"
    assert [(part["part"] == "unknown", part["tokens"]) for part in request["parts"]] == [(True, 895), (False, 5)]


def test_estimates_of_images_and_chinese():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 1_000_000}}
    assert 500 < message_tokens({"content": [image]}) < 2_000
    assert 80 < message_tokens({"content": "检查点很重要" * 20}) < 160


def test_text_paths_lead_to_the_texts():
    args = {"b": "x", "1": ["y", 2]}
    blocks = [{"type": "text", "text": ""}, "plain", {"type": "tool_use", "id": "c", "name": "f", "input": args}]
    message = {"type": "ai", "content": blocks, "tool_calls": [{"id": "c", "name": "f", "args": args}]}
    paths = message_text_paths(message)
    assert (
        [reduce(operator.getitem, path, message) for path in paths] == message_texts(message) == ["", "plain", "x", "y"]
    )
    assert paths[-1] == ["tool_calls", 0, "args", "1", 0]


@pytest.mark.parametrize("prepare", [list, last_five, lambda messages: [SystemMessage(f"{len(messages)}"), *messages]])
def test_all_requests_grow_with_the_run(prepare):
    short, long = (len(dumps(all_requests(record_talk(prepare, turns), None))) for turns in (30, 90))
    assert long < 3.3 * short
