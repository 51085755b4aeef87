"""`check` and `record --check` as a project's CI uses them."""

import subprocess
import sys

import pytest

GRAPH = """
from typing import TypedDict
from langchain_core.messages import ToolMessage
from langgraph.graph import END, START, MessagesState, StateGraph

class State(MessagesState):
    n: int
    broken: bool

def count(state):
    orphans = [ToolMessage("?", tool_call_id="c")] if state.get("broken") and not state["n"] else []
    return {
        "n": state["n"] + 1,
        "totl": 1,
        "messages": orphans,
    }

builder = StateGraph(State).add_node(count).add_edge(START, "count")
graph = builder.add_conditional_edges("count", lambda state: END if state["n"] >= 3 else "count").compile()
"""


@pytest.fixture
def project(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write("agent.py", GRAPH)


@pytest.fixture
def warned(cli, project):
    return cli("run", "agent.py:graph", "--input", '{"n": 0}')["id"]


def test_a_finding_has_its_line_and_its_count(cli, project, warned):
    [finding] = cli("check", warned)
    assert (finding["code"], finding["at"], finding["count"], finding["file"]) == ("dropped-key", 1, 3, "agent.py")
    assert '"totl"' in project.read_text().splitlines()[finding["line"] - 1]
    assert f"dropped-key at snapshot 1, 3 times\n  agent.py:{finding['line']}\n" in cli.text("check", warned)


def test_warnings_fail_only_when_asked(cli, warned):
    cli("check", warned, "--fail-on", "warning", status=1)
    assert cli("check", warned, "--fail-on", "warning", "--ignore", "dropped-key") == []
    assert cli("check", warned, "--fail-on", "warning", "--ignore", "dropped-key:count") == []
    cli("check", warned, "--fail-on", "note", "--ignore", "dropped-key:other", "--ignore", "large-field", status=1)
    assert "No findings. 1 ignored." in cli.text("check", warned, "--ignore", "dropped-key")
    assert "Did you mean 'dropped-key'" in cli.refusal("check", warned, "--ignore", "droped-key")
    assert "Did you mean 'warning'" in cli.refusal("check", warned, "--fail-on", "warnings")


def test_an_ignored_error_does_not_fail(cli, project):
    run = cli("run", "agent.py:graph", "--input", '{"n": 0, "broken": true}')["id"]
    cli("check", run, status=1)
    assert [item["code"] for item in cli("check", run, "--ignore", "orphan-tool-result")] == ["dropped-key"]


SETTINGS = '[project]\nname = "é"\n[tool.statereel]\nfail-on = "warning"\nignore = ["dropped-key:%s"]\n'


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_pyproject_has_the_same_settings(cli, warned, tmp_path, monkeypatch, encoding, newline):
    (tmp_path / "tests").mkdir()
    monkeypatch.chdir(tmp_path / "tests")
    (tmp_path / "pyproject.toml").write_text(SETTINGS % "other", encoding=encoding, newline=newline)
    cli("check", warned, status=1)
    cli("check", warned, "--fail-on", "error")
    (tmp_path / "pyproject.toml").write_text(SETTINGS % "count", encoding=encoding, newline=newline)
    assert cli("check", warned) == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[tool.statereel\n", "not valid TOML"),
        ("[tool.statereel]\nignore = 3", "must be a list"),
        ('[tool.statereel]\nignores = ["large-field"]', "Did you mean 'ignore'"),
        ('[tool.statereel]\nignore = ["large-feld"]', "Did you mean 'large-field'"),
        ("[tool.statereel]\nfail-on = true", "no severity"),
        ("[tool]\nstatereel = 1", "must be a table"),
    ],
)
def test_a_mistake_in_pyproject_is_named(cli, warned, write, text, said):
    write("pyproject.toml", text)
    message = cli.refusal("check", warned)
    assert said in message and "pyproject.toml" in message


def test_what_could_not_be_checked_is_said(cli, write, tmp_path):
    path = write("opaque.py", GRAPH.replace('state.get("broken")', "bool(state)").replace('"totl": 1,', ""))
    run = cli("run", f"{path}:graph", "--input", '{"n": 1}')["id"]
    assert "does not show every field that is read by count" in cli.text("check", run)
    [opened] = cli("open", write("chat.json", '[{"role": "user", "content": "hi"}]'))
    assert "only its values were checked" in cli.text("check", opened["id"])


def record(*arguments):
    command = [sys.executable, "-m", "statereel", "record", *arguments]
    return subprocess.run(command, capture_output=True, text=True, encoding="utf-8")


@pytest.mark.slow
def test_a_test_suite_becomes_the_state_check(project, write):
    tests = "from agent import graph\n" + "".join(
        f"def test_{n}():\n    assert graph.invoke({{'n': {n}}})['n'] == 3\n" for n in range(2)
    )
    suite = ("--", sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", write("test_agent.py", tests))
    done = record("--check", "--fail-on", "warning", *suite)
    assert done.returncode == 1 and "2 passed" in done.stdout and "dropped-key" not in done.stdout
    assert done.stderr.count("dropped-key") == 1 and "5 times in 2 runs" in done.stderr and "test_0" in done.stderr
    assert record("--check", *suite).returncode == 0


def test_a_check_of_nothing_fails_and_the_commands_own_status_comes_first(project):
    done = record("--check", "--", sys.executable, "-c", "pass")
    assert done.returncode == 1 and "no run to check" in done.stderr
    assert record("--check", "--", sys.executable, "-c", "raise SystemExit(7)").returncode == 7
