"""Choosing a run and a snapshot on the pages that have no player."""

import time

import streamlit as st

from components import library
from statereel.errors import Refused
from statereel.model.records import Snapshot
from statereel.model.run import Run, RunSummary
from statereel.store import Store

_RECENT = 200


def _label(run: RunSummary) -> str:
    about = run.title if run.parent else run.thread or " ".join(run.prompt.split())[:40]
    parts = [run.graph, about, time.strftime("%H:%M", time.localtime(run.created)), run.id]
    return " · ".join(filter(None, parts)).encode(errors="replace").decode()


def pick_run(label: str, wanted: str | None, otherwise: int = 0) -> Run:
    runs = {run.id: run for run in library.summaries(_RECENT) if run.length}
    if wanted and wanted not in runs:
        with Store() as store:
            runs[wanted] = store.summary(wanted)
    if not runs:
        raise Refused("No run is stored yet. Open the Play page and run a graph.")
    ids = list(runs)
    index = ids.index(wanted) if wanted else min(otherwise, len(ids) - 1)
    run = library.load(st.selectbox(label, ids, index, lambda id: _label(runs[id])))
    run.at()  # refuses a run with no snapshot
    return run


def story(snapshot: Snapshot | None) -> str:
    if snapshot is None:
        return "nothing at this point"
    return f"snapshot {snapshot.index} · {snapshot.story}"


def pick_position(label: str, count: int, start: int, key: str) -> int:
    return st.slider(label, 0, count - 1, start, key=key) if count > 1 else 0
