"""Loads a graph's code for a page, and draws the progress, Stop and Reload controls for that."""

import time
from contextlib import suppress
from typing import Any

import streamlit as st
from streamlit.errors import StreamlitDuplicateElementKey

from components import browser_session
from components.page_layout import plain
from statereel.errors import Refused
from statereel.model.graph import TargetInfo
from statereel.model.records import Target, from_data
from statereel.model.requests import Describe, ListGraphs
from statereel.project.app_options import APP_OPTIONS
from statereel.project.targets import is_project
from statereel.server import run_cache
from statereel.worker.interpreters import is_demo
from statereel.worker.pool import POOL, Job, saved_at, unchanged

_QUIET_SECONDS, _TICK_SECONDS = 0.5, 0.25


def describe(target: Target) -> TargetInfo:
    """Loads a graph and returns its description, and draws the progress meanwhile.

    If loading fails, it draws a Reload button and raises Refused for the caller to show.
    """
    if is_without_keys(target):
        st.caption("Loaded without keys. Choose another model, or run it and type the model's replies.")
        return from_data(TargetInfo, _load(Describe(target, without_keys=True)))
    for named in APP_OPTIONS.targets:
        if named.location == target.location and named.attribute is None and not is_project(named.location):
            _load(ListGraphs(named))  # it is under way already, and a second worker would import the file twice
    if target in APP_OPTIONS.targets and target.attribute is None:
        _move_to_its_first_graph(target)
    return from_data(TargetInfo, _load(Describe(target)))


def is_without_keys(target: Target) -> bool:
    """Returns whether the user chose to load this target without API keys."""
    return bool(browser_session.get(f"without keys {target.location}"))


def _set_without_keys(target: Target, value: bool) -> None:
    browser_session.put(f"without keys {target.location}", value)


def _reload(target: Target) -> None:
    _set_without_keys(target, False)
    POOL.reload(target)


def _without_keys_button(target: Target) -> None:
    if is_demo(target) or is_without_keys(target):
        return
    with suppress(StreamlitDuplicateElementKey):
        st.button(
            "Load it without keys",
            key=f"load without keys {target!r}",
            type="tertiary",
            icon=":material/key_off:",
            help="Use this if only an API key is missing. You can then use another model, or type the model's replies.",
            on_click=_set_without_keys,
            args=(target, True),
        )


def reload_button(target: Target) -> None:
    with suppress(StreamlitDuplicateElementKey):  # only the first caller on a page draws the button
        st.button(
            "Reload code",
            key=f"reload {target!r}",
            type="tertiary",
            icon=":material/refresh:",
            help="Imports the graph again. You rarely need this, because saved files are reloaded automatically.",
            on_click=_reload,
            args=(target,),
        )


def _move_to_its_first_graph(target: Target) -> None:
    """Switches from a file to its first graph. A file is offered under its own name only until its graphs are known."""
    graphs = [graph for graph in run_cache.targets().values() if graph.location == target.location and graph.attribute]
    if graphs and browser_session.cursor()[0] is None:
        browser_session.put("switch to", graphs[0])
        st.rerun()


def _load(request: Describe | ListGraphs) -> Any:
    job = _finished(request)
    try:
        return job.wait()
    except Refused:
        reload_button(request.target)
        _without_keys_button(request.target)
        _rerun_on_save({path: saved_at(path) for path in job.sources})
        raise


def _finished(request: Describe | ListGraphs) -> Job:
    """Waits for a graph to load, and returns the finished job.

    It waits in the script so that a click on Run survives a reload. Each update of the progress lets Streamlit
    interrupt the wait for Stop.
    """
    place, job, began = st.empty(), POOL.load(request), time.monotonic()
    if job.done.wait(None if is_demo(request.target) else _QUIET_SECONDS):
        return job
    with place.container(horizontal=True, vertical_alignment="center"):
        progress = st.empty()
        st.button("Stop loading", key=f"stop loading {id(job)}", on_click=POOL.stop_loading, args=(request.target,))
    while not job.done.is_set():
        progress.caption(plain(f"Loading {request.target.name}… {time.monotonic() - began:.0f} s"))
        job = POOL.load(request)  # a new one, if the code was saved meanwhile
        job.done.wait(_TICK_SECONDS)
    place.empty()
    return job


@st.fragment(run_every=1)
def _rerun_on_save(sources: dict[str, int | None]) -> None:
    if not unchanged(sources):
        st.rerun()
