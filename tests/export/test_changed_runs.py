"""Exports of runs that have tries, changed requests or a swapped model."""

import gzip
import json
import os
import re
import subprocess
import sys
from base64 import b64decode
from dataclasses import dataclass, field

import pytest

import statereel
from statereel.errors import Refused
from statereel.export import FORMATS, ScrubOptions
from statereel.export.redaction.scrub import scrubbed
from statereel.model.compare import Side, differing_settings
from statereel.model.experiments import Sample
from statereel.model.python_source import invocation_python
from statereel.model.reel_format import checksum
from statereel.scripting import ChangedRequests
from statereel.testing import assert_replays
from tests.support.exports import everything_in, unpacked
from tests.support.providers import Failure, Providers, Reply

KEY = "Zq7Kx9Wm2Vb4Np8Rt5Lc"
AGENT = """
from langchain_core.messages import SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph

model = ChatOpenAI(model="own", base_url={url!r}, max_retries=0{key})

class State(MessagesState):
    customer: str

{kind}def talk(state):
    system = SystemMessage(f"Be brief. You serve {{state['customer']}}.")
    draft = {call}([system, *state["messages"]])
    return {{"messages": [{call}([system, *state["messages"], draft])]}}

builder = StateGraph(State).add_node(talk).add_edge(START, "talk")
graph = builder.add_conditional_edges("talk", lambda state: "talk" if len(state["messages"]) < 4 else END).compile()
"""


@pytest.fixture
def provider():
    with Providers(lambda request: Reply(f"Reply to {len(json.dumps(request.body['messages']))} characters")) as server:
        yield server


@pytest.fixture
def recorded(provider, tmp_path):
    """Records three steps, each of which calls the model twice."""

    def record(customer="Wilhelmina Okonkwo", is_async=False, has_key=True, **options):
        kind, call = ("async ", "await model.ainvoke") if is_async else ("", "model.invoke")
        path = tmp_path / f"agent_{provider.server_port}.py"
        path.write_text(AGENT.format(url=f"{provider.url}/v1", key=", api_key='none'" * has_key, kind=kind, call=call))
        run = statereel.run(f"{path}:graph", {"messages": [("user", "Hello")], "customer": customer}, **options)
        assert run.status == "done", run.error
        run.spec = f"{path}:graph"
        return run

    return record


def taken(provider):
    """Returns the model and the messages of each request since the last time."""
    sent = [(request.body["model"], request.body["messages"]) for request in provider.requests]
    provider.requests.clear()
    return sent


def other_model(provider):
    return {"model": "other", "base_url": f"{provider.url}/v1"}


def opened_elsewhere(path, monkeypatch):
    monkeypatch.setenv("STATEREEL_HOME", str(path.parent / "elsewhere"))
    return statereel.load(path)


def tamper(path, change, position=-1):
    header, _, text = gzip.decompress(path.read_bytes()).partition(b"\n")
    change((body := json.loads(text))["runs"][position])
    text = json.dumps(body).encode()
    path.write_bytes(gzip.compress(json.dumps(json.loads(header) | {"sha256": checksum(text)}).encode() + b"\n" + text))


def test_tries_and_changes_survive_each_format(recorded, provider, tmp_path, monkeypatch, cli):
    run = recorded()
    branch = run.invoke(at=2, call=1, rewrite=("brief", "wordy"), **other_model(provider))
    provider.reply = Reply("Only tried")
    tried = branch.resend(system="Rhyme.", **other_model(provider))
    cli("delete", run.id)
    for suffix in (".reel", ".html", ".json"):
        branch.export(tmp_path / f"out{suffix}")
    [experiment] = json.loads((tmp_path / "out.json").read_text())["experiments"]
    assert experiment["samples"][0] | {"id": experiment["id"]} == tried
    page = json.loads(
        gzip.decompress(b64decode(re.search(r'"main"\), "(.*)"', (tmp_path / "out.html").read_text())[1]))
    )
    [shown] = page["runs"][branch.id]["experiments"]
    assert "Only tried" in page["nodes"][shown["samples"][0]["reply"]][1]

    taken(provider)
    opened = opened_elsewhere(tmp_path / "out.reel", monkeypatch)
    [kept] = opened.experiments
    assert opened.view(kept.last_call().reply)["content"] == "Only tried"
    assert kept.variants[0].change.endpoint.is_uncalled
    assert opened.invocations[-1].request_changes == branch.invocations[-1].request_changes
    again = opened.replay(run.spec)
    assert (again.report, again.status, taken(provider)) == ("", "done", [])
    for foreign in (opened, again):
        with pytest.raises(Refused, match="may not call that model"):
            foreign.export(tmp_path / "foreign.py", graph=run.spec)
    opened.invoke(at=2, graph=run.spec)
    assert {model for model, _ in taken(provider)} == {"own"}


@pytest.mark.parametrize("params", [{"model": "dear"}, {"extra_body": {"model": "dear"}}])
def test_a_reel_cannot_choose_a_model_by_a_parameter(recorded, provider, tmp_path, monkeypatch, params):
    run = recorded()
    run.invoke(at=1, param={"temperature": 0}).export(path := tmp_path / "out.reel")
    tamper(path, lambda item: item["invocations"][-1]["request_changes"][0].update(params=params))
    taken(provider)
    went_on = opened_elsewhere(path, monkeypatch).invoke(at=2, graph=run.spec)
    assert "cannot be changed as a parameter" in went_on.error.message
    assert taken(provider) == []


def test_a_reel_with_a_broken_try_is_refused(recorded, tmp_path):
    run = recorded()
    run.resend()
    for spoil in (
        lambda item: item.update(at=99),
        lambda item: item.update(at=0),
        lambda item: item.update(call=-1),
        lambda item: item.update(variants=[]),
        lambda item: item["variants"][0].pop("sent"),
        lambda item: item["samples"][0].update(variant=-1),
        lambda item: item["samples"][0].update(reply="#missing"),
    ):
        run.export(path := tmp_path / "out.reel")
        tamper(path, lambda item, spoil=spoil: spoil(item["experiments"][0]))
        with pytest.raises(Refused, match="damaged"):
            statereel.load(path)


@pytest.mark.parametrize("suffix", FORMATS)
def test_pieces_of_secrets_and_redacted_values_are_removed(recorded, provider, tmp_path, suffix):
    run = recorded(customer=f"Wilhelmina Okonkwo, api_key={KEY}")
    pieces = [("serve Wilh", "help Wilh"), ("konkw", "KONKW"), ("Wm2Vb4", "Wm2Vb4!")]
    branch = run.invoke(at=1, rewrite=pieces, param={"user": "password=Hx83jdQ0plm"})
    provider.reply = Reply("Dear Wilhelmina Okonkwo")
    branch.resend(at=1, rewrite=pieces, param={"user": "api_key=Bv61mmZ7tty"})
    provider.reply = Failure(400, f"No {KEY} here")
    branch.resend(system=f"Use {KEY}")
    branch.export(path := tmp_path / f"out{suffix}", redact=["customer"])
    assert re.findall(r"wilh|konkw|Wm2Vb4|Hx83jd|Bv61mm|Zq7Kx", everything_in(path), re.IGNORECASE) == []
    assert ("Dear [redacted]" if suffix == ".csv" else "help [redacted]") in everything_in(path)
    if suffix == ".reel":
        opened = statereel.load(path)
        assert (opened.cause, len(opened.experiments)) == ("changed the request", 2)


@pytest.mark.parametrize("suffix", [".reel", ".html", ".json"])
@pytest.mark.parametrize("is_saved_data", [False, True])
def test_redacting_the_messages_removes_tried_replies(recorded, provider, tmp_path, cli, suffix, is_saved_data):
    if is_saved_data:
        chat = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Good day"}]
        (tmp_path / "chat.json").write_text(json.dumps(chat))
        run = statereel.load(cli("open", tmp_path / "chat.json")[0]["id"])
    else:
        run = recorded().invoke(at=1, system="Rhyme.")
    provider.reply = Reply("A private paraphrase")
    run.resend(rewrite=("Hello", "Hi there"), **other_model(provider))
    run.export(path := tmp_path / f"out{suffix}", redact=["messages"])
    assert re.findall("Hello|paraphrase", everything_in(path)) == []
    if suffix == ".reel":
        assert len(statereel.load(path).experiments) == 1


@dataclass
class SampleWithMore(Sample):
    label: str = ""
    calls: list = field(default_factory=list)


def test_any_field_of_an_experiment_is_cleaned_and_checked(recorded):
    run = recorded()
    run.resend()
    run = statereel.load(run.id)
    [experiment] = run.experiments
    experiment.samples = [SampleWithMore(label="konkwo was served", calls=[experiment.last_call()])]
    experiment.variants[0].name = "for WilhelminaÖkonkwo only"
    clean = scrubbed([run], ScrubOptions(["customer"]))
    assert clean.runs[0].experiments[0].samples[0].label == "[redacted] was served"
    assert "You serve Wilh" not in unpacked(FORMATS[".reel"].write(clean.runs), ".reel")
    assert "an experiment or one of its samples" in "".join(clean.warnings)


def test_a_changed_run_is_no_test_of_the_code(recorded, tmp_path):
    run, path = recorded(), tmp_path / "test_it.py"
    branch = run.invoke(at=1, rewrite=("brief", "wordy"))
    told = r"(?s)-Be brief.*\+Be wordy.*Make the change in your source"
    with pytest.raises(Refused, match=told):
        branch.export(path, form="pytest")
    assert not list(tmp_path.glob("test_it*"))
    branch.export(path.with_suffix(".reel"))
    with pytest.raises(AssertionError, match=told):
        assert_replays(path, run.spec)


def test_a_saved_test_says_which_model_answered(recorded, provider, tmp_path, cli):
    run, path = recorded(), tmp_path / "test_it.py"
    run.export(path, form="pytest")
    plain = path.read_text() + "# mine\n"
    path.write_text(plain)
    name = 'odd"""\\N'
    swapped = run.invoke(at=1, **other_model(provider) | {"model": name})
    swapped.export(path, form="pytest")
    exec(path.read_text(), module := {})
    assert f"came partly from {name!r}," in module["__doc__"]
    module["__file__"] = str(path)
    module["test_it"]()
    with pytest.raises(AssertionError, match="came partly from"):
        assert_replays(path, changed_source(run, tmp_path))
    run.export(path, form="pytest")
    assert path.read_text() == plain


def changed_source(run, tmp_path):
    source = (tmp_path / run.spec.removesuffix(":graph")).read_text()
    exec(source.replace("Be brief", "Be terse"), module := {"__name__": __name__})
    return module["graph"]


def run_script(run, tmp_path):
    run.export(path := tmp_path / "again.py")
    assert "this script needs statereel" in path.read_text()
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("is_async", [False, True])
def test_a_script_sends_what_a_changed_run_sent(recorded, provider, tmp_path, is_async):
    run = recorded(is_async=is_async)
    first_step = taken(provider)[:2]
    run = run.invoke(at=1, call=1, rewrite=("brief", 'wordy """ \\'), pause_before="talk")
    while run.status == "paused" and len(provider.requests) < 4:
        run = run.invoke(pause_before="talk")
    run.invoke(system="Rhyme.", **other_model(provider))
    sent = taken(provider)
    assert sent[0] == first_step[0]
    assert ["wordy" in messages[0]["content"] for _, messages in sent] == [False, True, False, False, False, False]
    assert [model for model, _ in sent] == ["own"] * 4 + ["other"] * 2
    run_script(statereel.load(run.id), tmp_path)
    assert taken(provider) == sent


def test_a_script_of_a_swapped_run_needs_no_key_for_the_graphs_own_model(recorded, provider, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    run = recorded(has_key=False, **other_model(provider))
    sent = taken(provider)
    run_script(run, tmp_path)
    assert taken(provider) == sent


def test_the_snippet_and_the_settings_show_a_change_and_a_swap(recorded, provider, tmp_path):
    from langgraph.checkpoint.memory import InMemorySaver

    run = recorded()
    taken(provider)
    branch = run.invoke(at=1, call=1, rewrite=("serve", "help"), **other_model(provider))
    settings = differing_settings(Side(run, run.at()), Side(branch, branch.at()))
    assert (settings["model"][1]["model"], settings["request"][1][0]["for"]) == ("other", "one call of talk")
    sent = taken(provider)
    exec((tmp_path / run.spec.removesuffix(":graph")).read_text(), module := {"__name__": __name__})
    graph, config = module["builder"].compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
    graph.invoke(run.snapshots[0].values, config, interrupt_before="*")
    exec(invocation_python(branch, branch.invocations[-1]), {"graph": graph, "config": config})
    assert taken(provider) == sent


@pytest.mark.parametrize("change", [{"rewrite": []}, {"rewrites": "brief"}])
def test_a_mistyped_change_is_refused(change):
    with pytest.raises(Refused, match="change"):
        ChangedRequests(change)


NESTED = """
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send

model = ChatOpenAI(model="own", base_url={url!r}, api_key="none")

def talk(state):
    return {{"messages": [model.invoke([("system", "Be brief."), *state["messages"]])]}}

inner = StateGraph(MessagesState).add_node(talk).add_edge(START, "talk").compile()
graph = StateGraph(MessagesState).add_node("worker", inner).add_conditional_edges(
    START, lambda state: [Send("worker", {{"messages": [("user", name)]}}) for name in "ab"]
).compile()
"""


def test_a_script_changes_only_one_of_two_parallel_subgraph_calls(provider, tmp_path):
    (path := tmp_path / "nested_agent.py").write_text(NESTED.format(url=f"{provider.url}/v1"))
    run = statereel.run(f"{path}:graph", {"messages": []})
    at = next(snapshot.index for snapshot in run.snapshots if snapshot.calls and snapshot.sends == [1])
    branch = run.invoke(at=at, call=0, rewrite=("brief", "wordy"))
    taken(provider)
    run_script(branch, tmp_path)
    sent = sorted([message["content"] for message in messages] for _, messages in taken(provider))
    assert sent == [["Be brief.", "a"], ["Be wordy.", "b"]]


def test_a_script_gives_a_factory_the_providers_model(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    statereel.run("calculator", model="openai:named").export(path := tmp_path / "again.py")
    sent = taken(provider)
    subprocess.run([sys.executable, path], check=True, capture_output=True)
    assert taken(provider) == sent != []
