"""The model switch, and repairs, against a server that speaks OpenAI's protocol."""

import re
import socket

import pytest

import statereel
from components.model_switch import list_models
from statereel.checks.provider_rules import objections
from statereel.checks.repairs import repairs_for
from statereel.checks.rules.tool_results import faults_at
from statereel.model.request_changes import Endpoint
from statereel.model.requests import ApplyEdit, Cursor, Options, Start
from statereel.project.app_options import APP_OPTIONS
from statereel.project.targets import demo_target, parse_target
from statereel.server.continue_settings import SidebarChoices, key_from_environment
from statereel.worker.pool import POOL
from tests.support.graphs import answers, asks, codes, last, said
from tests.support.model_server import RAW
from tests.support.requirements import free_port

KEY = "sk-test-1234567890abcdefghij"


def stored(home):
    return b"".join(path.read_bytes() for path in home.iterdir())


def test_the_endpoint_gets_the_settings_and_the_key_is_never_stored(cli, server, monkeypatch, home):
    server.key = KEY
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    POOL.close()  # a worker keeps the environment that it was started with
    run = cli("run", "calculator", *server.flags, "--temperature", 0.3, "--max-tokens", 50)
    assert said(run["output"])[-1] == "The server heard: 20"
    sent = server.requests[0]
    assert (sent["model"], sent["temperature"], sent["max_completion_tokens"]) == ("tiny", 0.3, 50)
    recorded = statereel.load(run["id"])
    call = recorded.snapshots[1].tasks[0].calls[0]
    assert recorded.view(call.tools) == sent["tools"] and call.usage["total_tokens"] == 18
    assert [message["content"] for message in recorded.view(call.messages)] == [m["content"] for m in sent["messages"]]
    assert said(cli("continue", run["id"], "--prompt", "again")["output"])[-1] == "The server heard: again"
    assert KEY.encode() not in stored(home)


def test_a_proxy_in_the_environment_does_not_swallow_a_loopback_call(server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.delenv("no_proxy", raising=False)
    assert statereel.run("calculator", base_url=server.url, model="tiny").status == "done"


def test_a_wrong_key_fails_with_advice_and_the_right_one_continues(cli, server, monkeypatch, home):
    server.key = KEY
    monkeypatch.setenv("OPENAI_API_KEY", "wrong-key-123")
    POOL.close()
    run = cli("run", "calculator", *server.flags, status=1)
    assert "rejected the API key (401)" in run["error"]["message"] and "STATEREEL_API_KEY" in run["error"]["advice"]
    assert "wrong-key-123" not in str(run) and len(run["snapshots"]) == 1
    assert not any(b"wrong-key-123" in path.read_bytes() for path in home.iterdir())
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    POOL.close()  # a worker keeps the environment that it was started with
    assert cli("continue", run["id"])["status"] == "done"


def test_an_endpoint_that_is_down(cli, server):
    run = cli("run", "calculator", "--base-url", f"http://127.0.0.1:{free_port()}/v1", "--model", "tiny", status=1)
    assert "could not be reached" in run["error"]["message"]
    assert cli("continue", run["id"], "--base-url", server.url)["status"] == "done"


def test_a_model_that_limits_hangs_or_breaks_off(cli, server, monkeypatch):
    server.fault = 429
    assert "limiting requests (429)" in cli("run", "calculator", *server.flags, status=1)["error"]["message"]
    server.fault = "hang"
    monkeypatch.setattr("statereel.loading.endpoint_model._TIMEOUT_SECONDS", 0.2)
    assert "did not answer in time" in statereel.run("calculator", base_url=server.url, model="tiny").error.message
    server.fault = "cut"
    request = Start(demo_target("calculator"), "hello", options=Options(endpoint=Endpoint(server.url, "tiny")))
    run = statereel.load(POOL.submit(request, tokens=True).wait())
    assert (run.status, len(run.snapshots)) == ("failed", 1) and "broke off" in run.error.message
    server.fault = None
    assert run.invoke().status == "done"


@pytest.mark.parametrize("streamed", [False, True], ids=["as the command line calls", "as the app calls"])
@pytest.mark.parametrize("fault", RAW)
def test_an_answer_that_is_no_whole_completion_fails_the_run_and_names_the_endpoint(server, fault, streamed):
    server.fault = fault
    request = Start(demo_target("calculator"), "hello", options=Options(endpoint=Endpoint(server.url, "tiny")))
    run = statereel.load(POOL.submit(request, tokens=streamed).wait())
    assert bool(server.requests[0].get("stream")) == streamed
    assert (run.status, len(run.snapshots)) == ("failed", 1)
    assert run.error.message.startswith(f"The model endpoint at 127.0.0.1:{server.server_port} ")
    assert "fix the code" not in run.error.advice and "<" not in run.error.message


OWN_MODEL = """
from langchain_core.output_parsers import JsonOutputParser
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

class Verdict(BaseModel):
    good: bool

def graph(config):
    settings = config["configurable"]
    model = ChatOpenAI(base_url=settings.get("url"), api_key=settings.get("key", "k"), model="tiny", max_retries=0)

    async def ask(state):
        match settings["how"]:
            case "plain": await model.ainvoke("hi")
            case "streamed": [chunk async for chunk in model.astream("hi")]
            case "structured": await model.with_structured_output(Verdict).ainvoke("hi")
            case "responses": await model.model_copy(update={"use_responses_api": True}).ainvoke("hi")
            case "parsed": await (model | JsonOutputParser()).ainvoke("hi")
            case "bad message": await model.ainvoke([{"role": "nobody", "content": "hi"}])

    return StateGraph(MessagesState).add_node(ask).add_edge(START, "ask")
"""


@pytest.mark.parametrize(
    ("how", "fault"),
    [
        *[(how, "page") for how in ("plain", "streamed", "structured", "responses")],
        ("plain", "half a body"),
        ("streamed", "cut"),
        *[(how, None) for how in ("parsed", "structured", "bad message")],
    ],
)
def test_a_graphs_own_model_blames_the_endpoint_only_for_its_faults(write, server, how, fault):
    server.fault = fault
    run = statereel.run(f"{write('own.py', OWN_MODEL)}:graph", prompt="hi", config={"url": server.url, "how": how})
    assert run.status == "failed"
    assert (f"endpoint at 127.0.0.1:{server.server_port}" in run.error.message) == bool(fault), run.error.message


def test_the_command_line_reports_a_web_page_by_its_title(cli, server):
    server.fault = "page"
    assert 'sent a web page titled "Sign in"' in cli("run", "calculator", *server.flags, status=1)["error"]["message"]


def test_a_demo_takes_its_key_from_the_projects_env(write, server, monkeypatch, home):
    server.key, demo = KEY, demo_target("calculator")
    project = write("shop/langgraph.json", '{"graphs": {"shop": "./shop.py:graph"}, "env": ".env"}')
    write("shop/.env", f"OPENAI_API_KEY={KEY}")
    monkeypatch.setattr(APP_OPTIONS, "targets", [parse_target(str(project))])

    def status_in_the_app():
        options = SidebarChoices(Endpoint(server.url, "tiny")).model_options()
        return statereel.load(POOL.call(Start(demo, "hello", options=options))).status

    assert (key_from_environment(server.url, demo).key, status_in_the_app()) == (KEY, "done")
    monkeypatch.setattr(APP_OPTIONS, "token", "of-a-shared-link")
    assert (key_from_environment(server.url, demo), status_in_the_app()) == (None, "failed")
    monkeypatch.chdir(project.parent)
    assert statereel.run("calculator", base_url=server.url, model="tiny").invoke(prompt="more").status == "done"
    assert KEY.encode() not in stored(home)
    project.write_text("{")
    assert statereel.run("calculator").status == "done"


def test_a_rejected_key_points_to_where_that_model_gets_it(write, server):
    server.key = "a-key-that-nobody-has"  # a worker from an earlier test may have KEY in its environment
    own = statereel.run(f"{write('own.py', OWN_MODEL)}:graph", prompt="hi", config={"url": server.url, "how": "plain"})
    assert "(401)" in own.error.message and "where its code reads it" in own.error.advice
    assert "key box" not in own.error.advice
    request = Start(demo_target("calculator"), "hello", options=Options(endpoint=Endpoint(server.url, "tiny")))
    for streamed in (False, True):
        assert "key box" in statereel.load(POOL.submit(request, tokens=streamed).wait()).error.advice


def test_a_key_that_is_not_ascii_is_named_and_not_quoted(write, server):
    key, fault = "sk-secret\u200b123", r"Character 10 of the API key \(zero width space\) cannot be sent"
    with pytest.raises(statereel.Refused, match=fault):
        statereel.run("calculator", base_url=server.url, model="tiny", api_key=key)
    with pytest.raises(statereel.Refused, match=fault):
        list_models(server.url, key)
    config = {"url": server.url, "how": "plain", "key": key}
    error = statereel.run(f"{write('own.py', OWN_MODEL)}:graph", prompt="hi", config=config).error
    assert re.match(fault, error.message) and "secret" not in str(error)


def test_listing_tells_a_server_that_hangs_from_one_that_is_down(monkeypatch):
    monkeypatch.setattr("components.model_switch._TIMEOUT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        with pytest.raises(statereel.Refused, match="did not answer within"):
            list_models(url, None)
    with pytest.raises(statereel.Refused, match="could not be reached"):
        list_models(url, None)


def test_listing_models(server):
    assert list_models(server.url, None) == ["huge", "tiny"]
    server.key = KEY
    with pytest.raises(statereel.Refused, match="rejected the API key"):
        list_models(server.url, None)


HUMAN, ANSWER = ("human", "hi"), ("ai", "done")


@pytest.mark.parametrize(
    ("history", "labels"),
    [
        ([HUMAN, asks("c"), ANSWER], ["Add a placeholder result for c", "Remove the call c"]),
        ([HUMAN, asks("c", "d"), answers("d"), ANSWER], ["Add a placeholder result for c", "Remove the call c"]),
        ([HUMAN, answers("c"), ANSWER], ["Drop the orphan result for c"]),
        (
            [HUMAN, asks("c"), HUMAN, answers("c")],
            ["Move the result for c up to its call", "Remove the call c with its result"],
        ),
        ([HUMAN, asks("c"), answers("c"), answers("c", "again")], ["Drop the repeated result for c"]),
    ],
)
def test_each_mend_turns_a_rejected_history_into_an_accepted_one(server, history, labels):
    run = statereel.run("calculator", {"messages": history}, base_url=server.url, model="tiny")
    assert "rejected the request (400)" in run.error.message and codes(run, "error")
    snapshot = run.snapshots[0]
    assert "OpenAI" in objections(snapshot.values["messages"], faults_at(run, snapshot, "messages"))[0].verdict
    repairs = repairs_for(run, snapshot, "messages")
    assert [repair.label for repair in repairs] == labels
    for repair in repairs:
        fixed = statereel.load(POOL.call(ApplyEdit(Cursor(run.id, 0), repair.edit))).invoke()
        assert fixed.status == "done" and codes(fixed, "error") == []


def test_dropping_the_repeats_of_a_resent_history():
    run = statereel.run("calculator", prompt="hello")
    run = run.invoke({"messages": [(m["type"], m["content"]) for m in last(run)["messages"]]}, prompt="1 plus 1")
    [repair] = repairs_for(run, run.snapshots[-1], "messages")
    fixed = statereel.load(POOL.call(ApplyEdit(Cursor(run.id), repair.edit)))
    assert said(last(fixed)) == [*said(last(run))[:2], *said(last(run))[4:]]
    assert codes(run) == ["history-resent"] and codes(fixed) == []


def test_other_objections():
    messages = [{"type": "human", "content": ""}, {"type": "system", "content": "late"}]
    messages += [{"type": "ai", "content": "", "tool_calls": [{"id": "c"}, {"id": "c"}]}]
    assert [item.problem for item in objections(messages, [])] == [
        "Two tool calls have the id c.",
        "A human message is empty.",
        "A system message stands in mid-history.",
    ]
