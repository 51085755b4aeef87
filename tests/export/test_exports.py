"""Every export: what it keeps, what it leaves out, and that scripts really run."""

import gzip
import json
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import Send
from pydantic import BaseModel, SecretStr

import statereel
from statereel.demos import DEMO_NAMES
from statereel.model.compare import Side, differences
from statereel.model.messages import fingerprint
from tests.demos.test_demos import tried
from tests.support.exports import everything_in
from tests.support.graphs import ONE_NODE, State, chain, last, said, side_by_side
from tests.support.paths import ROOT

NASTY = "</script><script>alert(1)</script> \"\"\" ''' \\ \n=1+1 {x} \u2028"


def without_ids(run):
    return {key: value for key, value in run.items() if key not in ("id", "parent")}


def test_a_reel_opens_elsewhere_with_nothing_lost_and_continues_once_a_graph_is_loaded(cli, tmp_path, monkeypatch):
    runs, path = tried("approval"), tmp_path / "out.reel"
    before = [cli("show", run.id) for run in (runs[-1], runs[0])]
    assert cli("export", runs[-1].id, "--to", path)["path"] == str(path)
    assert "statereel.demos" not in everything_in(path)
    monkeypatch.setenv("STATEREEL_HOME", str(tmp_path / "elsewhere"))
    branch, main = cli("open", path)
    assert [without_ids(cli("show", run["id"])) for run in (branch, main)] == list(map(without_ids, before))
    assert branch["parent"] == {"run": main["id"], "at": 1}
    assert "--graph" in cli.refusal("continue", main["id"], "--at", 2, "--resume", "true")
    assert (
        "$50" in said(cli("continue", main["id"], "--at", 2, "--resume", "true", "--graph", "approval")["output"])[-1]
    )


def test_a_reel_never_supplies_an_endpoint(cli, server, tmp_path):
    cli("export", cli("run", "calculator", *server.flags)["id"], "--to", tmp_path / "a.reel")
    [run], calls = cli("open", tmp_path / "a.reel"), len(server.requests)
    assert said(cli("continue", run["id"], "--at", 2, "--graph", "calculator")["output"])[-1] == "12 plus 8 is 20."
    assert "cannot tell the provider" in cli.refusal(
        "continue", run["id"], "--at", 2, "--graph", "calculator", "--model", "x"
    )
    assert len(server.requests) == calls


@pytest.mark.parametrize(
    ("spoil", "told"),
    [
        (lambda data: data[: len(data) // 2], "cut off"),
        (lambda data: data[:-3], "cut off"),
        (lambda data: b"", "not a reel"),
        (lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:], "damaged|cut off"),
        (lambda data: gzip.compress(gzip.decompress(data).replace(b"12 plus", b"13 plus")), "altered"),
        (lambda data: gzip.compress(gzip.decompress(data).replace(b'"version":2', b'"version":3')), "newer statereel"),
    ],
)
def test_a_spoilt_reel_is_refused_by_name(cli, tmp_path, spoil, told):
    statereel.run("calculator").export(path := tmp_path / "mine.reel")
    path.write_bytes(spoil(path.read_bytes()))
    assert re.search(f"mine.reel .*({told})", cli.refusal("open", path))


def script_state(run, tmp_path):
    run.export(path := tmp_path / "again.py")
    assert not re.search(r"(import|from) statereel(?!\.demos)", path.read_text(encoding="utf-8"))
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def comparable(values):
    return values | {"messages": [fingerprint(message) for message in values.get("messages", [])]}


def assert_repeats(run, tmp_path):
    outermost = [snapshot for snapshot in run.snapshots if not snapshot.path][-1]
    assert comparable(script_state(run, tmp_path)) == comparable(outermost.values)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["calculator", "edit-history", "validated", "incident", "evolve", "counter-add", "greeter-no-result"]
)
def test_the_script_of_a_demos_last_experiment_repeats_it(name, tmp_path):
    assert_repeats(tried(name)[-1], tmp_path)


@pytest.mark.slow
def test_scripts_for_pauses_subgraph_edits_and_nasty_text(tmp_path):
    assert_repeats(tried("approval")[2], tmp_path)
    run = statereel.run("incident", prompt="a, b")
    at = next(s.index for s in run.snapshots if s.sends == [1] and s.nodes == ["gather"])
    assert_repeats(run.edit({"evidence": NASTY}, at=at).invoke(), tmp_path)
    run = statereel.run("calculator")
    ids = [message["id"] for message in last(run)["messages"]]
    assert_repeats(
        run.edit(remove=ids[3])
        .edit(remove=ids[2])
        .edit(replace=(ids[1], NASTY))
        .edit(remove=ids[1])
        .invoke(prompt=NASTY),
        tmp_path,
    )


def test_a_call_answered_by_hand_is_not_run_again(tmp_path):
    result = {"type": "tool", "content": "99", "tool_call_id": "call_1", "name": "calculator"}
    run = statereel.run("calculator").edit({"messages": [result]}, at=1).invoke()
    assert said(last(run))[2:] == ["99", "12 plus 8 is 99."]
    assert_repeats(run, tmp_path)


def test_the_script_of_ones_own_async_graph_needs_no_statereel(write, tmp_path):
    source = ONE_NODE.format(body="return {'text': str(state['n'])}").replace("def second", "async def second")
    run = statereel.run(f"{write('own/mine.py', source)}:graph", {}).edit({"n": 5}, at=1).invoke()
    assert script_state(run, tmp_path) == {"n": 5, "text": "5"}
    assert "statereel" not in (tmp_path / "again.py").read_text().replace(str(Path.cwd()), "")


def test_json_has_every_snapshots_values(cli, tmp_path):
    run = statereel.run("calculator", prompt=NASTY)
    run.export(tmp_path / "run.JSON")
    data = json.loads((tmp_path / "run.JSON").read_bytes())
    assert data["snapshots"] == [cli("show", run.id, "--at", at) for at in (0, 1)] and data["id"] == run.id


def test_page_sizes(tmp_path):
    for name, most in (("edit-history", 300_000), ("long-run", 1_000_000)):
        statereel.run(name).export(tmp_path / "run.html")
        assert (tmp_path / "run.html").stat().st_size < most


class Checked(BaseModel):
    diagnosis: int = 0
    note: str = ""


@pytest.mark.parametrize("suffix", [".html", ".reel", ".json"])
def test_a_redacted_field_is_in_no_part_of_an_export(cli, tmp_path, suffix):
    def inner(state):
        return {"log": [len(state["value"])]}

    builder = (
        StateGraph(State)
        .add_node("work", inner)
        .add_node("again", lambda s: {"value": ["ZEBRA-2", "x" * 500 + "ZEBRA"]})
    )
    builder.add_conditional_edges(START, lambda s: [Send("work", {"value": s["value"]})]).add_edge("work", "again")
    sent = statereel.run(builder, {"value": "ZEBRA-1"}).edit({"value": {"deep": "ZEBRA-3"}})
    sent.edit({"value": "ZEBRA-in-a-branch"}, at=0)
    invalid = statereel.run(chain(Checked, a=lambda s: {"diagnosis": "ZEBRA " * 30}, b=lambda s: {}), {})
    chat = statereel.run("calculator", prompt="ZEBRA 31337 plus 2")
    for run, field in ((sent, "value"), (invalid, "diagnosis"), (chat, "messages")):
        report = cli("export", run.id, "--to", path := tmp_path / f"out{suffix}", "--redact", field)["report"]
        assert not re.search("ZEBRA|31337", everything_in(path)) and "still in" not in str(report)
        run.export(path)
        assert "ZEBRA" in everything_in(path)


def test_the_same_text_elsewhere_goes_too_and_the_reel_is_view_only(cli, tmp_path):
    report = statereel.run("greeter").export(tmp_path / "a.reel", redact=["user_name"])
    assert "Removed copies" in report[1] and "Warning" not in str(report)
    [run] = cli("open", tmp_path / "a.reel")
    assert cli.values(run)["user_name"]["$type"] == "redacted" and len(cli.values(run)["messages"]) == 6
    assert "[redacted]" in said(cli.values(run))[-1]
    assert "view-only" in cli.refusal("edit", run["id"], "--append", "hi", "--graph", "greeter")


SECRETS = ["sk-proj-Abc123def456ghi789jkl", "AKIAIOSFODNN7EXAMPLE", "tr0ub4dor", "horse-battery", "in-a-secret-str"]


@pytest.mark.parametrize("suffix", [".html", ".reel", ".json"])
def test_secrets_are_masked_and_counted_unless_told_otherwise(cli, tmp_path, suffix):
    update = {
        "messages": [f"my key is {SECRETS[0]}, and {SECRETS[1]}"],
        "log": [f"postgresql://me:{SECRETS[2]}@db/x", "a task-management-system-for-teams", {"max_tokens": "4096"}],
        "value": {"dbPassword": SECRETS[3]},
        "other": SecretStr(SECRETS[4]),
    }
    run, path = statereel.run(chain(a=lambda s: update), {}), tmp_path / f"out{suffix}"
    assert "Masked 4 value" in cli("export", run.id, "--to", path)["report"][0]
    text = everything_in(path)
    assert [secret for secret in SECRETS if secret in text] == [] and "task-management" in text and "4096" in text
    assert cli("export", run.id, "--to", path, "--no-mask")["report"] == [] and SECRETS[0] in everything_in(path)


@pytest.mark.parametrize("name", DEMO_NAMES[:-1])
def test_every_demo_survives_a_reel_unmasked(cli, tmp_path, name):
    run = statereel.run(name)
    assert run.export(tmp_path / "a.reel") == []
    again = statereel.load(cli("open", tmp_path / "a.reel")[0]["id"])
    assert again.snapshots == run.snapshots and again.findings == run.findings
    assert differences(Side(run, run.at()), Side(again, again.at())) == []


def test_a_failed_export_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    run, folder = statereel.run("qa"), tmp_path / "out"
    folder.mkdir()
    (folder / "a.json").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(statereel.Refused, match="No space left"):
        run.export(folder / "a.json", force=True)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"a.json": "old"}


@pytest.mark.parametrize("suffix", [".html", ".reel", ".py", ".json"])
def test_only_an_earlier_export_is_replaced_unasked(cli, write, tmp_path, suffix):
    first, second = statereel.run("qa"), statereel.run("counter")
    mine = {".html": "<!doctype html><title>Mine</title>", ".json": '{"id":1}'}.get(suffix, ONE_NODE)
    path = write(f"agent{suffix}", mine)
    assert "--force" in cli.refusal("export", first.id, "--to", path)
    with pytest.raises(statereel.Refused, match="not a statereel export"):
        first.export(path)
    assert path.read_text() == mine and not list(tmp_path.glob("*.part"))
    cli("export", first.id, "--to", path, "--force")
    assert "qa" in everything_in(path)
    second.export(path)
    assert "counter" in everything_in(path)


def test_a_script_that_was_worked_on_is_kept_as_is_the_file_behind_a_link(write, tmp_path):
    run, script, link = statereel.run("qa"), tmp_path / "again.py", tmp_path / "link.py"
    run.export(script)
    script.write_text(edited := script.read_text().replace("indent=2", "indent=4"))
    link.symlink_to(script)
    for path in (script, link):
        with pytest.raises(statereel.Refused, match="changed after it was exported"):
            run.export(path)
    assert script.read_text() == edited
    (tmp_path / "folder.json").mkdir()
    with pytest.raises(statereel.Refused, match="a folder"):
        run.export(tmp_path / "folder.json", force=True)
    run.export(write("empty.json", ""))


def test_accepting_drops_no_branch_of_a_reel_unasked(cli, tmp_path):
    run, path = statereel.run("calculator"), tmp_path / "both.reel"
    run.edit(append="Hello", at=0)
    run.export(path)
    before, accept = path.read_bytes(), ("replay", path, "--graph", "calculator", "--accept")
    assert "1 other branch" in cli.refusal(*accept) and path.read_bytes() == before
    cli(*accept, "--force")
    assert len(cli("open", path)) == 1


SMALL_MODELS = """
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import TypedDict
from uuid import UUID
from langgraph.graph import START, StateGraph
from pydantic import BaseModel

class Size(Enum):
    BIG = "big"

class Leg(BaseModel):
    at: datetime
    takes: timedelta

class Trip(BaseModel):
    day: date
    price: Decimal
    size: Size
    legs: list[Leg]
    seats: dict[int, bytes]

@dataclass
class Ticket:
    id: UUID
    day: date

class State(TypedDict, total=False):
    trip: Trip
    tickets: list[Ticket]
    days: dict[str, date]
    text: str

graph = StateGraph(State).add_node("tell", lambda state: {"text": repr(state)}).add_edge(START, "tell").compile()
day = date(2021, 2, 3)
legs = [Leg(at=datetime(2021, 2, 3, 4), takes=timedelta(hours=2))]
trip = Trip(day=day, price=Decimal("49.90"), size=Size.BIG, legs=legs, seats={1: b"a"})
given = {"trip": trip, "tickets": [Ticket(UUID(int=7), day)], "days": {"first": day}}
"""


def test_a_script_rebuilds_dates_and_the_like_inside_small_models(write, tmp_path, monkeypatch):
    path = write("small_models.py", SMALL_MODELS)
    monkeypatch.syspath_prepend(tmp_path)
    run = statereel.run(f"{path}:graph", import_module("small_models").given)
    assert "datetime.date(2021, 2, 3)" in last(run)["text"]
    assert script_state(run, tmp_path)["text"] == last(run)["text"]


AWKWARD = """
from datetime import date
from typing import TypedDict
from langchain.agents import create_agent
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from statereel.offline import OfflineModel

def calculator(a: int, b: int) -> str:
    "Add two numbers."
    return f"{a + b}, {interrupt('Sure?')}"

class State(TypedDict, total=False):
    day: date
    names: dict[int, str]
    text: str

def one_node(node):
    return StateGraph(State).add_node("node", node).add_edge(START, "node").compile()

agent = create_agent(OfflineModel(), [calculator])
dated = one_node(lambda state: {"text": f"{state['day']:%A} {state['names'][1]}"})
inner = one_node(lambda state: {"text": state["text"] + "!"})
twice = one_node(lambda state: inner.invoke(inner.invoke(state)))
"""


def test_a_script_repeats_an_edit_of_a_paused_call_and_a_null_answer(write, tmp_path):
    run = statereel.run(f"{write('paused_call.py', AWKWARD)}:agent", prompt="1 plus 2")
    request = last(run)["messages"][-1]
    request["tool_calls"][0]["args"]["a"] = 40
    run = run.edit({"messages": [request]}).invoke(resume=None)
    assert said(last(run))[2] == "42, None"
    assert_repeats(run, tmp_path)


def test_json_becomes_the_declared_types_in_an_edit_and_in_its_script(write, tmp_path):
    run = statereel.run(f"{write('dated.py', AWKWARD)}:dated", {"text": ""}, pause_before="node")
    run = run.edit({"day": "2021-02-03", "names": {"1": "one"}}).invoke()
    assert last(run)["text"] == script_state(run, tmp_path)["text"] == "Wednesday one"


def test_a_script_that_could_not_repeat_the_run_is_refused(write, tmp_path):
    run = statereel.run(f"{write('twice.py', AWKWARD)}:twice", {"text": "a"}).edit({"text": "b"}, at=3).invoke()
    assert run.output == {"text": "b!"}
    with pytest.raises(statereel.Refused, match="second call"):
        run.export(tmp_path / "again.py")


def test_a_field_that_only_a_failed_step_wrote_can_be_redacted(tmp_path):
    run = statereel.run(side_by_side(a=lambda s: {"value": "444-55"}, b=lambda s: {"value": "666-77"}), {})
    for suffix in (".html", ".reel", ".json"):
        run.export(path := tmp_path / f"run{suffix}", redact=["value"])
        assert not re.search("444-55|666-77", everything_in(path))


def test_an_export_says_what_earlier_runs_left_in_the_store_and_redacting_leaves_it_out(tmp_path):
    graph = chain(a=lambda state, runtime: runtime.store.put(("user",), "drink", {"likes": state["value"]})).compile()
    first, second = (statereel.run(graph, {"value": value}) for value in ("somebody's tea", "milk"))
    path = tmp_path / "run.reel"
    assert first.export(path) == []
    assert "1 item(s) that earlier runs" in second.export(path)[0] and b"'s tea" in gzip.decompress(path.read_bytes())
    assert any("Left out 1 item" in line for line in second.export(path, redact=["value"]))
    assert b"'s tea" not in gzip.decompress(path.read_bytes())
