"""Widgets for choosing a run: on the pages without a player, and on Play when its run is no longer stored."""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import streamlit as st

from components import browser_session
from components.page_layout import encodable, plain
from statereel.errors import Refused
from statereel.model.run import Run, RunSummary
from statereel.server import run_cache
from statereel.storage import Store
from statereel.view.branches import branch_name

T = TypeVar("T")
_RECENT = 200
_OFFERED_INSTEAD = 50


def _label(run: RunSummary) -> str:
    about = branch_name(run) or run.thread or run.name or " ".join(run.prompt.split())[:40]
    parts = [run.graph, about, time.strftime("%H:%M", time.localtime(run.created)), run.id]
    return " · ".join(filter(None, parts)).encode(errors="replace").decode()


def runs_on_offer(*wanted: str | None) -> dict[str, RunSummary]:
    """Returns the recent runs, newest first, plus the `wanted` ones if they are still stored."""
    runs = {run.id: run for run in run_cache.summaries(_RECENT) if run.length}
    with Store() as store:
        runs |= {item.run.id: item.run for item in store.listed(filter(None, wanted))}
    if not runs:
        why = next(map(_gone, filter(None, wanted)), "No run is stored yet.")
        raise Refused(f"{why} Open the Play page and run a graph.")
    return runs


def _gone(id: str) -> str:
    return f"Run {id} has been deleted, or was never in this data folder."


def _showing(label: str, value: T | None, on_pick: Callable[[T], None]) -> dict[str, Any]:
    """Returns widget options that make a picker show `value`, which is from the URL. `on_pick` changes the URL."""
    key = f"picker {label}"
    browser_session.put(key, value)
    return {"key": key, "on_change": lambda: on_pick(browser_session.get(key))}


def pick(
    label: str, options: Sequence[T], value: T | None, name: Callable[[T], str], on_pick: Callable[[T], None]
) -> None:
    """Draws a select box whose choice is kept in the URL."""
    st.selectbox(label, options, format_func=name, **_showing(label, value, on_pick))


def pick_run(label: str, runs: dict[str, RunSummary], id: str, on_pick: Callable[[str], None]) -> Run | None:
    """Draws a run picker and returns the chosen run. If that is not stored, it shows why and returns None."""
    pick(label, list(runs), id if id in runs else None, lambda id: _label(runs[id]), on_pick)
    if id not in runs:
        st.warning(plain(f"{_gone(id)} Choose another above."))
        return None
    run = run_cache.load(id)
    run.at()  # refuses a run with no snapshot
    return run


def remember_parent(run: Run) -> None:
    """Remembers the parent of the run on screen, so that it can be offered if the run is deleted."""
    browser_session.put(f"parent of {run.id}", run.parent.run if run.parent else "")


def offer_other_runs(id: str) -> None:
    """Says that a run is not stored, and offers its parent and the recent runs instead."""
    parent = browser_session.get(f"parent of {id}")
    if parent is None:
        st.warning(plain(f"There is no run {id!r}. It has been deleted, or the link is from another data folder."))
    else:
        st.warning("The run that was open here has been deleted.")
    runs = {run.id: run for run in run_cache.summaries(_OFFERED_INSTEAD)}
    chosen = None
    if parent and run_cache.is_stored(parent) and st.button("Open the run that it branched from", type="primary"):
        chosen = parent
    if runs:
        picked = st.selectbox(
            "Open another run", list(runs), None, lambda other: _label_with_prompt(runs[other]), key=f"instead of {id}"
        )
        chosen = chosen or picked
    st.write("To start a new run, pick a **Graph** in the sidebar.")
    if chosen:
        browser_session.move(chosen)
        st.rerun()


def _label_with_prompt(run: RunSummary) -> str:
    return encodable(" · ".join(filter(None, [run.graph, run.title, run.prompt[:60], run.id])))
