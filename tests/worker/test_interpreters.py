"""Graph code runs with the project's interpreter, which gets the statereel package and is left as it was."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import statereel
from statereel.storage import Store
from tests.support.environments import create, environment
from tests.support.folders import fingerprint
from tests.support.graphs import ONE_NODE, said
from tests.support.kills import is_gone, until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs links and signals")]
WHERE = "import sys\n" + ONE_NODE.format(body="return {'text': sys.prefix}")
MODELLED = """
from langgraph.graph import START, MessagesState, StateGraph

def graph(model):
    answer = lambda state: {"messages": [model.invoke(state["messages"])]}
    return StateGraph(MessagesState).add_node("answer", answer).add_edge(START, "answer")
"""


@pytest.fixture(autouse=True)
def nothing_active(monkeypatch, tmp_path):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def old():
    return environment("1.0").parents[1]


def site_packages(venv):
    return next(venv.glob("lib/*/site-packages"))


def like(venv, folder):
    """An environment of one's own to spoil, which sees the other's packages."""
    create(folder)
    (site_packages(folder) / "other.pth").write_text(str(site_packages(venv)))
    return folder


def prefix_of(run):
    return Path(run["output"]["text"])


def test_the_first_environment_that_has_langgraph_is_used_and_named(cli, write, old, tmp_path, monkeypatch):
    write("shop/pyproject.toml", "")
    target = f"{write('shop/src/agent.py', WHERE)}:graph"
    own = cli("run", target, "--input", "{}")
    assert (prefix_of(own), own["interpreter"]) == (Path(sys.prefix), None) and "statereel's own" in cli.stderr

    monkeypatch.setenv("VIRTUAL_ENV", str(old))
    venv = create(tmp_path / "shop" / ".venv").parents[1]
    assert prefix_of(cli("run", target, "--input", "{}")) == old
    assert "the active environment" in cli.stderr and f"{venv} has no LangGraph" in cli.stderr

    shutil.rmtree(venv)
    like(old, venv)
    run = cli("run", target, "--input", "{}")
    assert prefix_of(run) == venv and f"{venv}/bin/python (the project's .venv)" in cli.stderr
    assert run["interpreter"] == f"{venv}/bin/python" and run["versions"]["langgraph"].startswith("1.0.")
    assert f"langgraph {run['versions']['langgraph']}" in cli.text("show", run["id"])

    for named in (old, old / "bin" / "python", os.path.relpath(old)):
        assert prefix_of(cli("run", target, "--input", "{}", "--python", named)) == old
    assert prefix_of(cli("continue", own["id"], "--at", 1)) == Path(sys.prefix)


def test_a_venv_outside_the_project_is_not_the_projects(cli, write, old, tmp_path, monkeypatch):
    (tmp_path / ".venv").symlink_to(old)
    monkeypatch.chdir(write("shop/agent.py", WHERE).parent)
    assert cli("run", "agent.py:graph", "--input", "{}")["interpreter"] is None
    write("pyproject.toml", "")
    assert cli("run", "agent:graph", "--input", "{}")["interpreter"] == f"{tmp_path}/.venv/bin/python"
    write("shop/.git/HEAD", "")
    assert cli("run", "agent.py:graph", "--input", "{}")["interpreter"] is None


def test_a_demo_runs_on_our_own_python(cli, old, tmp_path):
    (tmp_path / ".venv").symlink_to(old)
    assert cli("run", "counter")["interpreter"] is None and cli.stderr == ""
    assert cli("run", "counter", "--python", old)["interpreter"] is None and "is a demo" in cli.stderr


def test_continuing_reuses_the_interpreter_of_the_snapshot(cli, write, old):
    write("agent.py", WHERE)
    assert cli("graphs", "agent.py", "--python", old)[0]["name"] == "graph" and str(old) in cli.stderr
    run = cli("run", "agent.py:graph", "--input", "{}", "--python", old)
    edited = cli("edit", run["id"], "--at", 1, "--update", '{"n": 5}')
    assert edited["versions"] == run["versions"]
    assert prefix_of(cli("continue", edited["id"])) == old and "was made on" not in cli.stderr
    assert prefix_of(cli("continue", run["id"], "--at", 1, "--graph", "agent:graph")) == old

    moved = cli("continue", run["id"], "--input", "{}", "--python", sys.executable)
    assert prefix_of(moved) == Path(sys.prefix) and f"made on LangGraph {run['versions']['langgraph']}" in cli.stderr
    assert "From snapshot 3 on python" in cli.text("show", run["id"])
    assert prefix_of(cli("continue", run["id"], "--at", 1)) == old
    assert prefix_of(cli("continue", run["id"], "--at", 4)) == Path(sys.prefix)


def test_a_run_from_before_interpreters_were_recorded_continues_in_its_project(cli, write, old, tmp_path):
    write("agent.py", WHERE)
    run = statereel.load(cli("run", "agent.py:graph", "--input", "{}")["id"])
    run.id = run.tree = "rold"
    run.invocations[0].versions, run.table.unsaved = {}, dict(run.table.nodes)
    with Store() as store:
        store.add_finished_runs([run])
    (tmp_path / ".venv").symlink_to(old)
    assert prefix_of(cli("continue", "rold", "--at", 1)) == tmp_path / ".venv"


def test_an_interpreter_that_has_gone(cli, write, old, tmp_path):
    write("agent.py", WHERE)
    venv = like(old, tmp_path / "env")
    run = cli("run", "agent.py:graph", "--input", "{}", "--python", venv)
    shutil.rmtree(venv)
    for command in (["continue", run["id"], "--at", 1], ["edit", run["id"], "--update", "{}"]):
        assert f"{venv}/bin/python, which is gone" in (message := cli.refusal(*command)) and "--python" in message
    assert prefix_of(cli("continue", run["id"], "--at", 1, "--python", old)) == old


def test_a_file_neither_holds_nor_supplies_an_interpreter(cli, write, old, tmp_path):
    write("agent.py", ONE_NODE.format(body="pass"))
    run = cli("run", "agent.py:graph", "--input", "{}", "--python", old)
    for name in ("run.html", "run.json", "run.py", "run.reel"):
        cli("export", run["id"], "--to", name)
        assert old.parent.name.encode() not in (tmp_path / name).read_bytes()
    [opened] = cli("open", "run.reel")
    assert cli("show", opened["id"])["versions"] == run["versions"]
    assert cli("continue", opened["id"], "--at", 1, "--graph", "agent.py:graph")["interpreter"] is None


def claiming(folder, langgraph=None, python=None):
    packages = site_packages(create(folder).parents[1])
    if langgraph:
        (packages / f"langgraph-{langgraph}.dist-info").mkdir()
        (packages / f"langgraph-{langgraph}.dist-info" / "METADATA").write_text(f"Version: {langgraph}\n")
    if python:
        (packages / "older.pth").write_text(f"import sys; sys.version_info = {python}\n")
    return folder


@pytest.mark.parametrize(
    ("make", "told"),
    [
        (lambda path: path, "there is no Python at"),
        (lambda path: "", "there is no Python at"),
        (lambda path: path.parent, "there is no Python at"),
        (lambda path: path.with_name("agent.py"), "is not a Python that can be run"),
        (lambda path: shutil.which("true"), "did not answer as a Python does"),
        (claiming, "has no LangGraph"),
        (lambda path: claiming(path, "0.5.4"), "has LangGraph 0.5.4, and statereel needs 0.6"),
        (lambda path: claiming(path, "1.0.1", (3, 10, 4)), "is Python 3.10.4, and statereel needs 3.11"),
        (lambda path: claiming(path, "1.0.1"), "LangGraph cannot be imported"),
    ],
)
def test_an_interpreter_that_cannot_run_a_graph(cli, write, tmp_path, make, told):
    write("agent.py", WHERE)
    message = cli.refusal("run", "agent.py:graph", "--input", "{}", "--python", make(tmp_path / "env"))
    assert told in message and "--python" in message


def test_a_projects_langgraph_that_is_too_old_is_not_passed_over(cli, write, tmp_path):
    write("agent.py", WHERE)
    claiming(tmp_path / ".venv", "0.2.76")
    assert "0.2.76" in cli.refusal("run", "agent.py:graph", "--input", "{}")


def test_the_model_switch_without_langchain_openai_and_with_an_older_one(cli, write, old, server):
    write("agent.py", MODELLED)
    command = ["run", "agent.py:graph", "--prompt", "Hi", *server.flags, "--python"]
    assert f"needs langchain-openai, which {old}" in cli.refusal(*command, old)
    run = cli(*command, environment("0.6", "langchain-openai<0.4"))
    assert said(run["output"])[-1] == "The server heard: Hi"
    assert set(server.requests[0]) <= {"messages", "model", "stream"}


SEEING = """
import json, os, subprocess, sys
from importlib.util import find_spec

def look():
    names = ["statereel", "app", "pages", "components", "psutil", "dotenv", "platformdirs", "boot", "process"]
    child = "import json, os, sys; print(json.dumps([sys.prefix, sys.path, sys.pycache_prefix, list(os.environ)]))"
    return json.dumps({
        "found": {name: spec.origin for name in names if (spec := find_spec(name))},
        "child": json.loads(subprocess.check_output(["python", "-B", "-c", child])),
        "key": os.environ["SHOP_KEY"],
    })
"""


def test_a_project_gets_our_package_alone_and_stays_as_it_was(write, old, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    write("shop/agent.py", SEEING + ONE_NODE.format(body="return {'text': look()}"))
    write("shop/.env", "SHOP_KEY='a b'")
    shop = write("shop/langgraph.json", '{"graphs": {"shop": "agent.py:graph"}, "env": ".env"}').parent
    venv = like(old, shop / ".venv")
    write(site_packages(venv) / "statereel" / "__init__.py", "raise SystemExit('another statereel')")
    write(site_packages(venv) / "talks.pth", "import sys; sys.flags.safe_path and print('Welcome', flush=True)")
    before = fingerprint(shop), fingerprint(old)

    command = [sys.executable, "-m", "statereel", "run", shop / "langgraph.json", "--input", "{}", "--json"]
    seen = json.loads(json.loads(subprocess.check_output(command, env=os.environ))["output"]["text"])
    assert (fingerprint(shop), fingerprint(old)) == before
    assert (seen["found"], seen["key"]) == ({"statereel": statereel.__file__}, "a b")
    prefix, path, bytecode, variables = seen["child"]
    bare = subprocess.check_output([venv / "bin" / "python", "-B", "-c", "import sys; print(sys.path)"], text=True)
    assert (Path(prefix), f"{path}\n", bytecode) == (venv, bare, None)
    assert set(variables) - set(os.environ) <= {"VIRTUAL_ENV", "SHOP_KEY", "LC_CTYPE"}
    compiled = {path.name.partition(".")[0] for path in (tmp_path / "cache").rglob("*.pyc")}
    assert "agent" in compiled and "argparse" not in compiled  # what came with bytecode is not compiled again


def test_saving_twice_in_a_second_reloads_in_a_projects_environment(cli, write, old):
    for second, word in enumerate(["one", "two"], 1):
        path = write("agent.py", ONE_NODE.format(body=f"return {{'text': '{word}'}}"))
        os.utime(path, ns=(second, 10**18 + second))
        assert cli("run", "agent.py:graph", "--input", "{}", "--python", old)["output"]["text"] == word


def test_our_own_app_py_does_not_shadow_a_projects_app_folder(cli, write):
    write("app/words.py", "WORD = 'theirs'")
    write("app/agent.py", "from app.words import WORD\n" + ONE_NODE.format(body="return {'text': WORD}"))
    for target in ("app/agent.py:graph", "app.agent:graph"):
        assert cli("run", target, "--input", "{}")["output"]["text"] == "theirs"


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_pool_that_outlives_its_worker_is_ended(write, tmp_path, start):
    body = (
        f"pool = futures.ProcessPoolExecutor(1, multiprocessing.get_context({start!r})); "
        "open('pid', 'w').write(str(pool.submit(os.getpid).result())); os.kill(os.getpid(), 9)"
    )
    write("agent.py", "import multiprocessing\nfrom concurrent import futures\n" + ONE_NODE.format(body=body))
    command = [sys.executable, "-m", "statereel", "run", "agent.py:graph", "--input", "{}", "--json"]
    done = subprocess.run(command, capture_output=True, timeout=120)
    assert (done.returncode, json.loads(done.stdout)["error"]["type"]) == (1, "WorkerExit")
    child = int((tmp_path / "pid").read_text())
    until(lambda: not psutil.pid_exists(child) or is_gone(psutil.Process(child)))
