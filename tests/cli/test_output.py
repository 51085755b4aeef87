"""The commands read and hold only what they print."""

import json
import subprocess
import sys

import pytest
from langchain_core.messages import AIMessage

import statereel
from statereel import export
from statereel.cli import execute, output
from statereel.model.json_text import brief
from statereel.model.values import Values, excerpt
from statereel.storage import Store, rows
from tests.support.graphs import chain
from tests.support.reads import snapshots_read

LONG = """
from typing import TypedDict
from langgraph.graph import END, START, StateGraph

class State(TypedDict):
    n: int
    text: str

def step(state):
    if state["n"] == 299:
        raise ValueError("enough")
    return {"n": state["n"] + 1, "text": f"{state['n']:>1000}"}

graph = StateGraph(State).add_node(step).add_edge(START, "step").add_edge("step", "step").compile()
"""


@pytest.fixture
def target(write):
    return f"{write('long.py', LONG)}:graph"


@pytest.fixture
def long(target):
    return statereel.run(target, {"n": 0}).id


def test_looking_reads_only_the_snapshots_that_it_prints(cli, long, monkeypatch):
    read = snapshots_read(monkeypatch)
    for arguments, wanted in {
        ("show", long, "--at", 7): {7},
        ("show", long, "--at", 7, "--json"): {7},
        ("show", long): set(range(260, 300)),
        ("diff", f"{long}@7", f"{long}@200"): {7, 200},
        ("diff", f"{long}@7", long, "--json"): {7, 299},
        ("check", long): set(),
    }.items():
        read.clear()
        cli.text(*arguments)
        assert set(read) == wanted, arguments


def test_run_and_edit_read_only_the_rows_that_they_print(cli, target, monkeypatch):
    read = snapshots_read(monkeypatch)
    id = cli.text("run", target, "--input", '{"n": 0}', status=1).split()[1].rstrip(":")
    assert set(read) == set(range(260, 300))
    read.clear()
    cli.text("edit", id, "--update", '{"n": 5}')
    assert set(read) == set(range(261, 301))


def test_a_runs_json_is_written_as_it_is_read(long, monkeypatch):
    read, pieces = snapshots_read(monkeypatch), []
    monkeypatch.setattr(output, "write", lambda given: pieces.extend((piece, len(read)) for piece in given))
    assert execute(["show", long, "--json"]) == 0
    assert [count for _, count in pieces] == [*range(301), 300]
    run = json.loads("".join(piece for piece, _ in pieces))
    assert [snapshot["index"] for snapshot in run["snapshots"]] == list(range(300))
    assert run["error"]["message"] == "enough"


def test_a_run_that_goes_while_it_is_printed_leaves_one_document(cli, long, monkeypatch):
    unpack = rows.unpack_snapshot

    def deleting(*packed):
        with Store() as store:
            if store.summaries():
                store.delete(long)
        return unpack(*packed)

    monkeypatch.setattr(rows, "unpack_snapshot", deleting)
    printed = cli("show", long, status=2)
    assert "deleted" in printed["error"]["message"] and 0 < len(printed["snapshots"]) < 300


def test_a_json_export_is_written_as_it_is_made(cli, long, tmp_path, monkeypatch):
    sizes, dumps = [], export.json_file.dumps

    def watching(value):
        sizes.append(sum(path.stat().st_size for path in tmp_path.glob("*.part")))
        return dumps(value)

    monkeypatch.setattr(export.json_file, "dumps", watching)
    cli("export", long, "--to", tmp_path / "long.json", "--no-mask")
    assert sizes[-1] > (tmp_path / "long.json").stat().st_size / 2
    assert json.loads((tmp_path / "long.json").read_bytes())["snapshots"][7] == cli("show", long, "--at", 7)


def without_writes(data):
    if isinstance(data, dict):
        return {key: type(part)() if key == "writes" else without_writes(part) for key, part in data.items()}
    return [without_writes(item) for item in data] if isinstance(data, list) else data


def test_no_writes_empties_the_writes_and_nothing_else(cli):
    printed = cli("run", "parallel", "--no-writes", status=1)
    whole = cli("show", printed["id"])
    assert any(task["writes"] for snapshot in whole["snapshots"] for task in snapshot["pending"])
    assert printed == cli("show", printed["id"], "--no-writes") == without_writes(whole) != whole
    one = cli("show", printed["id"], "--at", 0)
    assert cli("show", printed["id"], "--at", 0, "--no-writes") == without_writes(one) != one


def test_no_writes_on_edit_and_continue(cli):
    id = cli("run", "calculator")["id"]
    for arguments in (
        ("edit", id, "--append", "Hi", "--dry-run"),
        ("edit", id, "--append", "Hi"),
        ("continue", id, "--prompt", "What is 1 plus 2?"),
    ):
        printed = cli(*arguments, "--no-writes")
        assert '"writes": []' in json.dumps(printed) and printed == without_writes(printed)


def test_no_writes_needs_json(cli):
    cli.text("run", "calculator", "--no-writes", status=2)
    assert "Add --json" in cli.stderr and cli("runs") == []


@pytest.mark.parametrize("flags", [["--json"], []])
def test_a_closed_pipe_ends_quietly(cli, long, flags):
    command = [sys.executable, "-m", "statereel", "show", long, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


@pytest.mark.parametrize("width", [5, 40, 400])
def test_an_excerpt_is_the_start_of_the_whole(width):
    value = {"é": [[], {}, None, "x" * 60], "rows": [{"n": n, "text": "y" * 50} for n in range(3)]}
    run = statereel.run(chain(write=lambda state: {"value": value, "messages": [AIMessage("Hi")]}), {})
    for ref in run.snapshots[-1].state.values():
        assert excerpt(run.table, ref, width) == brief(run.view(ref), width)


def test_showing_a_large_state_parses_only_what_is_shown(cli, monkeypatch):
    update = {"messages": [AIMessage(f"line {n}") for n in range(500)], "log": [{"n": [n]} for n in range(500)]}
    id = statereel.run(chain(write=lambda state: update, rest=lambda state: {}), {}).id
    asked, kind = set(), Values.kind
    monkeypatch.setattr(Values, "kind", lambda self, ref: (asked.add(ref), kind(self, ref))[1])
    text = cli.text("show", id, "--at", -1)
    assert "messages (500, the last 40 shown)" in text and "line 460" in text and "line 459" not in text
    assert len(asked) < 250
