"""The long-term store at each snapshot, and a person's edits of it."""

import gzip
import json
import subprocess
import sys
from base64 import b64decode
from dataclasses import dataclass
from typing import TypedDict

import pytest
from langchain_core.tools import tool
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt

import statereel
from statereel.cli import execute
from statereel.errors import Refused
from statereel.model.python_source import edit_python
from statereel.view.store_tab import memory
from tests.demos.test_demos import tried
from tests.support.graphs import chain, last, said

ADA, NOTES = ("users", "ada"), ("notes",)
ASK = "What do you know about me?"
KEY = "sk-proj-Zx81hT0qLm4Vb7Nc2Rd9Ws5Ye3Ua6Ik"


class Seen(TypedDict, total=False):
    seen: dict
    answer: str


@dataclass
class Probe:
    """While it is on, the first node to run notes what the store holds, and fails."""

    found: dict | None = None
    is_on: bool = False

    def look(self, store):
        if self.is_on:
            self.found = held_in(store) if self.found is None else self.found
            raise LookupError


def held_in(store):
    return {item.key: item.value for item in store.search((), limit=2000)}


def look(state, store: BaseStore):
    return {"seen": held_in(store)}


def shown(run, at=-1):
    """What the Store tab lists."""
    at = run.at(at).index
    latest = {
        item["key"]: version for item in memory(run)["items"] for version in item["versions"] if version["since"] <= at
    }
    return {key: run.view(version["value"]) for key, version in latest.items() if version["value"]}


def story(run, key):
    item = next(item for item in memory(run)["items"] if item["key"] == key)
    return [(version["since"], version["how"], version["by"], version["isUnfinished"]) for version in item["versions"]]


def busy_graph(probe):
    """Puts in a node, a subgraph and a tool, then in a step that pauses and, once answered, fails."""

    @tool
    def jot() -> str:
        """Writes a note."""
        get_store().put(NOTES, "tool", {"n": 1})
        return "done"

    def putting(key, n):
        def node(state, store: BaseStore):
            probe.look(store)
            store.put(NOTES, key, {"n": n})

        return node

    inner = chain(Seen, one=putting("shared", 2), two=putting("inner", 1)).compile()

    def outer(state, store: BaseStore):
        putting("shared", 1)(state, store)
        inner.invoke({})
        jot.invoke({})
        store.delete(NOTES, "first")

    def ask(state, store: BaseStore):
        putting("asking", 1)(state, store)
        answer = interrupt("Go on?")
        store.put(NOTES, "answered", {"with": answer})
        if answer == "fail":
            raise ValueError(answer)
        return {"answer": answer}

    def end(state, store: BaseStore):
        probe.look(store)
        return look(state, store)

    return chain(Seen, first=putting("first", 1), outer=outer, ask=ask, end=end)


def test_each_snapshot_shows_what_the_graph_reads_on_continuing_from_it():
    probe = Probe()
    paused = statereel.run(busy_graph(probe), {})
    failed = paused.invoke(resume="fail")
    assert shown(failed)["answered"] == {"with": "fail"}
    edited = failed.edit(put=(NOTES, "shared", {"n": 9})).edit(delete=(NOTES, "tool"))
    done = edited.invoke(resume="yes")
    assert last(done)["seen"] == shown(done) and shown(done)["shared"] == {"n": 9} and "tool" not in shown(done)
    assert story(done, "shared") == [(3, "added", "one", False), (6, "changed", None, False)]
    assert story(done, "first") == [(1, "added", "first", False), (5, "deleted", "outer", False)]
    assert story(done, "asking") == [(5, "added", "ask", True)]
    inside, waiting = (done.edit(put=(NOTES, "mine", {}), at=at) for at in (3, 5))
    assert "answered" not in shown(waiting) and inside.at().path == ["outer"]
    assert last(inside.invoke().invoke(resume="yes"))["seen"]["mine"] == {}
    probe.is_on = True
    for run, places in ((done, range(len(done.snapshots) - 1)), (waiting, [6]), (inside, [4])):
        for at in places:
            expected, probe.found = shown(run, at), None
            run.invoke(at=at)
            assert probe.found == expected, at


def test_an_edit_leaves_the_state_what_is_next_and_the_question_as_they_were():
    def ask(state, store: BaseStore):
        return {"answer": interrupt("Go on?")}

    builder = StateGraph(Seen).add_sequence([ask, look])
    builder.add_conditional_edges(START, lambda state: "look" if get_store().get(NOTES, "skip") else "ask")
    paused = statereel.run(builder.compile(), {})
    edited = paused.edit(put=(NOTES, "skip", {"n": 1}))
    assert (edited.id, edited.status, edited.interrupts) == (paused.id, "paused", paused.interrupts)
    assert (edited.at().source, edited.at().next, edited.at().state) == ("edit", ["ask"], paused.at().state)
    assert edited.at().story == "added notes · skip to the store"
    assert edit_python(edited, edited.at()) == 'store.put(("notes",), "skip", {"n": 1})'
    assert last(edited.invoke(resume="yes")) == {"answer": "yes", "seen": {"skip": {"n": 1}}}


def test_an_earlier_edit_branches_under_a_name_that_says_what_was_tried():
    run = statereel.run("memory")
    changed = run.edit(put=(ADA, "diet", {"text": "vegan"}), at=1)
    assert (changed.parent.at, changed.title) == (1, "store: diet text: vegetarian → vegan")
    assert "diet is vegan" in said(last(changed.invoke()))[-1]
    assert run.edit(delete=("users/ada", "city"), at=1).title == "store: − city"
    assert run.edit(put=('["a/b"]', "pet", {}), at=1).at().edit.store.labels == ["a/b"]
    assert run.preview(put=(ADA, "pet", {})).edit.summary == "added users/ada · pet to the store"
    assert shown(statereel.load(run.id)) == {"city": {"text": "Lisbon"}, "diet": {"text": "vegetarian"}}


def test_the_next_run_starts_with_an_edit_and_the_example_never_does():
    statereel.run("memory").edit(put=(ADA, "pet", {"text": "a cat"}))
    following = statereel.run("memory", prompt=ASK)
    assert "pet is a cat" in said(last(following))[-1] and story(following, "pet") == [(-1, "held", None, False)]
    assert shown(statereel.run("memory"), 0) == {}


@pytest.mark.parametrize(
    "how, message",
    [
        ({"put": (ADA, "diet", "vegan")}, "must be a JSON object"),
        ({"put": (ADA, "diet", None)}, "must be a JSON object"),
        ({"put": (ADA, " ", {})}, "needs a key"),
        ({"put": ("", "diet", {})}, "cannot be empty"),
        ({"put": ("users//ada", "diet", {})}, "cannot be empty"),
        ({"put": ("users/a.b", "diet", {})}, "periods"),
        ({"put": ("langgraph/x", "diet", {})}, "Root label"),
        ({"put": ('["users", 7]', "diet", {})}, "is text"),
        ({"put": (ADA, "diet")}, "what store.put does"),
        ({"delete": (ADA, "pet")}, "no item users/ada · pet"),
    ],
)
def test_a_bad_item_is_refused(how, message):
    run = statereel.run("memory")
    with pytest.raises(Refused, match=message):
        run.edit(**how)
    assert len(statereel.load(run.id).snapshots) == len(run.snapshots)


def test_of_a_real_store_only_what_the_run_used_is_shown_and_nothing_is_edited():
    def work(state, store: BaseStore):
        store.search(("users",))
        store.get(NOTES, "absent")
        store.put(ADA, "diet", {"text": "vegan"})
        store.put(NOTES, "absent", {})
        store.put(NOTES, "blind", {})

    def real_graph():
        real = InMemoryStore()
        real.put(ADA, "diet", {"text": "fish"})
        real.put(NOTES, "unread", {})
        return chain(Seen, work=work).compile(store=real)

    own, programs = real_graph(), real_graph()
    with statereel.record() as recording:
        programs.invoke({})
    for run, graph, kind in ((statereel.run(own, {}), own, "own"), (recording.runs[0], programs, "program")):
        assert memory(run)["kind"] == kind and shown(run, 0) == {"diet": {"text": "fish"}}
        assert story(run, "diet") == [(-1, "read", "work", False), (1, "changed", "work", False)]
        assert [story(run, key)[-1][1] for key in ("absent", "blind")] == ["added", "wrote"]
        with pytest.raises(Refused, match="never writes to it"):
            run.edit(put=(NOTES, "mine", {}), graph=graph)
        assert graph.store.get(NOTES, "mine") is None
    storeless = statereel.run("counter")
    assert memory(storeless) is None
    with pytest.raises(Refused, match="uses no store"):
        storeless.edit(put=(NOTES, "mine", {}))


def test_a_replay_a_reel_a_script_and_a_saved_test_repeat_the_edits(tmp_path, monkeypatch):
    run = statereel.run("memory").invoke(prompt=ASK, new_thread=True).edit(put=(ADA, "pet", {"text": "a cat"}), at=1)
    run = run.edit(delete=(ADA, "city")).invoke()
    answer = "I know this about ada: diet is vegetarian, pet is a cat."
    assert said(last(run)) == [ASK, answer]
    again = run.replay()
    assert again.report == "" and [shown(again, at) for at in range(5)] == [shown(run, at) for at in range(5)]
    for name in ("run.py", "run.reel"):
        run.export(tmp_path / name)
    printed = subprocess.run([sys.executable, tmp_path / "run.py"], capture_output=True, check=True).stdout
    assert said(json.loads(printed))[-1] == answer
    run.export(tmp_path / "test_saved.py", form="pytest")
    monkeypatch.setenv("STATEREEL_HOME", str(tmp_path / "elsewhere"))
    saved = {"__file__": str(tmp_path / "test_saved.py")}
    exec((tmp_path / "test_saved.py").read_text(encoding="utf-8"), saved)
    saved["test_saved"]()
    opened = statereel.load(tmp_path / "run.reel", graph="memory")
    assert shown(opened) == shown(run) and said(last(opened.invoke(at=3)))[-1] == answer


def test_exports_mask_and_redact_what_an_edit_put(tmp_path):
    earlier = statereel.run("memory").edit(put=(NOTES, "unread", {"text": "from another thread"}))
    run = earlier.invoke(prompt="My locker code is 4471-9920-3315", new_thread=True)
    run = run.edit(put=(ADA, "diet", {"text": KEY}), at=1)
    run = run.edit(put=(ADA, KEY, {"text": "My locker code is 4471-9920-3315"}))

    def exported(name, **how):
        run.export(path := tmp_path / name, **how)
        packed = (
            b64decode(path.read_text(encoding="utf-8").split('"')[-2]) if name.endswith("html") else path.read_bytes()
        )
        return (packed if name.endswith(("py", "json")) else gzip.decompress(packed)).decode()

    for name in ("a.html", "a.reel", "a.py", "a.json"):
        masked, redacted = exported(name), exported(name, redact=["messages"])
        assert KEY[:14] not in masked and "4471" in masked and "4471" not in redacted
        assert "another thread" not in redacted
    assert '"kind":"supplied"' in exported("a.html") and '"kind":"unknown"' in exported("a.html", redact=["messages"])


def test_the_command_line_edits_the_store_and_opens_a_thread(capsys):
    id = statereel.run("memory").id
    assert execute(["edit", id, "--put", "users/ada", "diet", "{oops"]) == 2
    assert "not valid JSON" in capsys.readouterr().err
    assert execute(["edit", id, "--put", "users/ada", "diet", '{"text": "vegan"}']) == 0
    assert execute(["edit", id, "--delete", "users/ada", "city"]) == 0
    assert 'store.delete(("users", "ada"), "city")' in capsys.readouterr().out
    assert execute(["continue", id, "--new-thread", "--prompt", ASK, "--json"]) == 0
    assert said(json.loads(capsys.readouterr().out)["output"]) == [ASK, "I know this about ada: diet is vegan."]


def test_the_memory_demo():
    first, second, changed, forgot, other = tried("memory")
    answers = [said(last(run))[-1].removeprefix("I know this about ada: ") for run in (first, second, changed, forgot)]
    assert answers == [*["city is Lisbon, diet is vegetarian."] * 2, "city is Lisbon, diet is vegan.", "diet is vegan."]
    assert len(last(second)["messages"]) == 2 and second.tree != first.tree
    assert "nothing about bob" in said(last(other))[-1] and shown(other) == {"diet": {"text": "vegan"}}
    assert said(last(statereel.run("memory"))) == said(last(first))


ASKS_INSIDE = """
from typing import TypedDict
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

class State(TypedDict, total=False):
    seen: list

async def ask(state):
    await get_store().aput(("notes",), "asked", {})
    return {"seen": [interrupt("Go on?"), *sorted(item.key for item in await get_store().asearch(()))]}

inner = StateGraph(State).add_node(ask).add_edge(START, "ask").compile()
graph = StateGraph(State).add_node("inner", inner).add_edge(START, "inner").compile()
"""


def test_an_edit_under_a_question_in_an_async_subgraph_is_seen_and_repeated(tmp_path):
    (tmp_path / "asks_inside.py").write_text(ASKS_INSIDE, encoding="utf-8")
    paused = statereel.run(tmp_path / "asks_inside.py", {})
    edited = paused.edit(put=(NOTES, "mine", {}))
    assert edited.at().path == ["inner"] and edited.interrupts == paused.interrupts
    done = edited.invoke(resume="yes")
    assert done.output == done.replay().output == {"seen": ["yes", "asked", "mine"]}
    done.export(tmp_path / "run.py")
    printed = subprocess.run([sys.executable, tmp_path / "run.py"], capture_output=True, check=True).stdout
    assert json.loads(printed) == done.output


def reading_with_a_tool(read):
    """A node stores the state's answer, and the next one calls a tool that reads the store and then writes to it."""
    calls = []

    @tool
    def recall() -> str:
        """Reads the store."""
        calls.append(1)
        found = str(read(get_store()))
        get_store().put(ADA, "drink", {"likes": "nothing"})
        return found

    def remember(state, store: BaseStore):
        store.put(ADA, "drink", {"likes": state["answer"]})

    return chain(Seen, remember=remember, ask=lambda state: {"seen": recall.invoke({})}), calls


@pytest.mark.parametrize(
    "read",
    [
        lambda store: getattr(store.get(ADA, "drink"), "value", None),
        lambda store: [item.value for item in store.search(("users",))],
    ],
    ids=["get", "search"],
)
def test_a_tools_result_is_reused_only_while_the_items_that_it_read_are_the_same(read):
    graph, calls = reading_with_a_tool(read)
    run = statereel.run(graph, {"answer": "tea"})
    unchanged = [
        run.invoke(at=0),
        run.invoke(at=1),
        run.edit(put=(NOTES, "other", {"a": 1}), at=1).invoke(),
        run.edit(put=(ADA, "drink", {"likes": "tea"}), at=1).invoke(),
    ]
    assert [(rerun.status, rerun.output["seen"]) for rerun in unchanged] == [("done", run.output["seen"])] * 4
    changed = [
        run.edit(put=(ADA, "drink", {"likes": "milk"}), at=1).invoke(),
        run.edit(delete=(ADA, "drink"), at=1).invoke(),
        run.edit({"answer": "milk"}, at=0).invoke(),
    ]
    assert all("what the tool reads has changed" in rerun.error.message for rerun in changed) and len(calls) == 1
    assert "milk" in changed[0].invoke(on_miss="live").output["seen"] and len(calls) == 2
    assert run.replay().differences == []
