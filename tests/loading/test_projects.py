"""People's own graphs: every form of target, and real agent libraries on a loopback model."""

import json

import pytest

import statereel
from tests.support.graphs import ONE_NODE, said
from tests.support.model_server import call

pytestmark = pytest.mark.slow

BUILDER = """
from contextlib import asynccontextmanager, contextmanager
from typing import TypedDict
from langchain_core.runnables import RunnableConfig
from langgraph.func import entrypoint
from langgraph.graph import START, StateGraph
from langgraph_sdk.runtime import ServerRuntime

class State(TypedDict, total=False):
    text: str

def make(text):
    return StateGraph(State).add_node("a", lambda state: {"text": text}).add_edge(START, "a")
"""
FORMS = {
    "compiled": "thing = make('ok').compile()",
    "uncompiled": "thing = make('ok')",
    "entrypoint": "@entrypoint()\ndef thing(given): return {'text': 'ok'}",
    "factory": "def thing(): return make('ok')",
    "config": "def thing(c: RunnableConfig): return make(c['configurable']['word'])",
    "runtime": "def thing(r: ServerRuntime): return make('ok' if r.store and r.execution_runtime else '')",
    "both": "async def thing(runtime, config): return make(config['configurable']['word']).compile()",
    "manager": "@contextmanager\ndef thing(config):\n    yield make('ok')",
    "async manager": "@asynccontextmanager\nasync def thing():\n    yield make('ok').compile()",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_graph_loads_twice(write, form):
    target = f"{write('forms.py', BUILDER + FORMS[form])}:thing"
    run = statereel.run(target, {}, config={"word": "ok"})
    assert run.output == run.invoke(at=0).output == {"text": "ok"}


PROJECT = {
    "src/agent/__init__.py": "",
    "src/agent/graph.py": """
        import os
        from typing import TypedDict
        from langgraph.graph import START, StateGraph
        from app import NAME
        from components.words import WORD
        from .tools import shout

        KEY = os.environ["PROJECT_KEY"]

        class State(TypedDict, total=False):
            text: str

        def speak(state, runtime):
            runtime.store.put(("notes",), "last", {"text": state["text"]})
            return {"text": shout(f"{NAME} {WORD} {KEY}")}

        graph = StateGraph(State).add_node(speak).add_edge(START, "speak").compile()
    """,
    "src/agent/tools.py": "shout = str.upper",
    "app/__init__.py": "NAME = 'own'",
    "components/words.py": "WORD = 'parts'",
    "components/__init__.py": "",
}
CONFIG = {
    "dependencies": [".", "langchain_openai"],
    "graphs": {
        "my agent": "./src/agent/graph.py:graph",
        "by module": {"path": "agent.graph:graph", "description": "d"},
    },
    "env": ".env",
    "store": {"index": {"dims": 3}},
    "auth": {"path": "./absent.py:auth"},
    "http": {},
    "checkpointer": {"ttl": {}},
}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_project_loads_with_its_env_path_store_and_packages(cli, write, tmp_path, monkeypatch, encoding, newline):
    for name, text in PROJECT.items():
        write(name, text)
    text = json.dumps(CONFIG, indent=2).replace('"graphs"', '"Graphs"')
    (tmp_path / "langgraph.json").write_text(f"\n{text}\n\n", encoding, newline=newline)
    (tmp_path / ".env").write_text('PROJECT_KEY="clé"\n\n# note\nexport OTHER=1\n', encoding, newline=newline)
    monkeypatch.chdir(tmp_path)
    assert [item["name"] for item in cli("graphs", "langgraph.json")] == ["my agent", "by module"]
    for name in CONFIG["graphs"]:
        assert cli("run", f"langgraph.json:{name}", "--prompt", "hi")["output"] == {"text": "OWN PARTS CLÉ"}
    assert "my agent, by module" in cli.refusal("run", "langgraph.json")
    (tmp_path / "langgraph.json").write_text(json.dumps(CONFIG | {"env": {"PROJECT_KEY": 7}}))
    assert cli("run", "langgraph.json:my agent", "--prompt", "hi")["output"] == {"text": "OWN PARTS 7"}


def test_saving_a_file_reloads_it_and_a_run_continues_with_the_new_code(cli, write, tmp_path, monkeypatch):
    write("helper.py", "WORD = 'old'")
    path = write("agent.py", "import helper\n" + ONE_NODE.format(body="return {'text': helper.WORD}"))
    monkeypatch.chdir(tmp_path)
    run = cli("run", "agent:graph", "--input", "{}")
    write("helper.py", "WORD = 'new'")
    monkeypatch.chdir("/")
    assert cli("continue", run["id"], "--at", 1)["output"]["text"] == "new"
    path.unlink()
    assert cli.values(run)["text"] == "old" and "agent" in cli.refusal("continue", run["id"], "--at", 1)


@pytest.mark.parametrize(
    ("source", "name", "told"),
    [
        (
            "x = 1\nimport not_installed_here",
            "graph",
            ["line 2", "import not_installed_here", "provides 'not_installed_here'"],
        ),
        ("import os\nkey = os.environ['NOT_SET_HERE']", "graph", ["line 2", "environment variable NOT_SET_HERE"]),
        ("def broken(:", "graph", ["line 1", "SyntaxError"]),
        ("import sys; sys.exit(3)", "graph", ["SystemExit"]),
        ("import os; os._exit(3)", "graph", ["exited with status 3", "had not started"]),
        (ONE_NODE.format(body="pass"), "State", ["'State'", "Its graphs: graph."]),
        (ONE_NODE.format(body="pass"), "second", ["is not a graph"]),
        ("x = 1", "x", ["defines no graph"]),
    ],
)
def test_a_target_that_does_not_load(cli, write, source, name, told):
    message = cli.refusal("run", f"{write('mine.py', source)}:{name}", "--input", "{}")
    assert [part for part in told if part not in message] == []


AGENTS = '''
from langchain.agents import create_agent

def add(a: int, b: int) -> int:
    """Add."""
    return a + b

def supervised(model):
    from langgraph_supervisor import create_supervisor
    return create_supervisor([create_agent(model, [add], name="math")], model=model)

def swarm(model):
    from langgraph_swarm import create_handoff_tool, create_swarm
    front = create_agent(model, [create_handoff_tool(agent_name="math")], name="front")
    return create_swarm([front, create_agent(model, [add], name="math")], default_active_agent="front")

def deep(model):
    from deepagents import create_deep_agent
    math = {"name": "math", "description": "Adds", "system_prompt": "Add.", "tools": [add]}
    return create_deep_agent(model, subagents=[math])
'''


def delegating(request):
    tools = {tool["function"]["name"] for tool in request["tools"]}
    called = {item["function"]["name"] for message in request["messages"] for item in message.get("tool_calls") or ()}
    is_math = "add" in tools
    plan = [("add", {"a": 1, "b": 2})] if is_math else [("write_file", {"file_path": "/n.txt", "content": "hi"})]
    plan += [] if is_math else [("transfer_to_math", {}), ("task", {"description": "1+2", "subagent_type": "math"})]
    for name, arguments in plan:
        if name in tools and name not in called:
            return call(name, **arguments)
    return {"content": f"First I was told: {next(m['content'] for m in request['messages'] if m['role'] == 'user')}"}


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    path = tmp_path_factory.mktemp("agents") / "agents.py"
    path.write_text(AGENTS)
    return path


@pytest.mark.parametrize("name", ["supervised", "swarm", "deep"])
def test_real_agents_record_edit_and_continue(cli, agents, server, name):
    server.reply = delegating
    run = cli("run", f"{agents}:{name}", "--prompt", "original", *server.flags)
    assert run["status"] == "done" and any(snapshot["path"] for snapshot in run["snapshots"])
    assert cli.values(run)["messages"] == run["output"]["messages"]
    assert [item for item in cli("check", run["id"]) if item["severity"] != "note"] == []
    subagents = ["--live", "task"] if name == "deep" else []
    for at in range(len(run["snapshots"]) - 1):
        assert said(cli("continue", run["id"], "--at", at, *subagents)["output"]) == said(run["output"])
    edited = cli("edit", run["id"], "--replace", run["output"]["messages"][0]["id"], "edited")
    assert edited["snapshots"][-1]["changes"][0]["replaced"] == [run["output"]["messages"][0]["id"]]
    after = cli("continue", run["id"], "--prompt", "again")["output"]
    assert said(after)[-1] == "First I was told: edited" and after.get("files") == run["output"].get("files")
