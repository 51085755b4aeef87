"""Targets that are calls, and the parameters of a factory that are filled in."""

import json
import subprocess
import sys
from uuid import uuid4

import pytest

import statereel
from statereel.project.targets import parse_target, split_spec

SERVICE = """
from __future__ import annotations
from contextlib import asynccontextmanager
from typing import Any, TypedDict
import anyio
from langchain_core.runnables import RunnableConfig
from langchain_core.stores import BaseStore as DocumentStore
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.types import interrupt

class State(TypedDict, total=False):
    value: Any
    n: int

def says(*words, **compiled):
    def tell(state):
        return {"value": [*words, state["n"]]}
    builder = StateGraph(State).add_sequence([("count", lambda state: {"n": 1}), ("tell", tell)])
    return builder.add_edge(START, "count").compile(**compiled)

def given(checkpointer, store):
    return isinstance(checkpointer, BaseCheckpointSaver) and isinstance(store, BaseStore)

def build(tenant, checkpointer, store=None, *, limits=()):
    return says(tenant, list(limits), given(checkpointer, store), checkpointer=checkpointer, store=store)

def typed_graph(saver: BaseCheckpointSaver, memory: BaseStore | None = None):
    return says(given(saver, memory))

def namesakes(store: str | None = None, checkpointer: bool = False, documents: DocumentStore | None = None):
    return says(store, checkpointer, documents)

def settings(tenant, config: RunnableConfig, runtime):
    return says(tenant, config["configurable"].get("user"), isinstance(runtime.store, BaseStore))

class Agent:
    def __init__(self, name="plain", config=None, store=None):
        self.name, self.store = name, store
        self.graph = says(name, config)

    @classmethod
    async def create(cls, name):
        return cls(name)

    async def create_graph(self, checkpointer):
        return says(self.name, given(checkpointer, self.store), checkpointer=checkpointer)

    def chat(self, model):
        return says(self.name, model.model_name)

def make_agent(name) -> Agent:
    return Agent(name)

ready = Agent("ready")

@asynccontextmanager
async def opened(tenant, checkpointer, store):
    async with anyio.create_task_group():
        yield says(tenant, given(checkpointer, store))

def factory_for(tenant):
    return lambda checkpointer, store: says(tenant, given(checkpointer, store))

def nested(checkpointer):
    inner = StateGraph(State).add_node("ask", lambda state: {"value": interrupt("Go?")}).add_edge(START, "ask")
    outer = StateGraph(State).add_node("inner", inner.compile(checkpointer=checkpointer))
    return outer.add_edge(START, "inner").compile(checkpointer=checkpointer)

KEPT = {}

def kept(store):
    def keep(state, runtime):
        runtime.store.put(("user",), str(len(runtime.store.search(("user",)))), {})
        return {"n": len(runtime.store.search(("user",)))}
    return KEPT.setdefault("graph", StateGraph(State).add_node(keep).add_edge(START, "keep").compile(store=store))

class Context(TypedDict, total=False):
    user: str

def configured(store):
    def look(state, config: RunnableConfig, runtime):
        seen = [config["metadata"].get("tenant"), config["configurable"].get("mood"), dict(runtime.context)]
        seen.append(len(store.search(("runs",))))
        store.put(("runs",), str(seen[-1]), {})
        return {"value": seen}
    return StateGraph(State, context_schema=Context).add_node(look).add_edge(START, "look")

def remembering(store):
    store.put(("user",), "drink", {"likes": "water"})
    def keep(state):
        store.put(("user",), "drink", {"likes": "tea"})
    def recall(state):
        return {"value": store.get(("user",), "drink").value}
    return StateGraph(State).add_sequence([keep, recall]).add_edge(START, "keep").compile()
"""


@pytest.fixture
def service(write, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    return write(f"service_{uuid4().hex}.py", SERVICE)


def script_value(run, tmp_path):
    run.export(path := tmp_path / "again.py")
    done = subprocess.run([sys.executable, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["value"]


@pytest.mark.parametrize(
    ("spec", "split"),
    [
        ('app.py:build("a.py:b")', ("app.py", 'build("a.py:b")', True)),
        ('pkg.app:build("a.py:b")', ("pkg.app", 'build("a.py:b")', False)),
        ('a:Agent("conf.json:x").graph', ("a", 'Agent("conf.json:x").graph', False)),
        ("pkg.app:graphs.json", ("pkg.app", "graphs.json", False)),
        (r'C:\apps (old)\app.py:build("D:")', (r"C:\apps (old)\app.py", 'build("D:")', True)),
        ("C:app.py", ("C:app.py", None, True)),
        ("v:2/app.py:graph", ("v:2/app.py", "graph", True)),
        ("langgraph.json:my-agent (new)", ("langgraph.json", "my-agent (new)", True)),
    ],
)
def test_colons_and_suffixes_in_arguments_and_paths_do_not_move_the_split(spec, split):
    assert split_spec(spec) == split


@pytest.mark.parametrize(
    ("expression", "told"),
    [
        ('build("acme")', ["acme", [], True]),
        ("build(limits=[1, -2.5, {'a': None}], tenant='a.py:b')", ["a.py:b", [1, -2.5, {"a": None}], True]),
        ('build("acme", store=None)', ["acme", [], False]),
        ("typed_graph", [True]),
        ("namesakes", [None, False, None]),
        ('settings("acme")', ["acme", "ada", True]),
        ("Agent().create_graph", ["plain", True]),
        ('Agent("x").create_graph()', ["x", True]),
        ('Agent(name="x").graph', ["x", None]),
        ('Agent.create("late").graph', ["late", None]),
        ("ready.graph", ["ready", None]),
        ('opened("acme")', ["acme", True]),
        ('factory_for("acme")()', ["acme", True]),
    ],
)
def test_a_call_gets_its_literals_and_what_it_leaves_out(service, expression, told):
    run = statereel.run(f"{service}:{expression}", {}, config={"user": "ada"})
    assert run.output["value"] == [*told, 1]
    assert statereel.load(run.id).edit({"n": 7}, at=1).invoke().output["value"] == [*told, 7]


@pytest.mark.parametrize(
    "expression", ['settings("a\\"b")', 'Agent.create("late").graph', "Agent().create_graph", 'opened("a")']
)
def test_the_script_makes_the_same_calls(service, tmp_path, expression):
    run = statereel.run(f"{service}:{expression}", {}, config={"user": "ada"}).edit({"n": 7}, at=1).invoke()
    assert script_value(run, tmp_path) == run.output["value"]


def test_the_command_line_takes_calls_in_files_modules_and_projects(cli, service, write, tmp_path):
    call = 'build("http://a/b.py:c")'
    write("langgraph.json", json.dumps({"graphs": {"shop": f"./{service.name}:{call}"}}))
    for target in (f"{service.name}:{call}", f"{service.stem}:{call}", "langgraph.json:shop"):
        assert [row["target"] for row in cli("graphs", target)] == [target]
        run = cli("run", target, "--input", "{}")
        branch = cli("continue", cli("edit", run["id"], "--at", 1, "--update", '{"n": 7}')["id"])
        assert branch["output"]["value"] == ["http://a/b.py:c", [], True, 7]
    other = cli("continue", run["id"], "--at", 1, "--graph", f'{service}:build("other")')
    assert other["output"]["value"][0] == "other"
    assert script_value(statereel.load(branch["id"]), tmp_path) == branch["output"]["value"]


@pytest.mark.parametrize("expression", ['Agent("x").chat', 'Agent.create("x").chat()', 'make_agent("x").chat'])
def test_a_method_with_a_model_parameter_gets_the_switch(service, server, expression):
    with pytest.raises(statereel.Refused, match="needs a model"):
        statereel.run(f"{service}:{expression}", {})
    run = statereel.run(f"{service}:{expression}", {}, base_url=server.url, model="mine")
    assert run.invoke(at=1).output["value"] == ["x", "mine", 1]


def test_a_subgraph_compiled_with_the_given_checkpointer_is_recorded_and_resumed(service):
    run = statereel.run(f"{service}:nested", {})
    assert run.status == "paused"
    for answer in ("yes", "no"):
        done = run.invoke(resume=answer)
        assert done.output == {"value": answer}
        assert [(s.path, s.nodes) for s in done.snapshots if s.nodes] == [(["inner"], ["ask"]), ([], ["inner"])]


def test_a_factory_that_keeps_its_graph_gets_the_store_as_it_was_at_the_cursor(service):
    run = statereel.run(f"{service}:kept", {})
    assert run.output == run.invoke(at=0).output == {"n": 1}


def test_the_script_has_the_whole_config_the_mirrored_context_and_the_starting_store(service, write, tmp_path):
    project = write("langgraph.json", json.dumps({"graphs": {"shop": f"./{service.name}:configured"}}))
    config = {"metadata": {"tenant": "acme"}, "user": "ada"}
    for _ in range(2):
        run = statereel.run(project, {}, config=config, context={"mood": "calm"})
    told = ["acme", "calm", {"user": "ada", "mood": "calm"}, 1]
    assert script_value(run, tmp_path) == run.output["value"] == told


def test_a_store_that_the_factory_seeds_and_only_closures_hold_is_as_it_was_on_continuing(service):
    run = statereel.run(f"{service}:remembering", {})
    assert run.output == run.invoke(at=1).output == {"value": {"likes": "tea"}}


@pytest.mark.parametrize(
    ("expression", "told"),
    [
        ("build(acme)", "acme is not a literal.*quotes"),
        ("build(open('touched', 'w'))", "not a literal"),
        ("build(f'{1}')", "not a literal"),
        ("build(*['a'])", "not a literal"),
        ("build(**{'tenant': 'a'})", "unpacks"),
        ("build(tenant='a', tenant='b')", "twice|Cannot read"),
        ("build('a'", "Cannot read"),
        ("graphs['a']", "Cannot read"),
        ("(lambda: 1)()", "Cannot read"),
        ("a.b; c", "Cannot read"),
    ],
)
def test_anything_but_names_and_literals_is_refused_before_the_import(write, expression, told):
    with pytest.raises(statereel.Refused, match=told):
        parse_target(f"{write('app.py', '')}:{expression}")


@pytest.mark.parametrize(
    ("expression", "told"),
    [
        ("build", r'needs tenant\. .*build\(tenant="…"\)'),
        ("build('a', tennant='b')", "tennant.*Its parameters: tenant, checkpointer, store, limits"),
        ("Agent", r"Try Agent\(\)\.create_graph"),
        ("Agent()", r"Try Agent\(\)\.create_graph or Agent\(\)\.graph"),
        ("Agent().creat_graph", "Did you mean 'create_graph'"),
        ("Agent().name", "gives a value of type str"),
        ("ready.graph()", "Leave those parentheses out"),
        ("biuld('a')", "'biuld' in .* is not a graph. Its graphs: typed_graph"),
        ("build('a', limits=1)", r"(?s)Building .* failed.*line \d+.*TypeError"),
    ],
)
def test_a_call_that_leads_to_no_graph_says_what_would(service, expression, told):
    with pytest.raises(statereel.Refused, match=told):
        statereel.run(f"{service}:{expression}", {})


def test_a_file_alone_still_stands_for_the_graph_that_its_helper_made(service):
    service.write_text(SERVICE + "\nagent = says('made')\n")
    assert statereel.run(service, {}).output["value"] == ["made", 1]
