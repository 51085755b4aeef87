"""`breakpoint()` in a graph that the command line runs, at a real pseudo-terminal and with piped commands."""

import json
import os
import pty
import re
import select
import subprocess
import sys
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

import statereel
from statereel.model.requests import Start
from statereel.project.targets import parse_target
from statereel.worker.pool import POOL
from tests.docs.test_manual import example, page
from tests.support.environments import PROJECTS, environment

pytestmark = pytest.mark.slow

GRAPHS = """
import asyncio, operator
from typing import Annotated, TypedDict
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import RetryPolicy, Send

class State(TypedDict, total=False):
    log: Annotated[list, operator.add]

def plain(state):
    word = "plain"
    print("before")
    breakpoint()
    word += " stepped"
    return {"log": [word]}

async def waiting(state):
    word = "waiting"
    breakpoint()
    await asyncio.sleep(0)
    word += " stepped"
    return {"log": [word]}

def each(name):
    breakpoint()
    loud = name.upper()
    return {"log": [loud]}

@tool
def refund() -> str:
    "Refunds."
    breakpoint()
    return "refunded"

def ask(state):
    return {"messages": [AIMessage("", tool_calls=[{"name": "refund", "args": {}, "id": "1"}])]}

one = StateGraph(State).add_node(plain).add_edge(START, "plain").compile()
both = StateGraph(State).add_sequence([plain, waiting]).add_edge(START, "plain").compile()
fan = StateGraph(State).add_node(each).add_conditional_edges(START, lambda _: [Send("each", n) for n in "ab"]).compile()
agent = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").add_edge("ask", "tools")
agent.add_node("tools", ToolNode([refund], handle_tool_errors=True), retry_policy=RetryPolicy(retry_on=Exception))
agent = agent.compile()
"""
COMMAND = [sys.executable, "-m", "statereel"]
PATIENCE = 120


@pytest.fixture
def graphs(write, monkeypatch):
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)
    write("code.py", "")  # pdb imports a module of that name
    return write("stopping.py", GRAPHS)


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor, self.process = descriptor, process

    def read(self, until):
        shown = ""
        with suppress(OSError):  # the command has ended
            while until not in shown:
                assert select.select([self.descriptor], [], [], PATIENCE)[0], shown
                shown += os.read(self.descriptor, 4096).decode(errors="replace")
        assert until in shown
        return shown

    def type(self, keys, until="(Pdb) "):
        os.write(self.descriptor, keys.encode())
        return self.read(until)


@contextmanager
def at_a_terminal(*arguments, stdout=None):
    ours, theirs = pty.openpty()
    command = [*COMMAND, *map(str, arguments)]
    environ = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdin=theirs, stdout=stdout or theirs, stderr=theirs, env=environ) as process:
        os.close(theirs)
        try:
            yield Terminal(ours, process)
        finally:
            process.kill()
            os.close(ours)


def piped(commands, *arguments, status=0):
    command = [*COMMAND, *map(str, arguments), "--json"]
    done = subprocess.run(command, input=commands, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout), done.stderr


def test_sync_and_async_nodes_are_stepped_at_a_terminal_in_the_projects_python(graphs, cli):
    python = environment(next(iter(PROJECTS)))
    arguments = ["run", f"{graphs}:both", "--input", "{}", "--python", python, "--json"]
    with at_a_terminal(*arguments, stdout=subprocess.PIPE) as terminal:
        shown = terminal.read("(Pdb) ")
        assert re.search(r"(?s)before.*stopping\.py\(\d+\)plain\(\)", shown)
        shown = terminal.type("n\n") + terminal.type("p word\n") + terminal.type("import sys; print(sys.executable)\n")
        assert "'plain stepped'" in shown and str(python) in shown and "Running" not in shown
        assert "waiting()" in terminal.type("c\n")
        while "word +=" not in terminal.type("n\n"):
            pass
        terminal.type("!word = 'changed'\n")
        terminal.type("c\n", until="c")
        run = json.loads(terminal.process.stdout.read())
        assert terminal.process.wait() == 0
    assert run["output"] == {"log": ["plain stepped", "changed stepped"]}
    assert [entry["text"] for entry in cli("show", run["id"], "--at", 1)["printed"]] == ["before\n"]


def test_quitting_in_a_tool_stops_the_run_past_retries_and_error_handlers_and_it_can_be_continued(graphs, cli):
    with at_a_terminal("run", f"{graphs}:agent", "--prompt", "hi") as terminal:
        assert "refund()" in terminal.read("(Pdb) ")
        shown = terminal.type("q\n", until="Stopped in the debugger.")
        assert "Traceback" not in shown and "(Pdb)" not in shown
        assert terminal.process.wait() == 1
    [stopped] = cli("runs")
    assert stopped["status"] == "stopped"
    run, said = piped("p 6 * 7\nc\n", "continue", stopped["id"])
    assert "(Pdb) p 6 * 7\n42\n" in said
    assert [message["content"] for message in run["output"]["messages"]] == ["hi", "", "refunded"]


def test_parallel_nodes_stop_in_turn_and_the_run_continues_when_the_commands_end(graphs):
    run, said = piped("p name\nc\ninteract\nname * 3\n", "run", f"{graphs}:fan", "--input", "{}")
    assert {"'a'", "'bbb'"} <= set(said.split()) or {"'b'", "'aaa'"} <= set(said.split())
    assert said.count("no more input") == 1
    assert run["output"] == {"log": ["A", "B"]}


def test_with_no_input_breakpoints_are_passed_over_with_one_message(graphs):
    run, said = piped("", "run", f"{graphs}:both", "--input", "{}")
    assert run["status"] == "done"
    assert said.count("Passed over the breakpoint at stopping.py:") == 1 and "(Pdb)" not in said


def test_a_pipe_that_stays_silent_is_given_up(graphs, cli, monkeypatch):
    monkeypatch.setattr("statereel.cli.progress._FIRST_COMMAND_SECONDS", 0)
    reading, writing = os.pipe()
    with open(reading) as silent, open(writing, "w"):
        monkeypatch.setattr(sys, "stdin", silent)
        assert cli("run", f"{graphs}:both", "--input", "{}")["status"] == "done"


def test_time_at_the_prompt_is_not_counted_against_the_timeout(graphs, cli, monkeypatch):
    typed = []

    def type_for_an_hour():
        typed.append("c\n")
        return typed[-1]

    monkeypatch.setattr("statereel.cli.progress.time", SimpleNamespace(monotonic=lambda: 3600 * len(typed)))
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: True, readline=type_for_an_hour))
    assert cli("run", f"{graphs}:both", "--input", "{}", "--timeout", 60)["status"] == "done"
    assert len(typed) == 2


def test_the_app_passes_over_a_breakpoint_and_the_nodes_output_says_so(graphs, cli):
    run = statereel.load(POOL.call(Start(parse_target(f"{graphs}:one"), None, {})))
    assert run.status == "done"
    assert "Passed over the breakpoint at stopping.py:" in cli("show", run.id, "--at", 1)["printed"][-1]["text"]


@pytest.mark.parametrize(("hook", "is_called"), [("0", False), ("traceback.print_stack", True)])
def test_pythonbreakpoint_is_obeyed(graphs, monkeypatch, hook, is_called):
    monkeypatch.setenv("PYTHONBREAKPOINT", hook)
    run, said = piped("q\n", "run", f"{graphs}:one", "--input", "{}")
    assert run["status"] == "done" and "(Pdb)" not in said
    assert ("in plain\n    breakpoint()" in said) == is_called


def test_the_manuals_graph_stops_where_it_says_and_its_script_stops_in_the_callers_process(write, monkeypatch):
    path = write("billing.py", example("debugging.md"))
    run, said = piped("p order\nc\n", "run", f"{path}:graph", "--input", "{}")
    shown = re.search(r"(?s)\n> (.*?)```", page("debugging.md"))[1]
    assert shown in said
    assert run["output"]["total"] == 42
    assert shown in piped("p order\nc\n", "replay", run["id"])[1]

    stops = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(sys._getframe(1).f_locals["order"]))
    monkeypatch.setattr(sys, "argv", ["debug.py", run["id"]])
    exec(re.findall(r"(?s)```python\n(.*?)```", page("debugging.md"))[1], {})
    assert stops == [{"price": 40}]


def test_another_debugger_that_has_no_input_fails_the_run_in_plain_words(write, cli):
    path = write("other.py", GRAPHS.replace("breakpoint()", "import pdb; pdb.Pdb().set_trace()"))
    error = cli("run", f"{path}:one", "--input", "{}", status=1)["error"]
    assert error["message"] == "The debugger was quit, or had no input."
