"""The Streamlit app. Start it with `statereel`, or with `streamlit run app.py`."""

import gc
import inspect
import threading
from contextlib import suppress
from importlib import import_module

import streamlit as st
from starlette.middleware import Middleware

from components import page_layout, player_mount
from pages import compare, design, play, reducers, runs
from statereel.model.graph import TargetInfo
from statereel.model.records import Invocation, Snapshot, prepare_json
from statereel.server import experiment_routes, frame_routes, routes
from statereel.server.access import AccessMiddleware
from statereel.server.early_scripts import EarlyScriptsMiddleware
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


def _prepare_first_page() -> None:
    """Does the first page's slow imports and builds while the browser is still starting."""
    with suppress(ImportError):
        import_module("streamlit.emojis")  # Streamlit looks the page's icon up there
    inspect.stack()  # Streamlit calls this for its first element, and the first call is slow
    prepare_json(Invocation, TargetInfo, Snapshot)


threading.Thread(target=_prepare_first_page, daemon=True).start()
# With the default threshold, garbage collection takes longer than reading a long run does.
gc.set_threshold(50_000)
gc.freeze()  # what has been imported stays, so no collection needs to look at it
# A callable, not a script: Streamlit would otherwise serve the files in pages/ by itself.
app = st.App(
    main,
    routes=[*routes.ROUTES, *frame_routes.ROUTES, *experiment_routes.ROUTES],
    middleware=[
        Middleware(AccessMiddleware),
        Middleware(ReadAheadMiddleware),
        Middleware(EarlyScriptsMiddleware, player_mount.first_modules()),
    ],
)
