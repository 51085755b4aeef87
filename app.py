"""The Streamlit app. Start it with `statereel`, or with `streamlit run app.py`."""

import gc

import streamlit as st
from starlette.middleware import Middleware

from components import page_layout
from pages import compare, design, play, reducers, runs
from statereel.server import experiment_routes, frame_routes, routes
from statereel.server.access import AccessMiddleware
from statereel.server.read_ahead import ReadAheadMiddleware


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


# With the default threshold, garbage collection takes longer than reading a long run does.
gc.set_threshold(50_000)
# A callable, not a script: Streamlit would otherwise serve the files in pages/ by itself.
app = st.App(
    main,
    routes=[*routes.ROUTES, *frame_routes.ROUTES, *experiment_routes.ROUTES],
    middleware=[Middleware(AccessMiddleware), Middleware(ReadAheadMiddleware)],
)
