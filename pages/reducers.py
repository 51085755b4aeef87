"""Reducers: one old value and one write, through several real reducers side by side."""

import streamlit as st

from components import browser_parts, library, session
from components.text import encodable, plain, refusals
from statereel.errors import Refused
from statereel.model.python import Source
from statereel.model.records import Target, from_data
from statereel.model.requests import ReducerResult, TryReducers
from statereel.view.cells import result_cell
from statereel.view.presets import PRESETS, Preset
from statereel.worker.pool import POOL


def page() -> None:
    from_cursor, target = _at_cursor()
    presets = PRESETS | from_cursor
    left, right = st.columns(2, vertical_alignment="bottom")
    name = left.selectbox("Start from", list(presets), key="preset", persist_state="session")
    # Only on request, unless it is one of this app's graphs: loading one imports its code.
    own = target and right.checkbox(plain(f"Also the reducers of {target.name}"), target in library.targets().values())
    left, right = st.columns(2)
    hint = "A Python literal or JSON. Message classes, REMOVE_ALL_MESSAGES and Overwrite may be used."
    old = left.text_area(
        "Old value", encodable(presets[name].old), 150, key=f"old {name}", help=hint, persist_state="session"
    )
    write = right.text_area("Write", presets[name].write, 150, key=f"write {name}", help=hint, persist_state="session")
    with refusals():
        request = TryReducers(old, write, target if own else None, presets[name].openai_format)
        results = [from_data(ReducerResult, item) for item in POOL.call(request)]
        row = [result_cell(result) for result in results]
        browser_parts.sides([result.reducer for result in results], [{"title": "", "rows": [row]}], "results")


def _at_cursor() -> tuple[dict[str, Preset], Target | None]:
    """A preset for each field of the snapshot that the Play page stood at, and that run's graph."""
    id, at = session.cursor()
    if id is None:
        return {}, None
    try:
        with library.reading(id) as run:
            snapshot, source = run.at(at), Source(run.table)
            presets = {
                f"{name} at snapshot {snapshot.index} of {run.graph}": Preset(
                    '[HumanMessage("One more", id="new")]' if run.table.is_messages(ref) else source.ref(ref),
                    source.ref(ref),
                )
                for name, ref in snapshot.state.items()
            }
            return presets, run.invocation_at(snapshot).target
    except Refused:
        return {}, None  # the page needs no run
