"""`statereel record -- COMMAND`, on real programs."""

import os
import re
import signal
import subprocess
import sys
from functools import partial

import pytest
from langgraph.checkpoint.postgres import PostgresSaver

import statereel
from statereel.storage import Store
from tests.support.environments import PROJECTS, environment
from tests.support.graphs import last, said
from tests.support.postgres import new_database
from tests.support.services import RECORD, ask, shop

pytestmark = pytest.mark.slow

GRAPH = """
import operator, os, signal, sys, time
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict
from langgraph.graph import START, StateGraph

@dataclass
class Note:
    text: str

class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    note: Note

def first(state):
    return {"log": ["first"], "note": Note("kept")}

def second(state):
    if "die" in state["log"]:
        os.kill(os.getpid(), signal.SIGKILL)
    if "hang" in state["log"]:
        print("hanging", flush=True)
        time.sleep(600)
    return {"log": [state["note"].text]}

def make_builder():
    return StateGraph(State).add_sequence([first, second]).add_edge(START, "first")
"""
MAIN = "\nif __name__ == '__main__':\n    "
SCRIPT = GRAPH + "graph = make_builder().compile()" + MAIN + "print(graph.invoke({'log': sys.argv[1:]})['log'])"


@pytest.fixture
def record(tmp_path):
    def record(*command, status=0, **options):
        done = subprocess.run([*RECORD, *map(str, command)], cwd=tmp_path, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return record


def runs():
    with Store() as store:
        return [statereel.load(run.id) for run in reversed(store.summaries())]


@pytest.mark.parametrize("version", PROJECTS)
def test_a_script_is_recorded_in_its_own_environment_and_then_edited_there(record, write, cli, tmp_path, version):
    write("app.py", SCRIPT)
    python = environment(version)
    alone = subprocess.run([python, "-W", "always", "app.py", "--json"], cwd=tmp_path, capture_output=True, text=True)
    done = record(python, "-W", "always", "app.py", "--json")
    [run] = cli("runs")
    assert done.stdout == alone.stdout == "['--json', 'first', 'kept']\n"
    notice = f"statereel: Recorded run {run['id']}. To see what happened, start `statereel` and go to Runs.\n"
    assert done.stderr == alone.stderr + notice
    edited = cli("edit", run["id"], "--at", 1, "--update", '{"log": ["edit"]}')
    went_on = cli("continue", edited["id"])
    assert went_on["output"]["log"] == ["--json", "first", "edit", "kept"]  # a Note of `__main__` came back as one
    assert (run["graph"], went_on["interpreter"]) == ("app.py:graph", str(python))
    assert went_on["versions"]["langgraph"].startswith(version)


def test_input_output_status_and_the_programs_own_sitecustomize_pass_through(record, write, tmp_path):
    write("site/sitecustomize.py", "MARK = 'theirs'")
    code = "import sys, sitecustomize; print(input(), sitecustomize.MARK, 'statereel' in sys.modules); sys.exit(7)"
    variables = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = record(sys.executable, "-c", code, input="typed\n", env=variables, status=7)
    assert done.stdout == "typed theirs False\n"
    assert "never imported LangGraph" in done.stderr


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (["no-such-program", "--json"], 2, "There is no command 'no-such-program'"),
        (["app.py"], 2, "statereel record -- python app.py"),
        ([sys.executable, "-c", "import langgraph.graph"], 0, "imported LangGraph but called no graph"),
        ([sys.executable, "-I", "app.py"], 0, "no Python that statereel could trace"),
        ([sys.executable, "-c", "import langgraph.pregel"], 0, "too old"),
    ],
)
def test_what_cannot_be_recorded_gets_one_message(record, write, command, status, message):
    write("app.py", SCRIPT)
    if message == "too old":
        write("langgraph/__init__.py", ""), write("langgraph/pregel.py", "")
        write("langgraph-0.2.60.dist-info/METADATA", "Name: langgraph\nVersion: 0.2.60\n")
    done = record(*command, status=status)
    assert message in done.stderr and done.stderr.count("\n") == 1
    assert "error" not in done.stdout and not runs()


def test_a_killed_program_leaves_a_stopped_run_with_what_it_had(record, write):
    write("app.py", SCRIPT)
    record(sys.executable, "app.py", "die", status=-signal.SIGKILL)
    [run] = runs()
    assert (run.status, last(run)["log"]) == ("stopped", ["die", "first"])
    assert "program ended" in run.error.message


def test_a_server_that_ends_by_raising_its_signal_again_loses_nothing(record, write):
    main = """
    import asyncio
    async def serve():
        await make_builder().compile().ainvoke({})
        signal.raise_signal(signal.SIGTERM)
    asyncio.run(serve())
    """
    record(sys.executable, write("app.py", GRAPH + MAIN + main), status=-signal.SIGTERM)
    assert [(run.status, len(run.snapshots)) for run in runs()] == [("done", 3)]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_program(write, tmp_path, number):
    command = [*RECORD, sys.executable, write("app.py", SCRIPT), "hang"]
    as_in_the_foreground = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen(command, preexec_fn=as_in_the_foreground, **options) as process:
        assert process.stdout.readline() == b"hanging\n"
        process.send_signal(number)
        assert process.wait() == -number
    assert [(run.status, len(run.snapshots)) for run in runs()] == [("stopped", 2)]


def test_a_data_folder_that_cannot_be_used_is_said_once_and_the_program_continues(record, write, home):
    home.write_text("not a folder")
    write(
        "app.py",
        SCRIPT + "\n    graph.invoke({}); os.system(sys.executable + ' -c \"import app; app.graph.invoke({})\"')",
    )
    done = record(sys.executable, "app.py")
    assert done.stdout == "['first', 'kept']\n"
    assert done.stderr.count("\n") == 1 and "Make the folder writable" in done.stderr


def test_a_full_disk_marks_the_run_incomplete_and_the_program_continues(record, write):
    main = """
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, -1))  # for the process that stores, too
    def large(state):
        time.sleep(0.01)
        while not stored(): time.sleep(0.05)
        return {"log": [os.urandom(2_000_000).hex()]}
    def stored():
        return os.path.exists(os.path.join(os.environ["STATEREEL_RECORDING"], "runs"))
    graph = StateGraph(State).add_sequence([first, large]).add_edge(START, "first").compile()
    print(len(graph.invoke({})["log"]))
    """
    done = record(sys.executable, write("app.py", GRAPH + MAIN + main))
    [run] = runs()
    assert (done.stdout, done.stderr.count("disk is full")) == ("2\n", 1)
    assert (run.status, run.error.type) == ("stopped", "Incomplete")


@pytest.mark.parametrize("calls_after", [0, 1])
def test_runs_that_were_deleted_with_the_data_folder_are_not_counted(record, write, calls_after):
    main = f"""
    import shutil
    def remove(state):
        listed = os.path.join(os.environ["STATEREEL_RECORDING"], "runs")
        while not os.path.exists(listed) or len(open(listed).readlines()) < 2: time.sleep(0.05)
        shutil.rmtree(os.environ["STATEREEL_HOME"])
    graph = make_builder().compile()
    graph.invoke({{}})
    StateGraph(State).add_sequence([first, remove]).add_edge(START, "first").compile().invoke({{}})
    for _ in range({calls_after}): graph.invoke({{}})
    """
    done = record(sys.executable, write("app.py", GRAPH + MAIN + main))
    assert "2 runs were recorded, and then deleted or moved" in done.stderr
    assert [run.status for run in runs()] == ["done"] * calls_after
    assert re.findall(r"Recorded (.*?)\. ", done.stderr) == [f"run {run.id}" for run in runs()]


def test_a_thread_is_one_run_across_restarts_and_children(record, write):
    main = """
    import multiprocessing
    from langgraph.checkpoint.sqlite import SqliteSaver
    with SqliteSaver.from_conn_string("threads.sqlite") as saver:
        builder.compile(checkpointer=saver).invoke({"log": ["turn"]}, {"configurable": {"thread_id": "t"}})
    for method in sys.argv[1:]:
        child = multiprocessing.get_context(method).Process(target=in_child, args=(method,))
        child.start(); child.join()
    """
    child = "builder = make_builder()\ndef in_child(how):\n    import asyncio\n"
    child += "    asyncio.run(builder.compile().ainvoke({'log': [how]}))"
    write("app.py", GRAPH + child + MAIN + main)
    record(sys.executable, "app.py")
    record(sys.executable, "app.py", "fork", "spawn")
    threaded, *children = runs()
    assert (threaded.thread, [item.source for item in threaded.snapshots]) == ("t", ["input", "step", "step"] * 2)
    assert sorted((last(run)["log"][0], run.status) for run in children) == [("fork", "done"), ("spawn", "done")]


def test_under_pytest_each_run_is_named_after_its_test(record, write):
    write("app.py", SCRIPT)
    tests = """
    from langgraph.checkpoint.memory import InMemorySaver
    import pytest, app

    @pytest.mark.parametrize("word", ["a", "b"])
    def test_it(word):
        graph = app.make_builder().compile(checkpointer=InMemorySaver())
        graph.invoke({"log": [word]}, {"configurable": {"thread_id": "1"}})
    """
    write("test_app.py", tests)
    record(sys.executable, "-m", "pytest", "-q", "-p", "no:xdist", "-p", "no:hypothesispytest", "test_app.py")
    assert [run.name for run in runs()] == ["test_app.py::test_it[a]", "test_app.py::test_it[b]"]


MOCKING = """
from unittest import mock

with mock.patch("builtins.open") as opened, mock.patch("subprocess.Popen") as started:
    with mock.patch.dict(os.environ, clear=True):
        make_builder().compile().invoke({})
print(opened.mock_calls, started.mock_calls)
"""


def test_a_programs_mocks_neither_see_the_recorder_nor_hinder_it(record, write):
    done = record(sys.executable, write("app.py", GRAPH + MOCKING))
    assert done.stdout == "[] []\n"
    assert f"Recorded run {runs()[0].id}" in done.stderr


ORIGINS = """
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint

class Agent:
    def __init__(self):
        self.graph = make_builder().compile()

agent = Agent()
plain = make_builder().compile()
builder = make_builder()
late = None

def build(tenant, checkpointer=None, model=None, retries=1):
    model = model or object()
    graph = make_builder().compile(checkpointer=checkpointer)
    return graph.with_config(recursion_limit=50)

async def get_graph():
    return build("outer")

@entrypoint()
def flow(given):
    return given

def with_key(api_key):
    return make_builder().compile()

def with_object(client):
    return make_builder().compile()

def answer():
    graph = make_builder().compile()
    return graph.invoke({})

def start_up():
    global late
    late = make_builder().compile()

if __name__ == "__main__":
    import asyncio, unguarded
    plain.with_config(tags=["copy"]).invoke({})
    agent.graph.invoke({})
    build("acme", InMemorySaver()).invoke({}, {"configurable": {"thread_id": "1"}})
    asyncio.run(get_graph()).invoke({})
    builder.compile().invoke({})
    flow.invoke(1)
    with_key("abc123def456").invoke({})
    with_object(object()).invoke({})
    with_object("sk-abc123def456ghi789jkl012").invoke({})
    os.environ["SHOP_API_KEY"] = "abc123def456"
    with_object(["abc123def456"]).invoke({})
    answer()
    start_up()
    late.invoke({})
    guarded = make_builder().compile()
    guarded.invoke({})
"""


def test_a_target_is_remembered_only_where_importing_it_runs_no_program(record, write, cli, home):
    write("unguarded.py", GRAPH + "graph = make_builder().compile()\ngraph.invoke({})")
    record(sys.executable, write("app.py", GRAPH + ORIGINS))
    found = runs()
    targets = [run.invocations[0].target and run.invocations[0].target.attribute for run in found]
    assert targets == [
        None,
        "plain",
        "agent.graph",
        "build(tenant='acme')",
        "get_graph",
        "builder",
        "flow",
        *[None] * 7,
    ]
    assert [run.graph for run in found[:2]] == ["unguarded.py:graph", "app.py:plain"]
    assert b"abc123def456" not in b"".join(file.read_bytes() for file in home.iterdir())
    for run in found[2:6]:
        assert cli("continue", run.id, "--at", 1)["output"]["log"] == ["first", "kept"]
    assert "--graph TARGET" in cli.refusal("continue", found[-1].id, "--at", 1)
    assert cli("continue", found[-1].id, "--at", 1, "--graph", found[1].invocations[0].target.location + ":plain")[
        "output"
    ]["log"] == ["first", "kept"]


def checkpoints(database):
    """Without what is made up anew each time: ids, times and the random part of a version."""
    with PostgresSaver.from_conn_string(database) as saver:
        return [
            (
                saved.config["configurable"]["thread_id"],
                saved.metadata,
                {key: repr(value) for key, value in saved.checkpoint["channel_values"].items() if key != "messages"},
                [(item.type, item.content) for item in saved.checkpoint["channel_values"].get("messages", [])],
                {key: version.partition(".")[0] for key, version in saved.checkpoint["channel_versions"].items()},
                sorted(channel for _, channel, _ in saved.pending_writes),
            )
            for saved in saver.list(None)
        ]


def test_a_service_with_two_workers_gives_the_same_answers_and_checkpoints(tmp_path, postgres_cluster, cli):
    questions = [(thread, text) for text in ("Hello", "My order?", "Thanks", "Bye") for thread in "ab"]
    seen = []
    for prefix, flags in ((), ()), (RECORD, ("--workers", "2")):
        database = new_database(postgres_cluster)
        with shop(tmp_path / "shop", database, *flags, prefix=prefix) as client:
            answers = [ask(client, *question, user="u1", language="Dutch") for question in questions]
        seen.append((answers, checkpoints(database)))
    assert seen[0] == seen[1]
    found = runs()
    assert sorted((run.thread, run.status, len(run.invocations)) for run in found) == [
        (name, "done", 4) for name in "ab"
    ]
    assert not any(item.edit for run in found for item in run.snapshots)
    run = cli("continue", found[0].id, "--prompt", "More")
    assert (said(run["output"])[-1], run["metadata"]["user_id"]) == ("[Answer in Dutch.] More", "u1")
    assert checkpoints(database) == seen[1][1]
