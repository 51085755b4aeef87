"""The Design page: who writes and reads each field, what the state costs, and what a client receives."""

import threading
from functools import lru_cache

import streamlit as st

from components import browser_session, player_mount
from components.page_layout import plain
from components.run_pickers import pick, pick_run, runs_on_offer
from statereel.model.recent_cache import RecentCache
from statereel.model.records import Snapshot
from statereel.model.run import Run
from statereel.server import frame_routes, run_cache
from statereel.storage import home
from statereel.view.design_report import Design, Survey, indexes_at, sample_of
from statereel.view.outline import MOST_READ

_WRITERS_HELP = (
    "The nodes that wrote the field in this run come first. **did not land**: the node wrote it in a step that did "
    "not finish. **in the source**: the node's code returns it. **unknown**: the node's code could not be analysed."
)
_KEPT_SURVEYS = 4
_surveys = RecentCache[object, Survey](_KEPT_SURVEYS)


def page() -> None:
    # These take a second to import, which the Play page should not wait for.
    from components import charts, tables

    id, at = browser_session.cursor()
    runs = runs_on_offer(id)
    left, right = st.columns([2, 1])
    with left:
        run = pick_run("Run", runs, id or next(iter(runs)), browser_session.move)
    if run is None:
        return
    snapshot = run.at(at if at is not None and 0 <= at < len(run.snapshots) else None)
    paths = list({item.path: None for item in run.outline})
    if len(paths) > 1:
        with right:
            pick("Graph", paths, tuple(snapshot.path), _graph_name, lambda path: _enter(run, snapshot, list(path)))
    fields, note, indexes = st.empty(), st.empty(), indexes_at(run, snapshot.path)
    columns = {"written by": st.column_config.Column(help=_WRITERS_HELP)}
    key = str(home()), run.id, run.length, tuple(snapshot.path)
    if len(indexes) > MOST_READ and key not in _surveys:
        # Reading all of a long run takes seconds, so the page is usable before that.
        sample = Survey(run, snapshot.path, sample_of(run, indexes))
        with fields:
            rows = Design(run, snapshot.path, sample, snapshot.index).field_rows()
            tables.show(rows, "sampled fields", column_config=columns)
        note.caption(
            f"Still reading the run. This table is from {len(sample.indexes)} of its {len(indexes):,} snapshots, "
            "so it may lack a writer or a reader."
        )
    clients, checklist, steps = st.tabs(["What a client gets", "Checklist", "Writes and size"])
    with clients:
        own = run_cache.load(run.id)
        player_mount.scrubber(frame_routes.opening("clients", [own], lambda name: snapshot.index, path=snapshot.path))
    with steps, st.spinner("Reading the run…"):
        design = Design(run, snapshot.path, _survey(run, snapshot.path, key), snapshot.index)
    with fields:
        tables.show(design.field_rows(), "fields", column_config=columns)
    note.empty()
    with checklist:
        for question, answer in design.checklist().items():
            st.markdown(f"**{question}** {plain(answer)}")
    with steps:
        charts.writes_and_size(design)


def _survey(run: Run, path: list[str], key: object) -> Survey:
    """Surveys a run once. A run only grows, so its id and length serve as the cache key."""
    with _lock_of(key):
        return _surveys.get(key) or _surveys.keep(key, Survey(run, path))


@lru_cache(_KEPT_SURVEYS)
def _lock_of(key: object) -> threading.Lock:
    """Returns the lock that makes a rerun of the page wait for a survey that is under way."""
    return threading.Lock()


def _graph_name(path: tuple[str, ...]) -> str:
    return " › ".join(path) or "the graph itself"


def _enter(run: Run, cursor: Snapshot, path: list[str]) -> None:
    """Moves the cursor back to that graph's latest snapshot, or to its first if it has not started yet."""
    indexes = indexes_at(run, path)
    browser_session.move(run.id, max((index for index in indexes if index <= cursor.index), default=indexes[0]))
