"""Choosing a run on the pages that have no player."""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import streamlit as st

from components import browser_session
from components.page_layout import plain
from statereel.errors import Refused
from statereel.model.run import Run, RunSummary
from statereel.server import run_cache
from statereel.storage import Store
from statereel.view.branches import branch_name

T = TypeVar("T")
_RECENT = 200


def _label(run: RunSummary) -> str:
    about = branch_name(run) or run.thread or run.name or " ".join(run.prompt.split())[:40]
    parts = [run.graph, about, time.strftime("%H:%M", time.localtime(run.created)), run.id]
    return " · ".join(filter(None, parts)).encode(errors="replace").decode()


def runs_on_offer(*wanted: str | None) -> dict[str, RunSummary]:
    """The recent runs, newest first, and those that the address names if they are still stored."""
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
    """A picker holds no choice of its own: it shows what the address says, and `on_pick` changes the address."""
    key = f"picker {label}"
    browser_session.put(key, value)
    return {"key": key, "on_change": lambda: on_pick(browser_session.get(key))}


def pick(
    label: str, options: Sequence[T], value: T | None, name: Callable[[T], str], on_pick: Callable[[T], None]
) -> None:
    st.selectbox(label, options, format_func=name, **_showing(label, value, on_pick))


def pick_run(label: str, runs: dict[str, RunSummary], id: str, on_pick: Callable[[str], None]) -> Run | None:
    """None for a run that is not stored. The picker is then empty, and says why."""
    pick(label, list(runs), id if id in runs else None, lambda id: _label(runs[id]), on_pick)
    if id not in runs:
        st.warning(plain(f"{_gone(id)} Choose another above."))
        return None
    run = run_cache.load(id)
    run.at()  # refuses a run with no snapshot
    return run
