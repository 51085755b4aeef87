"""Play: run a graph, scrub its state, edit it and go on."""

from contextlib import suppress

import streamlit as st

from components import browser_parts, dialogs, exporting, frame, library, session
from components.going_on import account
from components.sidebar import OnScreen, sidebar
from components.text import plain
from statereel.demos import is_harmless_demo
from statereel.errors import Refused, StoreError


def page() -> None:
    notices = st.container()
    with notices:
        _settle_cursor()
    for line in session.take("report") or ():
        notices.info(plain(line))
    (id, at), shown = session.cursor(), None
    if id:
        with library.reading(id) as run:
            shown = OnScreen.of(run)
    with st.sidebar:
        bar = sidebar(shown)
    browser_parts.following(id, session.get("graph"))
    if id is None and session.is_following():
        st.subheader("Waiting for the first run", anchor=False)
        st.write("It will appear here as soon as a program that runs under `statereel record` calls a graph.")
        return
    if id is None:
        st.subheader(plain(session.get("graph") or "No graph is chosen"), anchor=False)
        advice = "Fill in the sidebar and press **Run**: every step will appear here."
        if bar.picked is None:
            advice = "The sidebar says why the graph did not load."
        st.write(f"No run of it is stored yet. {advice} Or pick a demo under **Graph**.")
        if bar.picked:
            st.dataframe(
                [
                    {"field": item.name, "type": item.type, "reducer": item.reducer or "none"}
                    for item in bar.picked.info.graph.fields
                ]
            )
        return
    with library.reading(id) as run:
        using = account(run, bar.choices, bar.going_on)
    is_a_demo = bar.going_on is not None and is_harmless_demo(bar.going_on.target.location)
    event = browser_parts.player(id, at, bar.choices, using, is_a_demo)
    match event.get("name"):
        case "source":
            dialogs.source(id, at)
        case "reinvoke":
            dialogs.reinvoke(id, at, event, bar.choices, bar.going_on)
        case "export":
            exporting.dialog(id)
        case "test":
            exporting.test_dialog(id, bar.going_on)
        case "compare":
            frame.go("Compare", run=event["other"], other=id)


def _is_stored(id: str | None) -> bool:
    with suppress(Refused), library.reading(id or ""):
        return True
    return False


def _settle_cursor() -> None:
    """Leaves the cursor on a run that exists, or on none where the chosen graph has none."""
    target, (id, _) = session.take("switch to"), session.cursor()
    if session.is_following() and not target and not _is_stored(st.query_params.get("run")):
        session.move(library.latest().run, follow=True)
        return
    if id and not target:
        try:
            with library.reading(id):
                return
        except StoreError:
            raise  # no other run would open either
        except Refused as refusal:
            st.error(plain(str(refusal)))
    if target or id or session.get("graph") not in library.targets():
        target = target or next(iter(library.targets().values()))
        session.move(None)
        session.put("graph", target.name)
        left, at = session.get(f"left {target!r}", (None, None))
        with suppress(Refused), library.reading(left or ""):  # it may have been deleted since
            session.move(left, at)
            return
        with st.spinner(plain(f"Opening {target.name}…")):
            session.move(library.run_to_show(target))
