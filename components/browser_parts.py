"""Mounts the modules in components/player/ as Streamlit components."""

from typing import Any

import streamlit as st

from components import session
from components.choices import Choices
from components.going_on import Setting
from statereel.model.jsontext import dumps
from statereel.model.records import to_data
from statereel.model.requests import ReducerResult
from statereel.model.values import Values
from statereel.serving import player_css
from statereel.view.cells import Sheet, result_cell
from statereel.view.sheets import Opening
from statereel.view.values import values_in

_CSS = player_css()


def _component(module: str) -> Any:
    # The modules import each other, so they come from a route; inline code has no address to import from.
    script = (
        f"const module = await import(`${{location.origin}}/reel/player/{module}.js`);\nexport default module.default;"
    )
    name = module.rpartition("/")[2].replace("-", "_")
    return st.components.v2.component(f"statereel_{name}", css=_CSS, js=script, isolate_styles=False)


def player(run: str, at: int | None, choices: Choices, using: list[Setting], is_a_demo: bool) -> dict[str, Any]:
    """Returns what the player asked the page to do, if anything."""
    data = {
        "run": run,
        "at": at,
        "jump": session.get("jump", 0),
        "settings": to_data(choices),
        "using": [vars(setting) for setting in using],
        "demoRun": run if is_a_demo else None,
        # Tells the player that these settings are no older than its question.
        "answered": session.get("player", {}).get("asked"),
    }
    result = _component("app")(key="player", data=data, on_event_change=lambda: None, on_asked_change=lambda: None)
    return result.event or {}


def following(run: str | None, graph: str | None) -> None:
    """Keeps the player up to date with what other processes record."""
    _component("notifications/follow-newest")(
        key="live", data={"run": run, "graph": graph, "jump": session.get("jump", 0)}
    )


def rerun_on_news(stamp: str, is_held: bool = False) -> None:
    """For a page that lists the runs as they were at this stamp."""
    data = {"stamp": stamp, "isHeld": is_held}
    _component("notifications/run-list")(key="live", data=data, on_changed_change=lambda: None)


def sides(results: list[ReducerResult]) -> None:
    """What several reducers gave, in columns."""
    table = Values()
    row = [result_cell(table, result) for result in results]
    sheet = Sheet(headings=[result.reducer for result in results], sections=[{"title": "", "rows": [row]}])
    _component("compare/columns")(
        key="results", data={"text": dumps({"sheet": sheet, **values_in(table, sheet, had=())})}
    )


def scrubber(opening: Opening) -> dict[str, Any] | None:
    """Sheets under sliders. Returns the run and snapshot that the person asked to play, if any."""
    return _component("compare/scrubber")(
        key="scrubber", data={"text": dumps(opening)}, on_play_change=lambda: None
    ).play
