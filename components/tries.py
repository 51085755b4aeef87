"""The "Try this" steps of a graph's guide, in the sidebar."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from components import frame, library, session
from components.text import plain
from statereel.model.graph import TargetInfo
from statereel.model.records import Target
from statereel.model.requests import Cursor, Options, Try
from statereel.worker.pool import POOL


def show(target: Target, info: TargetInfo, id: str, options: Callable[[], Options]) -> None:
    with library.reading(id) as run:
        tried = {item.guide for item in run.invocations} | {s.edit.guide for s in run.snapshots if s.edit}
    if info.tries:
        st.markdown("**Try this**")
    upcoming = next((step for step in info.tries if step.label not in tried), None)
    for i, step in enumerate(info.tries):
        done = step.label in tried
        icon = ":material/check:" if done else ":material/arrow_forward:"
        kind: Any = "secondary" if step is upcoming else "tertiary"
        if st.button(plain(step.label), key=f"try {i}", icon=icon, type=kind, width="stretch", wrap=True):
            session.move(POOL.call(Try(Cursor(id), i, options())))
            st.rerun()
    if latest := [step for step in info.tries if step.label in tried and step.expect]:
        st.info(plain(latest[-1].expect))
    pair = library.targets().get(info.pair or "")
    if pair and st.button(
        plain(f"Compare with {pair.name}"),
        icon=":material/difference:",
        width="stretch",
        help="The two differ in one line.",
    ):
        frame.go("Compare", run=library.run_to_show(target) or id, other=library.run_to_show(pair))
