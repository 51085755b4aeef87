"""Play: run a graph, scrub its state, edit it and go on."""

import streamlit as st

from components import browser_parts, deleted, dialogs, exporting, frame, library, session
from components.going_on import account
from components.sidebar import OnScreen, sidebar
from components.text import plain
from statereel.demos import is_harmless_demo


def page() -> None:
    notices = st.container()
    with notices:
        _settle_cursor()
    for line in session.take("report") or ():
        notices.info(plain(line))
    (id, at), shown = session.cursor(), None
    if id and not library.is_stored(id):
        session.put("graph", None)
        with st.sidebar:
            sidebar(None)
        deleted.offer_others(id)
        return
    if id:
        with library.reading(id) as run:
            deleted.remember_parent(run)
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


def _settle_cursor() -> None:
    """Moves the cursor only where the person has asked for another graph, or has no run yet."""
    target, (id, _) = session.take("switch to"), session.cursor()
    if session.is_following() and not target and not library.is_stored(st.query_params.get("run")):
        session.move(library.latest().run, follow=True)
        return
    if target or (not id and session.get("graph") not in library.targets()):
        target = target or next(iter(library.targets().values()))
        session.move(None)
        session.put("graph", target.name)
        left, at = session.get(f"left {target!r}", (None, None))
        if library.is_stored(left):
            session.move(left, at)
            return
        with st.spinner(plain(f"Opening {target.name}…")):
            session.move(library.run_to_show(target))
