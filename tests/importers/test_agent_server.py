"""A real Agent Server's threads: read as statereel records the same graphs, and never changed."""

import io
import re
import threading

import httpx
import pytest
from langchain_core.messages import AIMessage

import statereel
from statereel.errors import Refused
from statereel.importers import agent_server, sources
from statereel.storage import Store
from tests.support import served as graphs
from tests.support.graphs import last, said
from tests.support.requirements import free_port
from tests.support.served_threads import INPUTS, KEY, locked, stand_in


def opened(served, name, graph=None):
    with Store() as store:
        return statereel.load(sources.open_source(store, served.address, [served.threads[name]]).first.id, graph)


def recorded(name):
    return statereel.run(getattr(graphs, name), INPUTS[name], max_steps=200)


def story(run):
    def writes(snapshot):
        return {c.field: [(w.node, w.send, run.view(w.value)) for w in c.writes] for c in snapshot.changes if c.writes}

    return [(s.source, s.path, s.nodes, s.next, s.values, writes(s)) for s in run.snapshots]


def drawing(graph):
    edges = {(edge.source, edge.target, edge.conditional) for edge in graph.edges if edge.target != "__end__"}
    return edges, {node.name: node.subgraph and drawing(node.subgraph) for node in graph.nodes}


@pytest.mark.parametrize("name", ["loop", "nested", "fan", "failing", "calling", "keeping", "beside"])
def test_a_thread_reads_as_the_same_graph_records(served, name):
    read, own = opened(served, name), recorded(name)
    assert story(read) == story(own)
    assert (read.status, read.error and read.error.node) == (own.status, own.error and own.error.node)
    assert [item["value"] for item in read.interrupts] == [item["value"] for item in own.interrupts]
    assert read.view(read.invocations[0].input) == INPUTS[name]


def test_an_entrypoint_shows_its_input_and_output(served):
    assert [s.values for s in opened(served, "functional").snapshots] == [
        {"input": {"n": 2}},
        {"output": {"doubled": 4}},
    ]


def test_an_agents_call_is_approved_or_edited_in_our_copy(served):
    read, own = opened(served, "agent", graphs.agent), recorded("agent")
    assert [(s.nodes, s.next) for s in read.snapshots] == [(s.nodes, s.next) for s in own.snapshots]
    assert said(read.invoke(resume={"decisions": [{"type": "approve"}]}, replay="none").output)[-1] == "It is 3."
    approved = opened(served, "approved", graphs.agent)
    at = next(s.index for s in approved.snapshots if s.next == ["tools"])
    assert said(approved.invoke(at=at).output)[-1] == "It is 3."
    call = approved.snapshots[at].values["messages"][-1]
    edited = AIMessage("", id=call["id"], tool_calls=[call["tool_calls"][0] | {"args": {"a": 40, "b": 2}}])
    assert said(approved.edit({"messages": [edited]}, at=at).invoke(replay="none").output)[-1] == "It is 42."


@pytest.mark.parametrize("name", ["loop", "nested", "fan"])
def test_the_diagram_is_the_graphs_own(served, name):
    read, own = opened(served, name), recorded(name)
    assert drawing(read.graph_at(read.snapshots[0])) == drawing(own.graph_at(own.snapshots[0]))


def test_an_answered_question_stays_where_it_was_asked(served, monkeypatch):
    monkeypatch.setattr(agent_server, "BATCH", 1)  # so that subgraphs and calls take several pages too
    read, own = opened(served, "answered"), recorded("nested").invoke(resume="yes")
    assert story(read) == story(own) and read.status == "done"
    assert [s.invocation for s in read.snapshots] == [s.invocation for s in own.snapshots]
    assert [(h.last, read.view(h.interrupts[0].value)) for h in read.unfinished_steps] == [
        (own.unfinished_steps[0].last, {"question": "Go on?"})
    ]
    assert read.view(read.invocations[1].input)["resume"] == "yes"


def test_each_call_keeps_its_settings_and_continues_with_them(served):
    run = opened(served, "turns", graphs.chat)
    first, second = ([run.view(ref) for ref in (i.input, i.context, i.config)] for i in run.invocations)
    assert first == [{"messages": ["tea"]}, {"greeting": "Hi"}, {"greeting": "Hi"}]
    assert second == [{"messages": ["pie"]}, None, {"mark": "!"}]
    metadata = {"team": "Red", "graph_id": "chat", "user_id": "u7"}
    assert run.view(run.invocations[1].call_config) == {"tags": ["late"], "metadata": metadata}
    assert said(run.invoke(at=1).output) == ["tea", "Hi, one tea."]
    assert said(run.invoke(at=4).output)[-1] == "Hello, one pie!"


def test_a_fork_is_a_branch(cli, served):
    runs = {run["name"]: run for run in cli("open", served.address, "--thread", served.threads["forked"])}
    assert runs["current"]["parent"] == {"run": runs["abandoned"]["id"], "at": 0}
    abandoned, current = (statereel.load(runs[name]["id"]) for name in ("abandoned", "current"))
    assert (said(last(abandoned)), abandoned.context) == (["tea", "Hello, one tea."], {})
    assert (said(last(current)), current.context) == (["tea", "jam", "Yo, one jam."], {"greeting": "Yo"})
    assert current.snapshots[1].source == "edit"


def test_an_edit_continues_with_an_attached_graph(cli, served):
    [run] = cli("open", served.address, "--thread", served.threads["turns"])
    assert "--graph" in cli.refusal("continue", run["id"], "--at", 0)
    asked = cli.values(run, 0)["messages"][0]["id"]
    branch = cli("edit", run["id"], "--at", 0, "--replace", asked, "bun", "--graph", f"{graphs.__file__}:chat")
    assert said(cli.values(cli("continue", branch["id"]))) == ["bun", "Hi, one bun."]


@pytest.mark.parametrize("name", ["fan", "joining"])
def test_sends_joins_and_deferred_nodes_continue_from_every_snapshot(served, name):
    run = opened(served, name, getattr(graphs, name))
    final = last(run)
    for at in range(len(run.snapshots) - 1):
        assert run.invoke(at=at).output == final
        assert run.edit({"log": []}, at=at).invoke().output == final


@pytest.mark.parametrize(("name", "answer"), [("nested", "yes"), ("beside", 3)])
def test_a_waiting_question_is_answered_in_our_copy(served, name, answer):
    went_on = opened(served, name, getattr(graphs, name)).invoke(resume=answer)
    assert went_on.output == recorded(name).invoke(resume=answer).output
    assert opened(served, name).status == "paused"


def test_a_send_that_no_router_made_is_not_guessed(served):
    run = opened(served, "commanding", graphs.commanding)
    with pytest.raises(Refused, match="does not say what was sent to work"):
        run.invoke(at=1)
    assert run.invoke(at=0).output["count"] == 7


def test_threads_are_listed_searched_and_paged(cli, served, monkeypatch):
    def found(search):
        return [row["thread"] for row in cli("open", served.address, "--list", "--search", search)]

    rows = [row for page in (1, 2, 3) for row in cli("open", served.address, "--list", "--page", page)]
    assert len({row["thread"] for row in rows}) == len(rows) == len(served.threads) + 22
    assert [row["time"] for row in rows] == sorted((row["time"] for row in rows), reverse=True)
    turns = served.threads["turns"]
    [row] = [row for row in rows if row["thread"] == turns]
    assert (row["last_message"], row["metadata"]) == ("Hello, one pie!", {"team": "Red", "graph_id": "chat"})
    monkeypatch.setattr(agent_server, "BATCH", 7)
    assert found("ONE PIE") == found("team=red") == found(turns[-12:]) == [turns]
    assert (
        len(found("idle-00")) == 1 and len(cli("open", served.address, "--list", "--search", "idle", "--page", 2)) == 2
    )
    assert cli("runs") == []
    assert [run["thread"] for run in cli("open", served.address, "--search", "one pie")] == [turns]
    assert "no checkpoint yet" in cli.refusal("open", served.address, "--thread", found("idle-00")[0])
    for unknown in ("nobody", "../ok", "00000000-0000-0000-0000-000000000000"):
        assert "There is no thread" in cli.refusal("open", served.address, "--thread", unknown)


def test_a_token_goes_as_authorization(served):
    with locked(served.address) as (address, requests):
        assert sources.list_threads(address, key=f"Bearer {KEY}")
    assert "x-api-key" not in requests[0].headers


def test_a_key_that_may_not_read_assistants_opens_a_thread_with_no_diagram(cli, served, monkeypatch):
    def answer(request):
        if request.url.path.startswith("/assistants"):
            return httpx.Response(403, json={"detail": "Forbidden"})
        return onward.request(request.method, request.url, content=request.content)

    monkeypatch.setattr("sys.stdin", io.StringIO(f"{KEY}\n"))
    with httpx.Client(base_url=served.address, trust_env=False) as onward, stand_in(answer) as (address, _):
        printed = cli.text("open", address, "--ask-key", "--thread", served.threads["chat"]) + cli.stderr
    assert "a key that can read assistants" in printed
    assert story(statereel.load(cli("runs")[0]["id"])) == story(opened(served, "chat"))


def test_it_only_reads_and_keeps_no_key(cli, served, monkeypatch, home):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{KEY}\n"))
    with locked(served.address) as (address, requests):
        printed = cli.text("open", address, "--ask-key", "--json") + cli.stderr
    assert all(thread in printed for thread in served.threads.values())
    assert {(request.method, re.sub(r"[0-9a-f-]{36}", "ID", request.url.path)) for request in requests} == {
        ("POST", "/threads/search"),
        ("POST", "/threads/ID/history"),
        ("GET", "/threads/ID"),
        ("GET", "/threads/ID/runs"),
        ("GET", "/assistants/ID/graph"),
        ("GET", "/assistants/ID/schemas"),
    }
    assert KEY not in printed
    [copied] = [statereel.load(run["id"]) for run in cli("runs") if run["thread"] == served.threads["answered"]]
    assert copied.view(copied.invocations[1].config) == {"x-region": "north"}
    assert not any(KEY.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_no_key_comes_from_the_environment_and_a_wrong_one_is_not_repeated(cli, monkeypatch):
    for name in ("LANGGRAPH_API_KEY", "LANGSMITH_API_KEY", "LANGCHAIN_API_KEY"):
        monkeypatch.setenv(name, KEY)
    with stand_in(lambda request: httpx.Response(401, json=dict(request.headers))) as (address, requests):
        assert "needs a key. Give it with --ask-key" in cli.refusal("open", address)
        assert KEY not in str(requests[0].headers.raw)
        for typed, cause in {"wrong-one": "refused the key", "wrong-öne": "Copy it again", "": "got no key"}.items():
            monkeypatch.setattr("sys.stdin", io.StringIO(typed))
            message = cli.refusal("open", address, "--ask-key")
            assert cause in message and "wrong" not in message
        for secret in (address.replace("//", f"//me:{KEY}@"), f"{address}?key={KEY}", f"http://me:{KEY}"):
            message = cli.refusal("open", secret)
            assert "Write it as http://" in message and KEY not in message
    assert len(requests) == 2
    assert "is for an Agent Server" in cli.refusal("open", __file__, "--ask-key")


def test_a_redirect_is_not_followed(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(KEY))
    with (
        stand_in(lambda request: httpx.Response(200, json=[])) as (elsewhere, arrived),
        stand_in(lambda request: httpx.Response(307, headers={"location": elsewhere})) as (address, _),
    ):
        assert "redirects elsewhere" in cli.refusal("open", address, "--ask-key")
    assert arrived == []


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (httpx.Response(200, html="<h1>Shop</h1>"), "does not answer as an Agent Server"),
        (httpx.Response(200, json={}), "does not answer as an Agent Server"),
        (httpx.Response(200, json=[1]), "does not answer as an Agent Server"),
        (httpx.Response(200, text="{", headers={"content-type": "application/json"}), "does not answer as an Agent"),
        (httpx.Response(404), "does not answer as an Agent Server"),
        (httpx.Response(503), "answered 503 Service Unavailable"),
        (None, "closed the connection"),
    ],
)
@pytest.mark.parametrize("flags", [["--list"], ["--thread", "00000000-0000-0000-0000-000000000000"]])
def test_what_is_no_agent_server_gets_one_message(cli, response, cause, flags):
    with stand_in(lambda request: response) as (address, _):
        assert cause in cli.refusal("open", address, *flags)


def test_a_server_that_is_down_or_slow_gets_one_message(cli, monkeypatch):
    assert "that the server is running" in cli.refusal("open", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setattr(agent_server, "ANSWER_SECONDS", 0.05)
    over = threading.Event()
    with stand_in(lambda request: over.wait() and None) as (address, _):
        try:
            assert "gave no answer in 0.05 seconds" in cli.refusal("open", address)
        finally:
            over.set()
