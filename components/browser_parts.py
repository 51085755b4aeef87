"""Mounts the modules in components/player/ as Streamlit components."""

import json
from typing import Any

import streamlit as st

from components import session
from components.choices import Choices
from components.going_on import Setting
from statereel.model.records import to_data
from statereel.serving import player_css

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
    _component("following")(key="live", data={"run": run, "graph": graph, "jump": session.get("jump", 0)})


def rerun_on_news(stamp: str, is_held: bool = False) -> None:
    """For a page that lists the runs as they were at this stamp."""
    data = {"stamp": stamp, "isHeld": is_held}
    _component("listing")(key="live", data=data, on_changed_change=lambda: None)


def sides(headings: list[str], sections: list[dict[str, Any]], key: str) -> None:
    """Message cards and values in columns; components/player/sides.js has the shapes."""
    _component("sides")(key=key, data={"text": json.dumps({"headings": headings, "sections": sections})})
