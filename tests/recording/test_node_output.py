"""What nodes print and log is recorded with their tasks, and the program sees no difference."""

import asyncio
import io
import logging
import pdb
import subprocess
import sys
import threading
from contextlib import redirect_stdout
from typing import TypedDict

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import RetryPolicy

import statereel
from statereel.base import limits
from statereel.model.json_output import snapshot_json
from statereel.recording.node_activity import LEFT_OUT, Transcript
from tests.support.services import RECORD


class State(TypedDict, total=False):
    n: int


def side_by_side(**nodes):
    builder = StateGraph(State)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder.compile()


def printed(run):
    found = [entry for snapshot in run.snapshots for entry in snapshot_json(run, snapshot)["printed"]]
    return [(entry["node"], entry["level"] or entry["stream"], entry["text"]) for entry in found]


def printed_by(node, **options):
    run = statereel.run(side_by_side(node=node), {}, **options)
    assert run.status == "done", run.error
    return [entry[1:] for entry in printed(run)]


@pytest.fixture
def log():
    """Outside the tree of loggers, where pytest would add its handlers."""
    return logging.Logger("shop", logging.DEBUG)


@pytest.mark.parametrize("capture", ["capsys", "capfd"])
def test_writes_are_joined_and_a_log_line_is_kept_once_while_all_is_still_written(request, log, capture):
    captured = request.getfixturevalue(capture)
    streams, attributes = (sys.stdout, sys.stderr), dict(vars(sys.stdout))

    def node(state):
        assert (sys.stdout, sys.stderr) == streams and not log.handlers
        print("one", 1)
        assert sys.stdout.write("two") == 3
        sys.stderr.writelines(["a", "b\n"])
        log.info("below the level of the last resort")
        log.warning("only %d left", 2)

    assert printed_by(node) == [("stdout", "one 1\ntwo"), ("stderr", "ab\n"), ("WARNING", "only 2 left")]
    assert captured.readouterr() == ("one 1\ntwo", "ab\nonly 2 left\n")
    assert vars(sys.stdout) == attributes


def test_logs_follow_the_programs_levels_and_filters_and_its_values_are_formatted_once(log, capsys):
    formatted = []

    class Card:
        def __str__(self):
            formatted.append(self)
            return "card"

    def redact(record):
        record.msg = record.msg.replace("4242", "****")
        return True

    handler = logging.StreamHandler()
    handler.setLevel(logging.INFO)
    handler.addFilter(redact)
    log.addHandler(handler)
    log.addFilter(lambda record: record.msg != "filtered")

    def node(state):
        log.debug("below the handler's level")
        log.info("filtered")
        log.info("%s 4242", Card())
        try:
            raise ValueError("declined")
        except ValueError:
            log.exception("failed")
        log.info("%d", "does not fit")

    card, failed, unfit = printed_by(node)
    assert card == ("INFO", "card ****") and len(formatted) == 1
    assert failed[1].startswith("failed\nTraceback") and failed[1].endswith("ValueError: declined")
    assert unfit == ("INFO", "%d")


def test_parallel_nodes_keep_their_own_output_on_threads_and_on_an_event_loop():
    def on_a_thread(name, meeting):
        def node(state):
            for _ in range(2):
                print(name, end="")
                meeting.wait()

        return node

    def on_the_loop(name):
        async def node(state):
            for _ in range(2):
                print(name, end="")
                await asyncio.sleep(0)

        return node

    meeting = threading.Barrier(2, timeout=60)
    for nodes in ({name: on_a_thread(name, meeting) for name in "ab"}, {name: on_the_loop(name) for name in "ab"}):
        assert printed(statereel.run(side_by_side(**nodes), {})) == [("a", "stdout", "aa"), ("b", "stdout", "bb")]


def test_subgraphs_tasks_tools_and_routers_print_for_the_right_node():
    inner = side_by_side(inner=lambda state: print("within", end=""))

    @task
    def fetch():
        print("fetching", end="")

    @tool
    def refund() -> str:
        """Refunds."""
        print("refunding", end="")
        return "done"

    def outer(state):
        print("before ", end="")
        inner.invoke({})
        fetch().result()
        print("after ", end="")
        return {"messages": [AIMessage("", tool_calls=[{"name": "refund", "args": {}, "id": "1"}])]}

    def route(state):
        print("routing", end="")
        return "tools"

    builder = StateGraph(MessagesState).add_node(outer).add_node("tools", ToolNode([refund]))
    graph = builder.add_edge(START, "outer").add_conditional_edges("outer", route).compile()
    assert {node: text for node, _, text in printed(statereel.run(graph, {"messages": []}))} == {
        "inner": "within",
        "fetch": "fetching",
        "outer": "before after routing",
        "tools": "refunding",
    }


def test_each_attempt_of_a_failed_step_is_shown_at_the_snapshot_before_it(cli):
    def flaky(state):
        print("trying \x1b[2J")
        raise ConnectionError

    retry = RetryPolicy(max_attempts=2, initial_interval=0, jitter=False)
    run = statereel.run(StateGraph(State).add_node(flaky, retry_policy=retry).add_edge(START, "flaky").compile(), {})
    [pending] = cli("show", run.id, "--at", 0)["pending"]
    entry = {"node": "flaky", "stream": "stdout", "text": "trying \x1b[2J\n", "level": "", "logger": ""}
    assert pending["printed"] == [entry, entry]
    shown = cli.text("show", run.id, "--at", 0)
    assert "Printed by flaky, in a next step that did not finish\n  stdout: trying \\x1b[2J\n" in shown


@pytest.mark.parametrize("flood", ["writes", "one write", "logs", "long logs"])
def test_a_flood_is_bounded_and_says_so(flood, log, capsys):
    def node(state):
        for _ in range(1 if flood == "one write" else 1000):
            text = "word " * {"one write": 100_000, "logs": 1}.get(flood, 100)
            log.warning(text) if "logs" in flood else print(text)

    *kept, note = printed_by(node)
    assert note == ("WARNING", LEFT_OUT)
    size = sum(len(text) for _, text in kept)
    assert len(kept) == limits.PRINTED_ENTRIES if flood == "logs" else 0 <= limits.PRINTED_CHARS - size < 10
    assert "".join(capsys.readouterr()).count("word") == (1000 if flood == "logs" else 100_000)


def test_keys_are_kept_out_even_in_pieces_or_at_the_cut(monkeypatch, log):
    monkeypatch.setenv("SHOP_API_KEY", "from-the-environment")

    class Client:
        def __init__(self):
            self.api_key = "of-the-client"

        def get(self):
            log.warning("sent %s to https://me:in-the-address@localhost", self.api_key)

    def node(state):
        Client().get()
        print("from-the-", "environment of-the-model", sep="")
        print(" " * (limits.PRINTED_CHARS - 100), "of-the-model " * 20)

    logged, written, _ = printed_by(node, api_key="of-the-model")
    assert logged[1] == "sent [key] to https://me:[key]@localhost"
    assert set(written[1].split()) == {"[key]"}


def test_streams_that_the_program_puts_in_work_and_are_heard_once(log, capsys):
    class ToLog:
        def write(self, text):
            log.warning(text)

    class Closed:
        __slots__ = ()

        def write(self, text):
            pass

    def node(state):
        print("said", end="")
        with redirect_stdout(io.StringIO()) as aside:
            print("aside")
        assert aside.getvalue() == "aside\n"

    heard = [("stdout", "said")]
    for stream, expected in [(kept := io.StringIO(), heard), (ToLog(), heard), (Closed(), []), (None, [])]:
        with redirect_stdout(stream):
            assert printed_by(node) == expected
            assert sys.stdout is stream
    assert kept.getvalue() == "said"


def test_a_debugger_of_the_programs_own_is_not_heard(capsys):
    def node(state):
        debugger = pdb.Pdb(stdin=io.StringIO("print('typed')\nc\n"), stdout=sys.stdout, nosigint=True, readrc=False)
        debugger.set_trace()
        print("own")

    assert printed_by(node) == [("stdout", "own\n")]
    assert "typed" in capsys.readouterr().out


def test_a_fault_of_ours_does_not_reach_the_program(monkeypatch, capsys):
    monkeypatch.setattr(Transcript, "wrote", lambda *_: 1 / 0)
    with statereel.record() as recording:
        assert side_by_side(node=lambda state: print("said") or {"n": 1}).invoke({}) == {"n": 1}
    assert capsys.readouterr().out == "said\n"
    assert recording.runs[0].error.type == "StatereelError"


PROGRAM = """
import asyncio, logging
from typing import TypedDict
from langgraph.graph import START, StateGraph

class State(TypedDict):
    name: str

async def greet(state):
    print("hello", state["name"])
    await asyncio.sleep(0)
    logging.info("greeted %s", state["name"])

async def main():
    print("outside")
    await graph.ainvoke({"name": "Ann"})

logging.basicConfig(level=logging.INFO, format="%(funcName)s: %(message)s")
graph = StateGraph(State).add_node(greet).add_edge(START, "greet").compile()
asyncio.run(main())
"""


def test_a_recorded_program_prints_as_ever_and_show_has_its_nodes_part(write, cli):
    done = subprocess.run([*RECORD, sys.executable, write("program.py", PROGRAM)], capture_output=True, text=True)
    assert done.stdout == "outside\nhello Ann\n" and done.stderr.count("greet: greeted Ann\n") == 1
    [run] = cli("runs")
    assert "Printed by greet\n  stdout: hello Ann\n  INFO root: greeted Ann\n" in cli.text("show", run["id"], "--at", 1)
