"""The Play page: run a graph, scrub through its state, edit it and continue."""

import streamlit as st

from components import browser_session, dialogs, page_layout, player_mount, run_pickers
from components.page_layout import plain
from components.run_settings import describe_settings
from components.sidebar import OnScreen, sidebar
from statereel.demos import is_harmless_demo
from statereel.server import run_cache


def page() -> None:
    notices = st.container()
    with notices:
        _settle_cursor()
    for line in browser_session.take("report") or ():
        notices.info(plain(line))
    (id, at), shown = browser_session.cursor(), None
    if id and not run_cache.is_stored(id):
        browser_session.put("graph", None)
        with st.sidebar:
            sidebar(None)
        run_pickers.offer_other_runs(id)
        return
    if id:
        with run_cache.reading(id) as run:
            run_pickers.remember_parent(run)
            shown = OnScreen.of(run)
    with st.sidebar:
        bar = sidebar(shown)
    player_mount.following(id, browser_session.get("graph"))
    if id is None and browser_session.is_following():
        st.subheader("Waiting for the first run", anchor=False)
        st.write("It will appear here as soon as a program that runs under `statereel record` calls a graph.")
        return
    if id is None:
        st.subheader(plain(browser_session.get("graph") or "No graph is chosen"), anchor=False)
        advice = "Fill in the sidebar and press **Run**: every step will appear here."
        if bar.picked is None:
            advice = "The sidebar says why the graph did not load."
        st.write(f"This graph has no stored run yet. {advice} Or pick a demo under **Graph**.")
        if bar.picked:
            st.dataframe(
                [
                    {"field": item.name, "type": item.type, "reducer": item.reducer or "none"}
                    for item in bar.picked.info.graph.fields
                ]
            )
        return
    with run_cache.reading(id) as run:
        using = describe_settings(run, bar.choices, bar.to_continue)
    is_a_demo = bar.to_continue is not None and is_harmless_demo(bar.to_continue.target.location)
    event = player_mount.player(id, at, bar.choices, using, is_a_demo)
    match event.get("name"):
        case "source":
            dialogs.source_dialog(id, at)
        case "reinvoke":
            dialogs.reinvoke_dialog(id, at, event, bar.choices, bar.to_continue)
        case "export":
            dialogs.export_dialog(id)
        case "test":
            dialogs.save_as_test_dialog(id, bar.to_continue)
        case "compare":
            page_layout.go("Compare", run=event["other"], other=id)


def _settle_cursor() -> None:
    """Picks a run to show if the user has chosen another graph or has no run yet. Otherwise the cursor stays."""
    target, (id, _) = browser_session.take("switch to"), browser_session.cursor()
    if browser_session.is_following() and not target and not run_cache.is_stored(st.query_params.get("run")):
        browser_session.move(run_cache.latest().run, follow=True)
        return
    if target or (not id and browser_session.get("graph") not in run_cache.targets()):
        target = target or next(iter(run_cache.targets().values()))
        browser_session.move(None)
        browser_session.put("graph", target.name)
        left, at = browser_session.get(f"left {target!r}", (None, None))
        if run_cache.is_stored(left):
            browser_session.move(left, at)
            return
        with st.spinner(plain(f"Opening {target.name}…")):
            browser_session.move(run_cache.run_to_show(target))
