"""Long runs for tests, stretched from one recorded step: recording thousands would take too long."""

from dataclasses import replace
from typing import TypedDict

from langgraph.graph import END, START, StateGraph

import statereel
from statereel.model.records import Change, Outcome, Write
from statereel.storage import Store
from statereel.storage.store import new_id

RARE = 1001


class Counting(TypedDict):
    count: int
    word: str


graph = (
    StateGraph(Counting)
    .add_node("step", lambda state: {"count": state["count"] + 1})
    .add_edge(START, "step")
    .add_conditional_edges("step", lambda state: "step" if state["count"] < 2 else END)
    .compile()
)


def word_at(index):
    """Too long to be part of a ref, so it has to be sent as a value."""
    return f"needle number {index // RARE}, in a haystack of many thousand snapshots"


def step_after(table, before, like):
    """Snapshot n has count n, and every RARE-th writes a new word."""
    index = before.index + 1
    written = {"count": table.add_json(index)}
    if index % RARE == 0:
        written["word"] = table.add_json(word_at(index))
    changes = [Change(name, None, [Write("step", ref)], before.state[name], ref) for name, ref in written.items()]
    return replace(like, index=index, step=index, state=before.state | written, changes=changes)


def counting_run(length, status="paused"):
    recorded = statereel.run(f"{__file__}:graph", {"count": 0, "word": word_at(0)})
    with Store() as store:
        run = store.load(recorded.id)
        snapshots = run.snapshots[:2]
        while len(snapshots) < length:
            snapshots.append(step_after(run.table, snapshots[-1], like=snapshots[1]))
        run = replace(run, id=new_id(), snapshots=snapshots, outcome=Outcome(status))
        store.add_finished_runs([run])
        return store.load(run.id)


def grow(run, by):
    with Store() as store, store.writing(store.refresh(run)):
        for _ in range(by):
            store.add_snapshot(run, step_after(run.table, run.snapshots[-1], like=run.snapshots[1]))


def end(run):
    with Store() as store:
        store.set_outcome(run, Outcome("paused"))
