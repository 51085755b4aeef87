"""The app: `streamlit run app.py`, or `statereel`."""

import gc

import streamlit as st
from starlette.middleware import Middleware

from components import page_layout
from pages import compare, design, play, reducers, runs
from statereel.server import frame_routes, routes
from statereel.server.access import Guard


def main() -> None:
    page_layout.show(
        {
            "Play": play.page,
            "Compare": compare.page,
            "Design": design.page,
            "Reducers": reducers.page,
            "Runs": runs.page,
        }
    )


# By default, collecting takes longer than the reading of a long run that sets it off.
gc.set_threshold(50_000)
# A callable, not a script: Streamlit would otherwise serve the files in pages/ by itself.
app = st.App(main, routes=[*routes.ROUTES, *frame_routes.ROUTES], middleware=[Middleware(Guard)])
