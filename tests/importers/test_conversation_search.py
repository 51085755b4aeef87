"""Conversations and states wherever they sit in JSON, and JSON that holds neither."""

import json
from collections import Counter

import pytest

import statereel
from statereel.importers.documents import decoded, json_documents
from tests.importers.test_message_files import essence, lines, opened
from tests.support.graphs import last, said
from tests.support.paths import SAMPLES

ASK, REPLY = {"role": "user", "content": "hi"}, {"role": "assistant", "content": "Hello."}
CHAT = [ASK, REPLY]


def sample(name):
    return json.loads((SAMPLES / name).read_bytes())


@pytest.mark.parametrize("name", ["sharegpt.json", "episodes_traj.json"])
@pytest.mark.parametrize(
    "save",
    [
        list,
        lambda rows: lines(*rows),
        lambda rows: "".join(json.dumps(row, indent=2) for row in rows).encode(),
        lambda rows: f"```json\n{json.dumps(rows)}\n```".encode(),
        lambda rows: {"results": {"by id": dict(enumerate(rows))}},
        lambda rows: json.dumps(json.dumps(rows)),
    ],
)
def test_many_conversations_to_a_file(name, save):
    result = opened(save(sample(name)))
    first, second = result.runs
    assert [kind for kind, *_ in essence(first)] == ["human", "ai", "tool", "ai"] and first.tally == {}
    assert essence(first)[1][2][0][1] == {"port": "Lowmoor"}
    assert said(last(second)) == ["Hello", "Hi."] and not result.skipped


@pytest.mark.parametrize(
    "record",
    [
        {"a": [{"b": {"c": CHAT}}], "roles": ["user", "assistant"]},
        {"metadata": {"writes": [REPLY], "copy": json.dumps(CHAT)}, "log": CHAT},
        {"request": {"messages": [ASK]}, "response": {"choices": [{"message": REPLY}]}},
        {"messages": [ASK], "choices": [{"message": REPLY}]},
        {"message": REPLY, "history": CHAT},
        {"input": [ASK], "output": CHAT},
        {"input": {"messages": [ASK]}, "output": {"messages": CHAT}},
        {"question": ASK, "answer": REPLY},
    ],
)
def test_a_record_holds_its_conversation_once(record):
    [run] = opened(record).runs
    assert said(last(run)) == ["hi", "Hello."]


def test_equal_records_stay_separate_runs():
    assert len(opened([{"data": {"messages": CHAT}}] * 3).runs) == 3


@pytest.mark.parametrize(("step", "order"), [(1, "newest first"), (-1, "oldest first")])
def test_a_list_of_states_in_either_order(step, order):
    result = opened(sample("state_list.json")[::step])
    assert [s.values for s in result.runs[0].snapshots] == sample("state_list.json")[::-1]
    assert order in result.report[0]
    result = opened([{"messages": CHAT, "n": 2}, {"messages": [ASK], "n": 1}, {"messages": []}][::step])
    [run] = result.runs
    assert [s.values.get("n") for s in run.snapshots] == [None, 1, 2] and order in result.report[0]


def test_only_a_stream_without_tool_messages_may_leave_calls_open():
    stream = sample("stream_model_only.json")
    [run] = opened(stream).runs
    assert len(run.snapshots) == 2 and run.tally == {}
    call = {"type": "ai", "content": "", "tool_calls": [{"name": "f", "args": {}, "id": "c2"}]}
    result = {"type": "tool", "content": "ok", "tool_call_id": "c2"}
    assert opened([*stream, call, result]).runs[0].tally == {"error": 1}
    assert opened([ASK, call]).runs[0].tally == {"error": 1}


@pytest.mark.parametrize(
    ("data", "told"),
    [
        ({"name": "x", "version": 1}, 'an object with the keys "name", "version"'),
        (
            [{"id": 1, "kind": "a"}, {"id": 2, "kind": "a"}],
            'a list of 2 items, starting with an object with the keys "id"',
        ),
        (lines({"a": 1}, {"b": 2}), '2 JSON documents, and the first is an object with the key "a"'),
        (b"1\n2\n", "the first is a number"),
        ("f(a=1)", "a string"),
    ],
)
def test_unknown_json_is_described(data, told):
    with pytest.raises(statereel.Refused, match=told) as refusal:
        opened(data)
    assert "not valid" not in str(refusal.value)


def test_nesting_within_the_limit_is_searched_once():
    assert opened(b"[" * 195 + json.dumps(ASK).encode() + b"]" * 195).runs
    with pytest.raises(statereel.Refused, match="holds no messages"):
        opened(b'{"input": [' * 60 + b"1" + b"]}" * 60)


def test_skipped_items_are_named():
    assert "($.log[1])" in opened({"log": [ASK, {"role": "critic", "content": "x"}, REPLY]}).report[0]
    assert "(line 2 at $.log[0], line 3)" in opened(lines({"a": CHAT}, {"log": [3, ASK]}, {"b": 1})).report[0]


def test_a_cut_anywhere_keeps_what_is_whole():
    text = json.dumps([ASK, {"role": "assistant", "ok": True, "n": -1.5e-9, "content": "é😀\n"}], indent=1)
    for at in range(text.index("},") + 1, len(text)):
        notes = []
        [document] = json_documents(text[:at], "x", Counter(), notes)
        assert document[0] == ASK and "x is cut off at line" in notes[0]
    assert said(last(opened(text[:-9].encode()).runs[0])) == ["hi"]


def test_decoded_leaves_other_values_alone():
    assert decoded(json.dumps(json.dumps(CHAT))) == CHAT
    assert [decoded(value) for value in ("41", '"x"', "[oops", None)] == ["41", '"x"', "[oops", None]
