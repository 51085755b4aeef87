"""statereel on each LangGraph that it supports, in real environments, and runs that move between them."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.environments import NO_BYTECODE, PROJECTS, create, environment
from tests.support.graphs import ONE_NODE, said
from tests.support.paths import ROOT

pytestmark = pytest.mark.slow

OLDER = ["0.6", "1.0", "1.1", "1.2"]
"""The rest of the tests run on the newest."""
ON_EVERY_VERSION = [
    "compat/test_selfcheck",
    "recording/test_against_langgraph",
    "recording/test_against_langgraph_objects",
    "replay/test_replay",
]
ON_THE_OLDEST = [
    "recording/test_no_side_effects",
    "execution/test_editing",
    "checks/test_findings",
    "tracing/test_record_block",
]
"""What holds on the oldest and on the newest need not run on those between."""
AGENT = """
from langchain_core.tools import tool
from langgraph.types import interrupt
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

try:
    from langchain.agents import create_agent
except ImportError:
    from langgraph.prebuilt import create_react_agent as create_agent

class Model(BaseChatModel):
    _llm_type: str = "rules"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *arguments, **options):
        call = {"name": "refund", "args": {"amount": 500}, "id": "call"}
        is_answered = messages[-1].type == "tool"
        answer = AIMessage(f"Done: {messages[-1].content}") if is_answered else AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=answer)])

@tool
def refund(amount: int) -> str:
    "Refund, if a person agrees."
    return f"{amount} {interrupt(f'Refund {amount}?')}"

graph = create_agent(Model(), [refund])
"""


def run_in(version, *arguments, **variables):
    """Python, in an environment with what the Python API needs besides."""
    python = environment(version, "psutil", "platformdirs", "python-dotenv", NO_BYTECODE, test_tools=True)
    defaults = {"STATEREEL_TEST_EXAMPLES": "10"}
    given = {"STATEREEL_TEST_OLDER": "1"} | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        [python, *map(str, arguments)], cwd=ROOT, env=defaults | os.environ | given, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def two_at_once():
    with ThreadPoolExecutor(2) as pool:
        yield pool


@pytest.fixture(scope="module")
def suites(request, two_at_once, tmp_path_factory):
    """Starts those that were selected, so that they overlap."""
    selected = [item.callspec.params["version"] for item in request.session.items if "suites" in item.fixturenames]

    def start(version):
        files = [f"tests/{name}.py" for name in ON_EVERY_VERSION + (ON_THE_OLDEST if version == OLDER[0] else [])]
        options = [
            "-p",
            "no:cacheprovider",
            "-k",
            "not newer_langgraph",
            "--basetemp",
            tmp_path_factory.mktemp("suite"),
        ]
        return two_at_once.submit(run_in, version, "-m", "pytest", "-q", *files, *options)

    return {version: start(version) for version in selected}


@pytest.mark.parametrize("version", OLDER)
def test_the_core_tests_pass_on_an_older_langgraph(suites, version):
    print(suites[version].result())


@pytest.mark.parametrize("version", PROJECTS)
def test_an_agent_with_an_interrupt_is_run_edited_and_resumed(cli, write, version):
    target, python = f"{write('agent.py', AGENT)}:graph", environment(version)
    run = cli("run", target, "--prompt", "Refund me", "--python", python)
    assert run["versions"]["langgraph"].startswith(version)
    assert [item["value"] for item in run["interrupts"]] == ["Refund 500?"]
    assert said(cli("continue", run["id"], "--resume", '"paid"')["output"])[-1] == "Done: 500 paid"

    request = cli.values(run, at=1)["messages"][1]
    request["tool_calls"][0]["args"]["amount"] = 50
    edited = cli("edit", run["id"], "--at", 1, "--update", json.dumps({"messages": [request]}))
    assert [item["value"] for item in cli("continue", edited["id"], "--live", "refund")["interrupts"]] == ["Refund 50?"]
    assert said(cli("continue", edited["id"], "--resume", '"paid"')["output"])[-1] == "Done: 50 paid"


def test_a_langgraph_that_is_too_old_is_refused_with_the_way_on(cli, write, tmp_path):
    python, target = (
        create(tmp_path / "env", "langgraph==0.5.4", NO_BYTECODE),
        write("one.py", ONE_NODE.format(body="return {}")),
    )
    message = cli.refusal("run", f"{target}:graph", "--input", "{}", "--python", python)
    assert "LangGraph 0.5.4" in message and "needs 0.6 or later" in message and "--python" in message


def test_a_langgraph_whose_prebuilt_fails_at_import_runs_a_graph_that_does_without(cli, write, tmp_path):
    python = create(tmp_path / "env", "langgraph==1.0.10", "langgraph-prebuilt==1.0.13", NO_BYTECODE)
    assert subprocess.run([python, "-c", "import langgraph.prebuilt"], capture_output=True).returncode == 1
    target = write("one.py", ONE_NODE.format(body="return {'n': 2}"))
    assert cli("run", f"{target}:graph", "--input", "{}", "--python", python)["output"] == {"n": 2}


# Runs that move between versions

MAKERS = {"0.6": ["1.0", "1.3"], "1.0": ["0.6", "1.3"], "1.3": ["0.6", "1.0"]}
"""For each version that takes runs up, those that made them. The three differ most."""
if os.environ.get("STATEREEL_TEST_ALL_PAIRS"):
    MAKERS = {version: [other for other in PROJECTS if other != version] for version in PROJECTS}


@pytest.fixture(scope="module")
def crossings(two_at_once, tmp_path_factory):
    homes = {version: tmp_path_factory.mktemp("home") for version in MAKERS}

    def record(version):
        run_in(version, "-m", "tests.support.across_versions", "record", STATEREEL_HOME=homes[version])

    def take_up(version):
        makers = [version, *MAKERS[version]]
        found = json.loads(run_in(version, "-m", "tests.support.across_versions", "take-up", *map(homes.get, makers)))
        return dict(zip(makers, found.values(), strict=True))

    list(two_at_once.map(record, MAKERS))
    return {version: two_at_once.submit(take_up, version) for version in MAKERS}


@pytest.mark.parametrize(("maker", "taker"), [(maker, taker) for taker in MAKERS for maker in MAKERS[taker]])
def test_a_run_of_another_version_continues_as_its_own_would_or_is_refused(crossings, maker, taker):
    results = crossings[taker].result()
    refused = set()
    for action, outcome in results[maker].items():
        if "refused" in outcome:
            refused.add(action.partition(":")[0])
            named = [f"made on LangGraph {maker}", f"this is LangGraph {taker}", "--python"]
            assert all(part in outcome["refused"] for part in named), outcome
        else:
            assert outcome == results[taker][action] and outcome["status"] == "done", action
    assert refused <= {"react_agent", "newest_agent", "overwrite_beside_a_question", "two_questions_in_one_node"}
    if maker < taker:
        assert refused <= {"react_agent", "newest_agent"}


@pytest.mark.parametrize("version", ["0.6", "1.1"])
def test_a_store_of_the_first_release_continues_with_an_older_langgraph(home, version):
    home.mkdir()
    shutil.copy(ROOT / "tests/formats/store-1.sqlite", home / "runs.sqlite")
    runs = json.loads((ROOT / "tests/formats/store-1.json").read_bytes())
    paused = next(run["id"] for run in runs if run["status"] == "paused")
    edited = f"statereel.load({paused!r}).edit(replace=('draft', 'Less.'))"
    program = f"import statereel; print({edited}.invoke(resume=True).output['messages'][-1]['content'])"
    assert run_in(version, "-c", program).strip() == "TICKET-1 sent: Less."
