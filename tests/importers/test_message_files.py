"""Message files, as people really save them, and whatever else is thrown at the readers."""

import gzip
import json
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import statereel
from statereel.export import ScrubOptions, render
from statereel.importers import sources
from statereel.model.messages import text_of
from statereel.model.reel_format import checksum
from statereel.storage import Store
from tests.support.graphs import last, said
from tests.support.paths import SAMPLES

FORMS = ["anthropic.json", "openai.json", "lc-constructor.json", "messages-to-dict.json", "model-dump.jsonl"]
OTHER_FORMS = ["openai-responses.json", "gemini.json", "loose-results.json"]


def opened(data, name="chat.json"):
    with Store() as store:
        return sources.open_bytes(store, data if isinstance(data, bytes) else json.dumps(data).encode(), name)


def essence(run):
    messages = last(run)["messages"]
    return [
        (
            m["type"],
            text_of(m["content"]),
            [(c["id"], c["args"]) for c in m.get("tool_calls", [])],
            m.get("tool_call_id"),
        )
        for m in messages
    ]


def shouted(text):
    for word in ("messages", "role", "content", "type", "user", "assistant", "human", "tool_calls", "values", "kwargs"):
        text = text.replace(f'"{word}"', f'"{word.capitalize()}"')
    return text


SAVES = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "blank lines": lambda text: ("\r\n" + text.replace("\n", "\r\n\r\n")).encode(),
    "letter case": lambda text: shouted(text).encode(),
    "extra keys": lambda text: text.replace('"content":', '"exported_by": {"id": 3}, "content":').encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("name", FORMS)
def test_one_conversation_in_every_form_and_however_saved(name, save):
    [run] = opened(SAVES[save]((SAMPLES / name).read_text(encoding="utf-8")), name.upper()).runs
    assert essence(run) == [
        ("system", "Answer briefly.", [], None),
        ("human", "41 号订单到哪了？", [], None),
        ("ai", "", [("call-1", {"number": 41})], None),
        ("tool", "shipped", [], "call-1"),
        ("ai", "It has shipped.", [], None),
    ]
    assert len(run.snapshots) == 5 and run.tally == {}


@pytest.mark.parametrize("save", SAVES)
def test_a_thread_history_keeps_its_own_snapshots(save):
    [run] = opened(SAVES[save]((SAMPLES / "thread-history.json").read_text(encoding="utf-8"))).runs
    assert (run.thread, [s.nodes for s in run.snapshots]) == ("one-turn", [[], ["model"], ["tools"], ["model"]])
    assert [kind for kind, *_ in essence(run)] == ["human", "ai", "tool", "ai"]


def test_a_thread_state_keeps_its_other_fields():
    [run] = opened(json.loads((SAMPLES / "thread-history.json").read_bytes())[0]).runs
    assert (run.thread, len(run.snapshots), last(run)["order"]["number"]) == ("one-turn", 4, 41)


def test_a_file_can_be_checked_edited_and_continued(cli):
    [run] = cli("open", SAMPLES / "openai.json")
    result = cli.values(run)["messages"][3]["id"]
    assert "--graph" in cli.refusal("edit", run["id"], "--remove", result)
    edited = cli("edit", run["id"], "--remove", result, "--graph", "calculator")
    assert edited["snapshots"][-1]["changes"][0]["reducer"] == "add_messages"
    assert cli("check", run["id"], status=1)[0]["code"] == "unanswered-tool-call"
    assert (
        said(cli("continue", run["id"], "--at", 4, "--graph", "calculator", "--prompt", "1 plus 2")["output"])[-1]
        == "1 plus 2 is 3."
    )


def lines(*items):
    return "\n".join(item if isinstance(item, str) else json.dumps(item) for item in items).encode()


def test_chunks_stray_lines_and_one_conversation_a_line():
    def chunk(text, args):
        return {"type": "AIMessageChunk", "id": "a", "content": text, "tool_call_chunks": [{"index": 0} | args]}

    first, second = chunk("Hel", {"name": "f", "id": "c", "args": '{"n"'}), chunk("lo", {"args": ": 1}"})
    user = {"role": "user", "content": "hi", "id": None}
    result = opened(lines({"event": "start"}, {"message": user}, "not json", first, second))
    assert essence(result.runs[0]) == [("human", "hi", [], None), ("ai", "Hello", [("c", {"n": 1})], None)]
    assert result.report == [
        "Skipped, because it could not be read: 1 × line that is not JSON (line 3), "
        "1 × item that is not a message (line 1)."
    ]
    windows = lines(user, "", *["stray"] * 7).replace(b"\n", b"\r\n")
    assert "(line 3, line 4, line 5, line 6, line 7 and 2 more)" in opened(windows).report[0]
    assert [len(run.snapshots) for run in opened(lines({"messages": [user]}, {"history": [user, user]})).runs] == [1, 2]


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("name", OTHER_FORMS)
def test_responses_gemini_and_loose_results_are_whole_conversations(name, save):
    result = opened(SAVES[save]((SAMPLES / name).read_text(encoding="utf-8")))
    [run] = result.runs
    call, answer = ("call-1", '{"result": "shipped"}') if name == "gemini.json" else ("call_1", "shipped")
    assert essence(run) == [
        ("system", "Answer briefly.", [], None),
        ("human", "41 号订单到哪了？", [], None),
        ("ai", "", [(call, {"number": 41})], None),
        ("tool", answer, [], call),
        ("ai", "It has shipped.", [], None),
    ]
    assert run.tally == {} and not result.skipped
    assert [s.values["messages"][-1] for s in run.snapshots] == last(run)["messages"]


def test_a_responses_request_with_its_response_and_parallel_calls():
    calls = [{"type": "function_call", "call_id": id, "name": "f", "arguments": "{}"} for id in "ab"]
    text = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]}
    searches = [{"type": "web_search_call", "id": id} for id in "xy"]
    [run] = opened({"input": "hi", "output": [{"type": "reasoning", "id": "r"}, *searches, text, *calls]}).runs
    assert essence(run) == [("human", "hi", [], None), ("ai", "Looking.", [("a", {}), ("b", {})], None)]
    extras = last(run)["messages"][1]["additional_kwargs"]
    assert extras == {"reasoning": {"type": "reasoning", "id": "r"}, "tool_outputs": searches}


def test_a_responses_text_that_is_null_is_empty():
    [run] = opened([{"role": "user", "content": [{"type": "input_text", "text": None}]}]).runs
    assert essence(run) == [("human", "", [], None)]


def test_what_the_gemini_sdk_dumps():
    from google.genai.types import Content, Part

    contents = [
        Content(role="user", parts=[Part(text="hi"), Part.from_bytes(data=b"png", mime_type="image/png")]),
        Content(role="model", parts=[Part.from_function_call(name=name, args={}) for name in "fgf"]),
        Content(role="user", parts=[Part.from_function_response(name=name, response={}) for name in "gff"]),
    ]
    [run] = opened([content.model_dump(mode="json") for content in contents]).runs
    assert [answered for *_, answered in essence(run)] == [None, None, "call-2", "call-1", "call-3"]
    assert last(run)["messages"][0]["content"][1] == {"type": "image", "mime_type": "image/png", "base64": "cG5n"}


@pytest.mark.parametrize(
    ("asking", "result"),
    [
        ({"tool_calls": [{"id": "c", "name": "f"}]}, {"role": "tool", "call_id": "c"}),
        ({"tool_calls": [{"id": "c", "name": "f"}]}, {"role": "tool"}),
        ({"tool_calls": [{"function": {"name": "f", "arguments": {}}}]}, {"role": "tool", "tool_name": "f"}),
        ({"function_call": {"name": "f", "arguments": "{}"}}, {"role": "function", "name": "f"}),
    ],
)
def test_a_result_finds_its_call(asking, result):
    [run] = opened([["user", "hi"], {"role": "assistant"} | asking, result | {"content": "found"}]).runs
    [_, (_, _, [(call, _)], _), answer] = essence(run)
    assert answer == ("tool", "found", [], call) and call and run.tally == {}


def test_a_result_for_no_call_is_kept_and_reported():
    [run] = opened([["user", "hi"], {"role": "tool", "content": "stray"}]).runs
    assert said(last(run)) == ["hi", "stray"] and run.tally == {"error": 1}


ENVELOPES = {
    "pair": lambda pair: pair,
    "namespace": lambda pair: [["agent:1"], pair],
    "empty namespace": lambda pair: [[], pair],
    "mode": lambda pair: ["messages", pair],
    "namespace and mode": lambda pair: [[], "messages", pair],
    "version 2": lambda pair: {"type": "messages", "ns": [], "data": pair},
    "server event": lambda pair: {"event": "messages", "data": pair},
}


@pytest.mark.parametrize("save", [list, lambda items: lines(*items)], ids=["list", "lines"])
@pytest.mark.parametrize("envelope", ENVELOPES)
def test_a_saved_stream_of_two_nodes_at_once(envelope, save):
    first, second = json.loads((SAMPLES / "stream-pairs.json").read_bytes())
    other = [{"type": "AIMessageChunk", "id": "b", "content": "Meanwhile."}, {"langgraph_node": "critic"}]
    result = opened(save(map(ENVELOPES[envelope], [first, other, second])))
    [run] = result.runs
    assert said(last(run)) == ["It has shipped.", "Meanwhile."] and result.report == []
    assert [snapshot.nodes for snapshot in run.snapshots] == [["model"], ["critic"]]


def test_usage_and_broken_arguments_are_kept():
    usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    call = {"id": "c", "function": {"name": "f", "arguments": "{oops"}}
    [message] = last(opened([{"type": "ai", "content": "x", "usage_metadata": usage, "tool_calls": [call]}]).runs[0])[
        "messages"
    ]
    assert message["usage_metadata"] == usage and message["invalid_tool_calls"][0]["args"] == "{oops"


@pytest.mark.parametrize(
    ("data", "told"),
    [
        (b"", "It is empty"),
        (b'[{"role": "user", "content": "hi"},]', "Remove the comma"),
        (b"```json\n[]\n```", "Its JSON is an empty list"),
        (b"\x89PNG\r\n\x1a\n\xff\xfe", "statereel opens"),
        (b'{"name": "package"}', "holds no messages"),
        (b'[\n{"role": "user", "content": "hi"},\n{"role": ai},\n{}\n]', "line 3"),
        (b"[" * 100_000, "nested more than 200"),
    ],
)
def test_a_file_that_is_not_what_it_seems(data, told):
    with pytest.raises(statereel.Refused, match=told):
        opened(data)


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
@pytest.mark.parametrize(
    ("make", "told"),
    [
        (lambda file: file.truncate(10**10), "larger than 100 MB"),
        (lambda file: file.write(gzip.compress(bytes(260_000_000), 1)), "unpacks to more than 250 MB"),
        (lambda file: file.write(b"[" + b"{}," * 30_000_000 + b"{}]"), "more than 5,000,000 values"),
    ],
    ids=["size", "unpacked", "values"],
)
def test_past_a_limit_comes_a_refusal_under_a_memory_cap(tmp_path, make, told):
    with (tmp_path / "big.json").open("wb") as file:
        make(file)
    capped = (
        "import resource; resource.setrlimit(resource.RLIMIT_DATA, (700 << 20,) * 2); from statereel.cli import "
        "main; main()"
    )
    done = subprocess.run([sys.executable, "-c", capped, "open", tmp_path / "big.json"], capture_output=True, text=True)
    assert done.returncode == 2 and told in done.stderr


JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-3, 99)
    | st.sampled_from(["", "ai", "tool", "remove", "\ud800", "#x", "=1", "a|b:c"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "id", "content", "text"]), inner, max_size=3)
    ),
    max_leaves=4,
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damage(document, data):
    for _ in range(data.draw(st.integers(1, 3))):
        found = list(places(document))
        holder, key = found[data.draw(st.integers(0, 10**6)) * 7919 % len(found)]
        holder[key] = data.draw(JUNK)


def opens_whole_or_is_refused(data, name):
    with suppress(statereel.Refused), Store() as store:
        for run in sources.open_bytes(store, data, name).runs:
            assert (
                render(store, run.id, ".json", ScrubOptions()).data
                and render(store, run.id, ".html", ScrubOptions()).data
            )


@pytest.mark.slow
@settings(max_examples=150)
@given(st.sampled_from([*FORMS[:4], *OTHER_FORMS, "stream-pairs.json", "thread-history.json"]), st.data())
def test_fuzzed_message_files(name, data):
    document = json.loads((SAMPLES / name).read_bytes())
    damage(document, data)
    opens_whole_or_is_refused(json.dumps(document).encode(), name)


@settings(max_examples=100)
@given(st.data())
def test_fuzzed_reels_with_a_right_checksum(data):
    header, body = map(
        json.loads, gzip.decompress((SAMPLES.parent / "formats" / "reel-1.reel").read_bytes()).splitlines()
    )
    damage(body, data)
    text = json.dumps(body).encode()
    opens_whole_or_is_refused(
        gzip.compress(json.dumps(header | {"sha256": checksum(text)}).encode() + b"\n" + text), "a.reel"
    )


@pytest.mark.slow
@settings(max_examples=150)
@given(
    st.sampled_from(["0.1.19", "0.2.14", "1.3.6"]),
    st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=20),
)
def test_fuzzed_databases(version, flips):
    data = bytearray((SAMPLES / f"langgraph-{version}.sqlite").read_bytes())
    for where, byte in flips:
        data[where * 7919 % len(data)] = byte
    opens_whole_or_is_refused(bytes(data), "a.sqlite")
