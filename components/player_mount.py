"""Mounts the modules in components/player/ as Streamlit components."""

from pathlib import Path
from typing import Any

import streamlit as st

from components import browser_session
from components.run_settings import Setting
from statereel.model.json_text import dumps
from statereel.model.records import to_data
from statereel.model.requests import ReducerResult
from statereel.model.values import Values
from statereel.project.app_options import player_css
from statereel.server.continue_settings import SidebarChoices
from statereel.view.comparison import Frame, result_cell
from statereel.view.frames import ScrubberData
from statereel.view.snapshot_payload import values_in

_CSS = player_css()
_FIRST_ELEMENTS = ("Html", "Button", "Selectbox", "Multiselect", "NumberInput", "TextArea", "Checkbox", "BidiComponent")


def first_modules() -> list[str]:
    """Returns the addresses of the modules that Play needs before it can show a snapshot.

    Streamlit has a module for each kind of element. If a release renames one, that is merely fetched later.
    """
    folder = Path(st.__file__).parent / "static" / "static" / "js"
    elements = [f"/static/js/{path.name}" for name in _FIRST_ELEMENTS for path in folder.glob(f"{name}.*.js")]
    return [*elements, "/reel/player/app.js", "/reel/player/notifications/follow-newest.js"]


def _component(module: str) -> Any:
    # The modules import each other, so they come from a route; inline code has no address to import from.
    script = (
        f"const module = await import(`${{location.origin}}/reel/player/{module}.js`);\nexport default module.default;"
    )
    name = module.rpartition("/")[2].replace("-", "_")
    return st.components.v2.component(f"statereel_{name}", css=_CSS, js=script, isolate_styles=False)


def player(run: str, at: int | None, choices: SidebarChoices, using: list[Setting], is_a_demo: bool) -> dict[str, Any]:
    """Draws the player, and returns the event in which it asked the page to do something, if any."""
    data = {
        "run": run,
        "at": at,
        "jump": browser_session.get("jump", 0),
        "settings": to_data(choices),
        "using": [vars(setting) for setting in using],
        "guided": browser_session.get("guided"),
        "isFree": is_a_demo and choices.endpoint is None,
        "demoRun": run if is_a_demo else None,
        # Echoes the player's last request for the settings, so that it knows that these are up to date.
        "answered": browser_session.get("player", {}).get("asked"),
    }
    # As text, because Streamlit would import pandas to see whether a list or a dict is a table.
    result = _component("app")(
        key="player", data={"text": dumps(data)}, on_event_change=lambda: None, on_asked_change=lambda: None
    )
    return result.event or {}


def following(run: str | None, graph: str | None) -> None:
    """Keeps the player up to date with what other processes record."""
    _component("notifications/follow-newest")(
        key="live", data={"run": run, "graph": graph, "jump": browser_session.get("jump", 0)}
    )


def rerun_on_change(stamp: str, is_held: bool = False) -> None:
    """Reruns the page when the stored runs have changed since `stamp`, unless `is_held`."""
    data = {"stamp": stamp, "isHeld": is_held}
    _component("notifications/run-list")(key="live", data=data, on_changed_change=lambda: None)


def sides(results: list[ReducerResult]) -> None:
    """Draws the results of several reducers in columns."""
    table = Values()
    row = [result_cell(table, result) for result in results]
    frame = Frame(headings=[result.reducer for result in results], sections=[{"title": "", "rows": [row]}])
    _component("compare/columns")(
        key="results", data={"text": dumps({"frame": frame, **values_in(table, frame, sent_refs=())})}
    )


def scrubber(opening: ScrubberData) -> dict[str, Any] | None:
    """Draws frames under their sliders. Returns the run and snapshot that the user asked to play, if any."""
    return _component("compare/scrubber")(
        key="scrubber", data={"text": dumps(opening)}, on_play_change=lambda: None
    ).play
