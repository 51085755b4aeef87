"""A run saved as a pytest file: it passes offline wherever the project is, and fails when the code changes."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import SecretStr
from uv import find_uv_bin

import statereel
from statereel.export import reel_writer
from statereel.storage import Store
from statereel.testing import assert_replays
from tests.support.environments import NO_BYTECODE, environment
from tests.support.graphs import said
from tests.support.refunds import AGENT, pytest_offline, refunding, run_here

PLANTED = {
    "node": ('["greeted"]', '["welcomed"]'),
    "reducer": ("operator.add", "lambda old, new: new + old"),
    "prompt": ("You handle refunds.", "You refuse refunds."),
}

COUNTING = """
from pathlib import Path
from typing import TypedDict

from langgraph.graph import START, StateGraph

STEP = int(Path("step.txt").read_text())


class State(TypedDict):
    n: int


def build(times=1):
    return StateGraph(State).add_node("add", lambda state: {"n": state["n"] + STEP * times}).add_edge(START, "add")


graph = build().compile()
"""

IDLE = """
from langgraph.graph import START, MessagesState, StateGraph

graph = StateGraph(MessagesState).add_node("idle", lambda state: {}).add_edge(START, "idle").compile()
"""


def save(cli, id, path, *more):
    path.parent.mkdir(parents=True, exist_ok=True)
    return cli("export", id, "--to", path, "--as", "pytest", *more)


@pytest.fixture(autouse=True)
def own_modules(tmp_path):
    """A project's modules are forgotten, so that the next test can use the same names."""
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.mark.slow
def test_reruns_refund_once_and_the_saved_test_catches_each_change(cli, server, write, tmp_path, home, monkeypatch):
    server.reply, ledger, project = refunding(), tmp_path / "ledger", tmp_path / "shop"
    monkeypatch.setenv("LEDGER", str(ledger))
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    source = write("shop/agent.py", AGENT.replace("URL", server.url)).read_text()
    monkeypatch.chdir(project)
    run = statereel.run("agent.py:graph", prompt="Refund order 7")
    edited = run.edit(replace=(run.output["messages"][0]["id"], "Refund order 7, please"), at=0)
    reruns = [edited.invoke(at=1, replay="tools") for _ in range(3)]
    assert [again.status for again in reruns] == ["done"] * 3
    assert len({said(again.output)[-1] for again in reruns}) == 3
    assert ledger.read_text() == "7\n"

    save(cli, reruns[-1].id, project / "tests" / "test_refund.py")
    # Each copy is the project, cloned elsewhere. They share one pytest, which is slow to start.
    for name, (old, new) in {"same": ("", ""), **PLANTED}.items():
        clone = shutil.copytree(project, tmp_path / "clones" / name, ignore=shutil.ignore_patterns("__pycache__"))
        (clone / "agent.py").write_text(source.replace(old, new))
    shutil.rmtree(project)
    monkeypatch.chdir(tmp_path)
    asked, unused = len(server.requests), tmp_path / "unused"

    def tested(**variables):
        options = ("--import-mode=importlib", "-rp", "clones")
        return pytest_offline(*options, cwd=tmp_path, STATEREEL_HOME=str(unused), **variables)[1]

    def reels():
        return {path.parts[-3]: path.read_bytes() for path in tmp_path.glob("clones/*/tests/*.reel")}

    before, printed = reels(), tested()
    assert "3 failed, 1 passed" in printed and "PASSED clones/same/" in printed, printed
    for line in ('- "greeted"', '+ "welcomed"', '+ "asked"', '- "You handle refunds."', '+ "You refuse refunds."'):
        assert line in printed
    assert "STATEREEL_ACCEPT=1" in printed and reels() == before
    assert "4 passed" in tested(STATEREEL_ACCEPT="1")
    assert {name for name, data in reels().items() if data != before[name]} == set(PLANTED)
    for name in PLANTED:
        run_here(tmp_path / "clones" / name / "tests/test_refund.py")
    assert (ledger.read_text(), len(server.requests), unused.exists()) == ("7\n", asked, False)


@pytest.mark.parametrize(
    "target", ["counting.py:graph", "counting.py", "counting:graph", "langgraph.json", "counting.py:build(times=2)"]
)
def test_each_kind_of_target_is_found_after_the_project_has_moved(cli, write, tmp_path, monkeypatch, target):
    write("old/counting.py", COUNTING)
    write("old/step.txt", "1")
    write("old/langgraph.json", '{"graphs": {"count": "./counting.py:graph"}}')
    monkeypatch.chdir(tmp_path / "old")
    monkeypatch.setattr(sys, "path", list(sys.path))
    run = statereel.run(target, {"n": 1})
    save(cli, run.id, tmp_path / "old/tests/deep/test_count.py")
    monkeypatch.chdir(tmp_path)
    test = (tmp_path / "old").rename(tmp_path / "new") / "tests/deep/test_count.py"
    assert str(tmp_path) not in test.read_text()
    del sys.modules["counting"]
    run_here(test)
    del sys.modules["counting"]
    write("new/step.txt", "5")
    with pytest.raises(AssertionError, match=rf"- {run.output['n']}\n +\+ \d"):
        run_here(test)
    assert Path.cwd() == tmp_path


@pytest.mark.parametrize("demo", ["calculator", "counter", "approval"])
def test_a_demo_is_saved_as_a_tidy_test_that_leaves_the_data_folder_alone(cli, tmp_path, demo):
    path = tmp_path / "test_My-demo.py"
    made = save(cli, statereel.run(demo).id, path)
    assert Path(made["reel"]).is_file() and len(path.read_text().splitlines()) < 45
    for command in (["check", "--select", "E,F,W,I,B,UP,N,PT"], ["format", "--check"]):
        subprocess.run([sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache", path], check=True)
    before = cli("runs")
    run_here(path)
    assert cli("runs") == before


def test_a_run_on_the_model_switch_is_replayed_without_its_server(server, tmp_path):
    run = statereel.run("calculator", base_url=server.url, model="tiny")
    assert "test_sum.reel" in run.export(tmp_path / "test_sum.py", form="pytest")[0]
    asked = len(server.requests)
    run_here(tmp_path / "test_sum.py")
    assert len(server.requests) == asked


PROGRAM = """
from typing import Any

from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel


class Order(BaseModel):
    count: int


class Receipt(BaseModel):
    each: int


class State(BaseModel):
    order: Order
    total: int = 0
    receipt: Any = None


@tool
def quote(each: int) -> Receipt:
    "Prices one."
    return Receipt(each=each)


def price(state, *, store):
    store.put(("sold",), "last", {"count": state.order.count})
    receipt = quote.invoke(store.get(("prices",), "tea").value)
    return {"total": state.total + state.order.count * receipt.each, "receipt": receipt}


store = InMemoryStore()
graph = StateGraph(State).add_node(price).add_edge(START, "price").compile(checkpointer=InMemorySaver(), store=store)

if __name__ == "__main__":
    store.put(("prices",), "tea", {"each": 3})
    for count in (1, 2):
        graph.invoke({"order": Order(count=count)}, {"configurable": {"thread_id": "t"}})
"""


def test_a_recorded_program_is_replayed_on_the_store_that_it_found_and_writes_none(cli, write, tmp_path, monkeypatch):
    write("till.py", PROGRAM)
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-m", "statereel", "record", "--", sys.executable, "till.py"], check=True)
    [run] = cli("runs")
    save(cli, run["id"], tmp_path / "test_till.py")
    run_here(tmp_path / "test_till.py")
    assert sys.modules["till"].store.get(("sold",), "last") is None


def test_a_run_of_a_graph_object_needs_its_graph_named(cli, tmp_path):
    from statereel.demos.counter import graph

    run, path = statereel.run(graph, statereel.run("counter").snapshots[0].values), tmp_path / "test_count.py"
    assert "--graph TARGET" in cli.refusal("export", run.id, "--to", path, "--as", "pytest")
    save(cli, run.id, path, "--graph", "counter")
    run_here(path)


BARE = """
import os

from langchain_core.language_models import FakeListChatModel
from langgraph.graph import START, MessagesState, StateGraph


def answer(state):
    return {"messages": [FakeListChatModel(responses=["**Hello**"]).invoke(state["messages"]), os.environ["WORD"]]}


graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
"""

IN_THIS_PROCESS = """
import sys
from importlib.util import find_spec


def test_the_graph_ran_here_and_nothing_else_was_brought_in():
    assert "bare" in sys.modules and "statereel" in sys.modules
    assert not any(map(find_spec, ["psutil", "dotenv", "platformdirs", "kingfisher_sdk", "typer", "components"]))
"""


@pytest.mark.slow
def test_it_runs_in_a_project_that_has_only_langgraph_and_pytest(cli, write, tmp_path, monkeypatch):
    python = environment("0.6", NO_BYTECODE, test_tools=True)
    write("bare.py", BARE)
    write(".env", "WORD=first")
    write("langgraph.json", '{"graphs": {"bare": "./bare.py:graph"}, "env": ".env"}')
    write("test_last.py", IN_THIS_PROCESS)
    (tmp_path / "statereel").mkdir()  # a folder that could be taken for the package
    monkeypatch.chdir(tmp_path)
    run = cli("run", "langgraph.json", "--prompt", "Hi", "--python", python)
    assert str(python) in " ".join(save(cli, run["id"], tmp_path / "test_bare.py")["report"])
    (tool := tmp_path / "tool").mkdir()
    root = str(Path(statereel.__file__).parents[1])
    main = f"import sys\nsys.path.insert(0, {root!r})\nfrom statereel.cli import main\nmain()\n"
    (command := tool / "statereel").write_text(f"#!{sys.executable}\n{main}")
    command.chmod(0o755)

    def tested(**variables):
        return pytest_offline(cwd=tmp_path, python=python, **{"PYTHONPATH": "", "PATH": ""} | variables)[1]

    assert "Install statereel as a tool, or set STATEREEL_COMMAND" in tested()
    write(".env", "WORD=second")
    assert '+ "second"' in (printed := tested(PATH=str(command.parent))) and "1 failed, 1 passed" in printed, printed
    assert "2 passed" in (printed := tested(STATEREEL_COMMAND=str(command), STATEREEL_ACCEPT="1")), printed
    assert statereel.load(tmp_path / "test_bare.reel").output["messages"][-1]["content"] == "second"


EARLIER_TEST = """from statereel.testing import assert_replays


def test_sum():
    assert_replays(
        __file__,
        graph="statereel.demos.counter:graph",
    )
"""


def test_the_test_of_an_earlier_release_still_runs_and_gets_a_new_reel(cli, write):
    path = write("test_sum.py", EARLIER_TEST)
    assert "was there already" in save(cli, statereel.run("counter").id, path)["report"][0]
    assert path.read_text() == EARLIER_TEST
    run_here(path)


REACHING_OUT = """
import subprocess

from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

asker = StateGraph(MessagesState).add_node("ask", lambda state: {"messages": [interrupt("Sure?")]})
asker = asker.add_edge(START, "ask").compile()


@tool
def delegate() -> str:
    "Asks."
    return asker.invoke({"messages": []})["messages"][-1].content


@tool
def look() -> int:
    "Is replayed, with the program that it starts."
    return subprocess.call(["git", "version"], stdout=subprocess.DEVNULL)


def work(state):
    subprocess.run(["uv", "--version"], executable=UV, capture_output=True)
    return {"messages": [str(look.invoke({}))]}


graph = StateGraph(MessagesState).add_node(work).add_node("hand_on", lambda state: {"messages": [delegate.invoke({})]})
graph = graph.add_edge(START, "work").add_edge("work", "hand_on").compile()
"""


def test_a_test_that_needs_something_to_run_live_says_what(write, tmp_path):
    graph = write("reaching_out.py", REACHING_OUT.replace("UV", repr(find_uv_bin())))
    run, path = statereel.run(graph, prompt="Hi").invoke(resume="Yes"), tmp_path / "test_out.py"
    assert 'add live=["delegate", "uv"] to it' in run.export(path, form="pytest")[-1]
    with pytest.raises(AssertionError, match="starts the program uv"):
        run_here(path)
    path.write_text(path.read_text().replace("# live=", "live="))
    assert "was there already" in run.export(path, form="pytest")[0]
    run_here(path)


def older_reel(run, tmp_path):
    """The run as a release that kept no replies would have written it."""
    with Store() as store:
        stored = store.load(run.id)
        stored.invocations[0].keeps_calls = False
        (tmp_path / "old.reel").write_bytes(reel_writer.write([stored]))
    return tmp_path / "old.reel"


def test_what_cannot_be_replayed_is_refused_and_nothing_is_written(cli, write, tmp_path):
    (folder := tmp_path / "tests").mkdir()

    def refusal(id, *more, name="test_it.py", form="pytest"):
        message = cli.refusal("export", id, "--to", folder / name, "--as", form, *more)
        assert list(folder.iterdir()) == []
        return message

    def opened(path):
        return cli("open", path)[0]["id"], "--graph", "calculator"

    run, keyed = statereel.run("calculator"), statereel.run("calculator", prompt="Use sk-Abc123def456ghi789jkl")
    keyed.export(tmp_path / "masked.reel")
    assert "--no-mask" in refusal(keyed.id)
    assert "view-only" in refusal(run.id, "--redact", "messages")
    assert "view-only" in refusal(run.id, "--redact-text", "plus")
    assert "view-only" in refusal(*opened(tmp_path / "masked.reel"))
    assert "read from saved data" in refusal(*opened(write("chat.json", '[{"role": "user", "content": "Hi"}]')))
    assert "kept the model's replies" in refusal(*opened(older_reel(run, tmp_path)))
    assert "has no answer" in refusal(statereel.run("calculator", replay="models").id)
    assert "used more than one graph" in refusal(run.invoke(prompt="Hello", graph=write("idle.py", IDLE)).id)
    run = statereel.run("calculator")
    assert "target holds" in refusal(run.id, "--graph", 'shop.agent:build(api_key="sk-Abc123def456ghi789jkl")')
    assert "not a valid name for a test" in refusal(run.id, name="test_it.reel")
    assert "Choose from: pytest" in refusal(run.id, form="unittest")
    assert "Cannot write" in cli.refusal("export", run.id, "--to", folder / "no/test_it.py", "--as", "pytest")
    save(cli, keyed.id, folder / "test_it.py", "--no-mask")
    run_here(folder / "test_it.py")


def test_only_its_own_reel_is_replaced(cli, write, tmp_path):
    id = statereel.run("counter").id
    for name in ("test_mine.py", "test_other.reel"):
        taken = write(name, "mine")
        assert name in cli.refusal("export", id, "--to", taken.with_suffix(".py"), "--as", "pytest")
        assert [path.read_text() for path in tmp_path.glob(f"{taken.stem}.*")] == ["mine"]
    save(cli, id, tmp_path / "test_mine.py", "--force")
    run_here(tmp_path / "test_mine.py")
    write("test_mine.reel", "mine")
    assert "not a statereel export" in cli.refusal("export", id, "--to", tmp_path / "test_mine.py", "--as", "pytest")
    save(cli, id, tmp_path / "test_new.py")
    assert "Replaced test_new.reel" in save(cli, id, tmp_path / "test_new.py")["report"][0]


def test_a_test_that_lost_its_reel_says_so(cli, tmp_path):
    path = tmp_path / "test_it.py"
    save(cli, statereel.run("calculator", prompt="Hello").id, path)
    path.with_suffix(".reel").rename(tmp_path / "elsewhere")
    with pytest.raises(AssertionError, match="no such file beside the test"):
        run_here(path)


def test_a_crash_or_a_new_key_is_not_accepted(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    write("step.txt", "1")
    write("counting.py", COUNTING)
    statereel.run("counting.py:graph", {"n": 1}).export("test_count.py", form="pytest")
    before = (tmp_path / "test_count.reel").read_bytes()
    monkeypatch.setenv("STATEREEL_ACCEPT", "1")
    for body, why in {"1 / 0": "ZeroDivisionError", '"sk-Abc123def456ghi789jkl"': "like a key"}.items():
        write("counting.py", COUNTING.replace('state["n"] + STEP * times', body))
        del sys.modules["counting"]
        with pytest.raises(AssertionError, match=why):
            run_here(tmp_path / "test_count.py")
        assert (tmp_path / "test_count.reel").read_bytes() == before


def test_a_context_that_no_reel_keeps_is_given_in_the_test(write, tmp_path):
    run = statereel.run(write("idle.py", IDLE), prompt="Hi", context={"name": SecretStr("Ada")})
    path = tmp_path / "test_idle.py"
    assert "Add context=" in run.export(path, form="pytest")[-1]
    with pytest.raises(AssertionError, match="Give the context again"):
        run_here(path)
    assert_replays(path, "idle.py", context={"name": SecretStr("Ada")})
