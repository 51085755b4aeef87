"""What Play shows in place of a run that is no longer stored."""

import streamlit as st

from components import library, session
from components.text import encodable, plain
from statereel.model.run import Run, RunSummary

_OFFERED = 50


def remember_parent(run: Run) -> None:
    """While the run is on screen, since afterwards the store cannot say."""
    session.put(f"parent of {run.id}", run.parent.run if run.parent else "")


def offer_others(id: str) -> None:
    parent = session.get(f"parent of {id}")
    if parent is None:
        st.warning(plain(f"There is no run {id!r}. It has been deleted, or the link is from another data folder."))
    else:
        st.warning("The run that was open here has been deleted.")
    runs = {run.id: run for run in library.summaries(_OFFERED)}
    chosen = None
    if parent and library.is_stored(parent) and st.button("Open the run that it branched from", type="primary"):
        chosen = parent
    if runs:
        picked = st.selectbox(
            "Open another run", list(runs), None, lambda other: _label(runs[other]), key=f"instead of {id}"
        )
        chosen = chosen or picked
    st.write("To start a new run, pick a **Graph** in the sidebar.")
    if chosen:
        session.move(chosen)
        st.rerun()


def _label(run: RunSummary) -> str:
    return encodable(" · ".join(filter(None, [run.graph, run.title, run.prompt[:60], run.id])))
