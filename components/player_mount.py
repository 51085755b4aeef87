"""Mounts the modules in components/player/ as Streamlit components."""

from typing import Any

import streamlit as st

from components import browser_session
from components.run_settings import Setting
from statereel.model.json_text import dumps
from statereel.model.records import to_data
from statereel.model.requests import ReducerResult
from statereel.model.values import Values
from statereel.project.app_options import player_css
from statereel.server.continue_settings import Choices
from statereel.view.comparison import Sheet, result_cell
from statereel.view.frames import Opening
from statereel.view.snapshot_payload import values_in

_CSS = player_css()


def _component(module: str) -> Any:
    # The modules import each other, so they come from a route; inline code has no address to import from.
    script = (
        f"const module = await import(`${{location.origin}}/reel/player/{module}.js`);\nexport default module.default;"
    )
    return st.components.v2.component(f"statereel_{module}", css=_CSS, js=script, isolate_styles=False)


def player(run: str, at: int | None, choices: Choices, using: list[Setting], is_a_demo: bool) -> dict[str, Any]:
    """Returns what the player asked the page to do, if anything."""
    data = {
        "run": run,
        "at": at,
        "jump": browser_session.get("jump", 0),
        "settings": to_data(choices),
        "using": [vars(setting) for setting in using],
        "demoRun": run if is_a_demo else None,
        # Tells the player that these settings are no older than its question.
        "answered": browser_session.get("player", {}).get("asked"),
    }
    result = _component("app")(key="player", data=data, on_event_change=lambda: None, on_asked_change=lambda: None)
    return result.event or {}


def following(run: str | None, graph: str | None) -> None:
    """Keeps the player up to date with what other processes record."""
    _component("following")(key="live", data={"run": run, "graph": graph, "jump": browser_session.get("jump", 0)})


def rerun_on_news(stamp: str, is_held: bool = False) -> None:
    """For a page that lists the runs as they were at this stamp."""
    data = {"stamp": stamp, "isHeld": is_held}
    _component("listing")(key="live", data=data, on_changed_change=lambda: None)


def sides(results: list[ReducerResult]) -> None:
    """What several reducers gave, in columns."""
    table = Values()
    row = [result_cell(table, result) for result in results]
    sheet = Sheet(headings=[result.reducer for result in results], sections=[{"title": "", "rows": [row]}])
    _component("sides")(key="results", data={"text": dumps({"sheet": sheet, **values_in(table, sheet, had=())})})


def scrubber(opening: Opening) -> dict[str, Any] | None:
    """Sheets under sliders. Returns the run and snapshot that the person asked to play, if any."""
    return _component("scrubber")(key="scrubber", data={"text": dumps(opening)}, on_play_change=lambda: None).play
