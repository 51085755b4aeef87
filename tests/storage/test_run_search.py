"""Finding stored runs by their text, and clearing out the old ones."""

import operator
import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph

import statereel
from statereel.model.records import Outcome
from statereel.server.notifications import StorePoller
from statereel.storage import Store, run_search
from statereel.storage.store import new_run
from tests.support.paths import FORMATS, SAMPLES

FILLER = "".join(f"Sentence {n} says little. " for n in range(300))


class Plain(TypedDict):
    history: Annotated[list, operator.add]
    note: str


def replying(*messages, **options):
    graph = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": list(messages)})
    return statereel.run(graph.add_edge(START, "reply").compile(), {"messages": [("user", "hi")]}, **options)


def keeping(*items, note=""):
    graph = StateGraph(Plain).add_node("keep", lambda state: {"history": list(items), "note": note})
    return statereel.run(graph.add_edge(START, "keep").compile(), {"history": []})


def found(text):
    with Store() as store:
        return store.search(text)


def sql(home, query, *parameters):
    with closing(sqlite3.connect(home / "runs.sqlite")) as db, db:
        return db.execute(query, parameters).fetchall()


def age(home, days, *runs):
    for run in runs:
        sql(home, "UPDATE runs SET updated = ? WHERE id = ?", time.time() - days * 86_400, run.id)


def test_any_text_is_plain_text_in_any_case():
    cases = [
        ("It is 100% sure", "100% SURE", "1%sure"),
        ("a snake_case name", "E_C", "snake_ca_e"),
        ('She said "no" and it\'s so', '"NO" and it\'s', '"no" or'),
        ("line one\nline two", "one\nline", "one\\nline"),
        ("in C:\\new\\table", "c:\\new", "c:\new"),
        ("東京で会いましょう", "京で会", "京会"),
        ("ПРИВЕТ, мир", "привет, МИР", "привед"),
        ("Große Straße", "GROSSE STRASSE", "grose"),
        ("ΟΔΟΣ", "οδος", "οδοι"),
        ("the ﬁnal oﬀer", "FINAL OFFER", "final offer!"),
        ("École [a*b?]", "éCOLE [a*b?]", "école [a*]"),
    ]
    runs = [replying(AIMessage(text)) for text, _, _ in cases]
    for run, (text, hit, miss) in zip(runs, cases, strict=True):
        assert found(hit) == {run.id: f"message: {' '.join(text.split())}"}
        assert found(miss) == {}


def test_a_message_with_a_lone_surrogate_is_found():
    run = keeping({"role": "user", "content": "Ждём вас завтра \ud83d"})
    assert list(found("ЖДЁМ")) == list(found("\ud83d")) == [run.id]


def test_only_what_a_message_says_counts():
    call = {"name": "look", "args": {"order": 'the "blue" one'}, "id": "c1"}
    run = replying(AIMessage([{"type": "text", "text": "the contents"}], tool_calls=[call], id="wombat"))
    replying(AIMessage("other"))
    keeping({"title": "not a message, but wombat"}, note="wombat " * 20)
    assert list(found('"blue" one')) == list(found("content")) == [run.id]
    assert found("wombat") == found("tool_calls") == {}


@pytest.mark.parametrize("content", ["ibis", "an ibis, in a longer text than fits in a ref", f"{FILLER} ibis"])
def test_plain_dicts_are_messages_too(content):
    run = keeping({"role": "user", "content": content})
    keeping({"role": "user", "content": FILLER}, note=f"ibis {FILLER}")
    assert list(found("IBIS")) == [run.id]


def test_a_phrase_is_found_across_the_seams_of_a_patch(home):
    first = replying(*(AIMessage(f"{FILLER} the {colour} fox {FILLER * 2}") for colour in ("red", "grey")))
    assert sql(home, "SELECT 1 FROM nodes WHERE base IS NOT NULL")
    assert not sql(home, "SELECT 1 FROM nodes WHERE instr(text, CAST('the grey fox' AS BLOB))")
    assert list(found("little.  the grey fox")) == list(found("red fox")) == [first.id]
    early = first.edit(at=0, append="a branch")
    assert list(found("the grey fox")) == [first.id] != [early.id]


def test_a_branch_matches_only_what_it_has(cli):
    trunk = replying(*(AIMessage(f"shared {n}") for n in range(12)), AIMessage(f"{FILLER} red", id="a"))
    trunk = trunk.edit(append=HumanMessage("only in the trunk"))
    late = trunk.edit(at=1, replace=("a", f"{FILLER} blue"))
    early = trunk.edit(at=0, append=HumanMessage("only early"))
    assert set(found("shared 3")) == set(found(".  red")) == {trunk.id, late.id}
    assert set(found("only in the trunk")) == {trunk.id}
    assert set(found(".  blue")) == {late.id}
    assert set(found("only early")) == {early.id}
    with Store() as store:
        store.delete(trunk.id)
    assert found("only in the trunk") == {}
    assert set(found("shared 3")) == {late.id}
    assert early.title in cli.text("runs")


def test_a_removed_message_still_finds_its_run():
    run = replying(AIMessage("gone by the end", id="a")).edit(remove="a")
    assert list(found("gone by")) == [run.id]


def test_a_run_without_branches_is_found_without_reading_its_snapshots(monkeypatch):
    run = replying(AIMessage("quick"))
    monkeypatch.delattr(run_search, "snapshot_json")
    assert list(found("quick")) == [run.id]


def test_runs_are_found_by_name_and_by_the_metadata_of_any_turn(cli):
    run = replying(AIMessage("ok"), config={"metadata": {"user_id": "Åsa-1"}})
    run.invoke(prompt="more", config={"metadata": {"user_id": "bo-2", "team": {"size": 17}}})
    other = replying(AIMessage("ok"))
    with Store() as store:
        store.rename(other.id, "tests/test_x.py::test_refund[a]")
        assert store.listed([run.id])[0].metadata == "user_id=bo-2, team.size=17"
    assert found("åSA-1") == found("user_id=åsa") == {run.id: "metadata: user_id=Åsa-1"}
    assert list(found("team.size=17")) == [run.id]
    assert [(row["id"], row["match"][:5]) for row in cli("runs", "--search", "refund[a]")] == [(other.id, "name:")]
    assert "metadata: user_id=Åsa-1" in cli.text("runs", "--search", "åsa")
    assert "No run has" in cli.text("runs", "--search", "nobody")
    assert "is empty" in cli.refusal("runs", "--search", " ")


def test_runs_of_the_first_format_and_opened_threads_are_found(home, cli):
    home.mkdir()
    shutil.copy(FORMATS / "store-1.sqlite", home / "runs.sqlite")
    cli("open", SAMPLES / "openai.json")
    runs = [statereel.load(row["id"]) for row in cli("runs")]
    said = [(run, run.snapshots[-1].values.get("messages", [{}])[-1].get("content")) for run in runs]
    said = [(run, text) for run, text in said if text and isinstance(text, str)]
    assert len(said) > 1
    for run, text in said:
        assert run.id in found(text.upper())


def test_old_runs_are_deleted_and_give_their_space_back(home, cli):
    old = [replying(AIMessage(f"{n} {FILLER * 20}")) for n in range(3)]
    trunk, recent = replying(AIMessage("kept by a branch")), replying(AIMessage("recent"))
    branch = trunk.edit(append="later").edit(at=1, append="branch")
    with Store() as store:
        running = new_run("service")
        store.create(running)
    age(home, 31, *old, trunk, running)
    age(home, 29, recent)
    size = (home / "runs.sqlite").stat().st_size
    assert set(cli("delete", "--older-than", 30)["ids"]) == {run.id for run in (*old, trunk)}
    assert {row["id"] for row in cli("runs")} == {recent.id, branch.id, running.id}
    assert (home / "runs.sqlite").stat().st_size < size - 3 * 20 * len(FILLER) * 0.9
    contents = [message["content"] for message in statereel.load(branch.id).snapshots[-1].values["messages"]]
    assert contents == ["hi", "kept by a branch", "branch"]
    assert "Deleted 2 run" in cli.text("delete", "--older-than", 0)
    assert sql(home, "SELECT count(*) FROM nodes UNION ALL SELECT count(*) FROM snapshots") == [(0,), (0,)]


def test_a_later_turn_keeps_an_old_run(home, cli):
    run = replying(AIMessage("ok"))
    age(home, 40, run)
    run.invoke(prompt="again")
    assert cli("delete", "--older-than", 30) == {"ids": []}


def test_a_bad_age_deletes_nothing(cli):
    run = replying(AIMessage("ok"))
    for days in ("-1", "nan", "inf"):
        assert "not a number of days" in cli.refusal("delete", "--older-than", days)
    assert "--older-than" in cli.refusal("delete", "--older-than", "30d")
    assert "either" in cli.refusal("delete")
    assert "either" in cli.refusal("delete", run.id, "--older-than", 0)


def test_the_poller_opens_the_store_only_after_a_change(home, monkeypatch):
    poller, reads = StorePoller(home), []
    monkeypatch.setattr("statereel.server.notifications._CLOCK_TICK_SECONDS", -1)
    monkeypatch.setattr("statereel.server.notifications.Store", lambda folder: reads.append(folder) or Store(folder))
    assert poller.poll().run is None
    older, newer = replying(AIMessage("one")), replying(AIMessage("two"))
    assert [poller.poll().run for _ in range(5)] == [newer.id] * 5
    assert len(reads) == 1
    with Store() as store:
        store.create(new_run("not begun"))
        store.set_outcome(store.load(older.id), Outcome("done"))
        assert poller.poll().run == older.id


@dataclass
class Caller:
    user_id: str
    notes: list[str]


def test_runs_are_found_by_the_context_and_configurable_of_any_turn(cli):
    run = replying(AIMessage("ok"), context=Caller("Åsa-41", [FILLER, "vip"]), config={"org": {"id": 90210}})
    branch = run.edit(at=0, append="early")
    run.invoke(prompt="more", context={"user_id": "bo-2"})
    replying(AIMessage("ok"), context={"user_id": "other \ud83d"})
    assert found("åsa-41") == dict.fromkeys([run.id, branch.id], "context: user_id=Åsa-41")
    assert found("user_id=bo-2") == {run.id: "context: user_id=bo-2"}
    assert found("vip")[run.id] == "context: notes=vip"
    assert {row["match"] for row in cli("runs", "--search", "90210")} == {"configurable: org.id=90210"}


@pytest.mark.parametrize("version", [1, 2])
def test_runs_of_earlier_releases_are_found_by_their_context(home, cli, version):
    home.mkdir()
    shutil.copy(FORMATS / f"store-{version}.sqlite", home / "runs.sqlite")
    context = '={"user_id":"u-41"}'  # none of the fixtures' runs has one
    sql(home, "UPDATE records SET body = json_set(body, '$.context', ?) WHERE kind = 'Invocation'", context)
    assert found("u-41") == {row["id"]: "context: user_id=u-41" for row in cli("runs")} != {}
