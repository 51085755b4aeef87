"""Loading a graph's code for a page."""

import streamlit as st

from statereel.model.graph import TargetInfo
from statereel.model.records import Target
from statereel.worker.pool import POOL


def describe(target: Target) -> TargetInfo:
    return POOL.describe(target)


def reload_button(target: Target) -> None:
    st.button(
        "Reload code",
        key=f"reload {target!r}",
        type="tertiary",
        icon=":material/refresh:",
        help="Saved files are picked up by themselves. This imports the graph anew for anything else that it reads.",
        on_click=POOL.reload,
        args=(target,),
    )
