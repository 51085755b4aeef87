"""Traces from OpenTelemetry, Langfuse and LangSmith."""

import gzip
import json
import os
import subprocess

import pytest

import statereel
from statereel.importers.thread_list import PAGE
from statereel.model.messages import reply_text
from tests.support import traced_graphs, tracers
from tests.support.environments import NO_BYTECODE, environment
from tests.support.graphs import codes
from tests.support.paths import ROOT, SAMPLES
from tests.support.providers import Providers
from tests.support.spans import chat_span, otlp

EXCHANGE = ["When is high tide in Lowmoor?", 'tides(port="Lowmoor")', "06:40", "High tide is at 06:40."]


def opened(cli, path, *options):
    return [statereel.load(run["id"]) for run in cli("open", path, *options)]


def texts(snapshot):
    return [reply_text(message) for message in snapshot.values["messages"]]


@pytest.mark.parametrize(
    ("name", "nodes"),
    [
        ("langfuse_trace.json", ["agent", "tools", "agent"]),
        ("langsmith_runs.jsonl", ["agent", "tools", "agent"]),
        ("otel_spans.json", ["model", "tools", "model"]),
        ("otlp_batches.json", ["model", "tools", "model"]),
    ],
)
def test_each_sample_holds_the_exchange_once(cli, tmp_path, name, nodes):
    data = (SAMPLES / name).read_bytes()
    forms = [
        data,
        gzip.compress(data),
        b"```json\n" + data + b"\n```",
        data.decode().replace("\n", "\r\n").encode("utf-16"),
    ]
    for form in forms:
        (path := tmp_path / name).write_bytes(form)
        [run] = opened(cli, path)
        assert (texts(run.at()), run.findings, cli.stderr) == (EXCHANGE, [], "")
        assert [node for snapshot in run.snapshots for node in snapshot.nodes] == nodes


def test_a_schema_is_a_tool_and_a_missing_request_is_marked(cli):
    [run] = opened(cli, SAMPLES / "langfuse_trace.json")
    request = run.request(at=1)
    assert ([part["name"] or part["type"] for part in request["parts"]], request["model"]) == (
        ["tides", "human"],
        "unknown",
    )
    [run] = opened(cli, SAMPLES / "otel_spans.json")
    assert [run.request(at=at)["implied"] for at in (1, 3)] == [False, True]


# The real libraries


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    folder, python = tmp_path_factory.mktemp("traced"), environment("1.3", *tracers.PACKAGES, NO_BYTECODE)
    for tracer in tracers.TRACERS:
        (folder / tracer).mkdir()
        command = [python, "-m", "tests.support.tracers", tracer, folder / tracer]
        subprocess.run(command, cwd=ROOT, check=True, env=os.environ | {"no_proxy": "127.0.0.1"})
    return folder


def call_facts(call):
    if call["kind"] == "tool":
        return call["name"], call["response"]["content"]
    request = call["request"]
    sent = [(message["type"], reply_text(message)) for message in request["messages"]]
    return call["name"], sent, request["tools"], request["parameters"]["temperature"], reply_text(call["response"])


def facts(run):
    """All that a trace and a recording should agree on. Ids differ, since each ran the graph anew."""
    steps = [
        (item.story, item.next, item.values | {"messages": texts(item)}, list(map(call_facts, item.calls)))
        for item in run.snapshots
    ]
    asked = [run.view(item.value) for step in run.unfinished_steps for item in step.interrupts]
    tokens = [call["usage"] for snapshot in run.snapshots for call in snapshot.calls if call["kind"] == "model"]
    return steps, asked, tokens, run.status, run.thread, run.metadata["user"]


@pytest.mark.slow
def test_each_librarys_trace_opens_like_our_own_recording(cli, traced, monkeypatch):
    with Providers(traced_graphs.reply) as provider:
        monkeypatch.setenv("STAND_IN_URL", provider.url)
        for graph in traced_graphs.TURNS:
            with statereel.record() as recording:
                traced_graphs.use(graph)
            [ours] = recording.runs
            for tracer in tracers.TRACERS:
                [run] = opened(cli, traced / tracer / f"{graph}.jsonl")
                assert (facts(run), codes(run), cli.stderr) == (
                    facts(ours),
                    ["unexplained-failure"] * bool(ours.error),
                    "",
                ), tracer
                assert all(call["ms"] > 0 for snapshot in run.snapshots for call in snapshot.calls)

        for tracer in tracers.TRACERS:
            check_is_a_full_run(cli, traced / tracer, provider)
    for tracer in tracers.TRACERS:
        check_opens_when_cut_off(cli, traced / tracer / "agent.jsonl")


def check_is_a_full_run(cli, folder, provider):
    traced_graphs.CALLED.clear()
    [run] = opened(cli, folder / "agent.jsonl")
    found = run.sample(1, n=2, rewrite=(" and Saltby", ""), model="m", base_url=f"{provider.url}/v1")
    labels = [variant["outcomes"][0]["label"] for variant in found["variants"]]
    assert labels == ['tides(port="Lowmoor"), tides(port="Saltby")', 'tides(port="Lowmoor")']
    assert provider.requests[-1].body["temperature"] == 0.3
    assert run.resend(3, graph=traced_graphs.agent)["response"]["content"] == texts(run.snapshots[3])[-1]
    for at in (0, 1, 2):
        assert texts(run.invoke(at=at, graph=traced_graphs.agent).at()) == texts(run.snapshots[3])
    [desk] = opened(cli, folder / "desk.jsonl")
    for at in (1, 5):
        waiting = desk.invoke(at=at, graph=traced_graphs.desk)
        assert (waiting.interrupts[0]["value"], waiting.at().values["notes"]) == ("Send it?", ["first", "a", "b"])
    assert traced_graphs.CALLED == []


def check_opens_when_cut_off(cli, path):
    data, whole = path.read_bytes(), texts(opened(cli, path)[0].at())
    for share in (0.3, 0.45, 0.7, 0.9):
        (cut := path.with_name("cut.jsonl")).write_bytes(data[: int(len(data) * share)])
        run = opened(cli, cut)[0]
        assert "is cut off at line 1" in cli.stderr
        assert texts(run.at()) and texts(run.at()) == whole[: len(texts(run.at()))], (path, share)


# Other shapes


def test_many_traces_are_listed_and_searched_and_only_the_chosen_are_read(cli, write):
    spans = [chat_span(f"t{number}", number, [f"Question {number}"], f"Answer {number}") for number in range(45)]
    spans += [
        chat_span("later", 99, ["Question 7", "Answer 7", "More?"], "No.", session="t7"),
        {"name": "GET", "spanId": "1"},
    ]
    path = write("many.json", json.dumps(otlp(spans)))
    listed = cli("open", path, "--list")
    assert [(row["thread"], row["last_message"]) for row in listed[:2]] == [("t7", "No."), ("t44", "Answer 44")]
    assert (len(listed), len(cli("open", path, "--list", "--page", 3)), cli("runs")) == (PAGE, 5, [])
    assert [row["thread"] for row in cli("open", path, "--list", "--search", "answer 13")] == ["t13"]
    [run] = opened(cli, path, "--thread", "t7")
    assert texts(run.at()) == ["Question 7", "Answer 7", "More?", "No."] and len(cli("runs")) == 1
    assert len(cli("open", path)) == PAGE and "one page" in cli.stderr
    assert "no thread 't99'" in cli.refusal("open", path, "--thread", "t99")


def test_a_subagent_is_a_run_of_its_own_and_a_doubly_traced_call_counts_once(cli, write):
    asking = {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "expert", "arguments": {}}]}
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "expert", "gen_ai.tool.call.result": "Six."}
    spans = [
        chat_span("t", 1, ["How many?"], asking, id="outer"),
        chat_span("t", 1, ["How many?"], asking, parent="outer", id="inner"),
        chat_span("t", 2, [], None, id="tool", seconds=5) | {"attributes": tool},
        chat_span("t", 3, ["Count them"], "Six."),
        chat_span("t", 9, ["How many?", asking], None)
        | {"status": {"code": 2, "message": "RateLimitError: Slow down"}},
    ]
    main, inner = opened(cli, write("nested.json", json.dumps(spans)))
    assert (texts(main.at()), len(main.snapshots[1].calls)) == (["How many?", "expert()", "Six."], 1)
    assert (main.status, main.error.type, main.request()["error"]["message"]) == (
        "failed",
        "RateLimitError",
        "Slow down",
    )
    assert (inner.name, texts(inner.at())) == ("inside expert", ["Count them", "Six."])


def test_a_value_that_no_span_saw_is_unknown_and_is_not_guessed(cli, write):
    def node(name, step, given, update, **more):
        metadata = {"langgraph_node": name, "langgraph_step": step, **more}
        times = {"start_time": step, "end_time": step + 0.5, "extra": {"metadata": metadata}}
        return {"id": f"{name}{step}", "name": name, "run_type": "chain", "inputs": given, "outputs": update, **times}

    sent = {"langgraph_triggers": ["__pregel_push"]}
    nodes = [node("a", 1, {"log": [0], "n": 1}, {"log": [1], "n": 2}), node("b", 2, {"x": 1}, {"log": [2]}, **sent)]
    root = {"id": "r", "name": "g", "run_type": "chain", "inputs": {"log": [0], "n": 1}, "child_runs": nodes}
    [run] = opened(cli, write("tree.json", json.dumps(root | {"outputs": {"log": [0, 1, 2], "n": 3}})))
    assert [snapshot.values["n"] for snapshot in run.snapshots] == [1, 3, 3]
    assert [snapshot.values["log"] for snapshot in run.snapshots[::2]] == [[0], [0, 1, 2]]
    assert run.snapshots[1].values["log"]["$type"] == "unknown"


def test_spans_without_content_get_a_clear_message(cli, write):
    bare = {"name": "chat", "traceId": "t", "spanId": "s", "attributes": {"gen_ai.operation.name": "chat"}}
    assert "hold no messages" in cli.refusal("open", write("bare.json", json.dumps([bare])))
    web = cli.refusal("open", write("web.json", json.dumps(otlp([{"name": "GET /", "traceId": "t", "spanId": "s"}]))))
    assert "1 span" in web and "not valid" not in web


def test_a_call_that_a_tracer_saved_under_two_ids_is_one_call(cli, write):
    def asking(id):
        return {"role": "assistant", "parts": [{"type": "tool_call", "id": id, "name": "tides", "arguments": {}}]}

    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "call_1", "response": "06:40"}]}
    spans = [
        chat_span("t", 1, ["When?"], asking("call_1")),
        chat_span("t", 2, ["When?", asking("fc_1"), result], "Soon"),
    ]
    [run] = opened(cli, write("ids.json", json.dumps(spans)))
    assert (texts(run.at()), run.findings) == (["When?", "tides()", "06:40", "Soon"], [])


def test_replies_that_only_later_requests_show_are_credited_to_their_calls(cli, write):
    sent = {"0.role": "user", "0.content": "When?", "1.role": "unknown", "1.content": "", "2.role": "tool"}
    sent |= {"1.tool_calls.0.id": "c", "1.tool_calls.0.name": "tides", "2.content": "06:40", "2.tool_call_id": "c"}
    sent |= {"1.tool_calls.0.arguments": "{}"}
    later = chat_span("t", 2, [], None) | {"attributes": {f"gen_ai.prompt.{key}": part for key, part in sent.items()}}
    [run] = opened(cli, write("mute.json", json.dumps([chat_span("t", 1, ["When?"], None), later])))
    assert (texts(run.at()), run.findings) == (["When?", "tides()", "06:40"], [])
    assert [len(snapshot.calls) for snapshot in run.snapshots] == [0, 1, 0]


def test_langsmith_runs_that_were_saved_without_their_types(cli, write):
    asked = {"messages": [[{"type": "human", "content": "When?"}]]}
    reply = {"generations": [[{"message": {"type": "ai", "content": "Soon"}}]]}
    runs = [
        {"id": "1", "name": "node", "start_time": "2026-01-01 10:00:00", "inputs": {"messages": [["human", "When?"]]}},
        {"id": "2", "name": "ChatOpenAI", "start_time": "2026-01-01 10:00:01", "inputs": asked, "outputs": reply},
    ]
    [run] = opened(cli, write("runs.jsonl", "\n".join(map(json.dumps, runs))))
    assert (texts(run.at()), len(run.at().calls)) == (["When?", "Soon"], 1)
