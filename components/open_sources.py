"""The Runs page's tabs for opening runs: from an upload, from pasted text, or from a database or an Agent Server."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from components import browser_session, page_layout, tables
from components.page_layout import refusals
from statereel.importers import sources
from statereel.importers.sources import is_server, is_url, split_password, with_password
from statereel.importers.thread_list import PAGE, ThreadRow
from statereel.model.json_text import cut
from statereel.project.app_options import APP_OPTIONS
from statereel.storage import Store, home

_SOURCE, _PASSWORD = "database source", "database password"


def _show_opened(opened: sources.Opened) -> None:
    count = [f"Opened {len(opened.runs)} runs; the Runs page lists them."] if len(opened.runs) > 1 else []
    browser_session.put("report", [" ".join(count + opened.report)] if count or opened.report else [])
    page_layout.go("Play", run=opened.first.id)


def files() -> None:
    """Draws the "Open a file" tab."""
    left, right = st.columns(2, gap="large")
    with Store() as store:
        with left, refusals():
            _upload(store)
        with right, refusals():
            _paste(store)


def _upload(store: Store) -> None:
    upload = st.file_uploader("A trace, a message file, a notebook, a .reel or a SqliteSaver database")
    if upload and sources.is_database(data := upload.getvalue()):
        _pick_threads(
            upload.file_id,
            list_threads=partial(sources.list_threads_in_bytes, data, upload.name),
            open_threads=partial(sources.open_bytes, store, data, upload.name),
        )
        st.caption("If the database has a -wal file, its newest steps are in there: open it by its path instead.")
        return
    if upload and browser_session.get("traces", ("", None))[0] != upload.file_id:  # parsing it takes seconds
        browser_session.put("traces", (upload.file_id, sources.traces_in(upload.getvalue(), upload.name)))
    if not upload:
        browser_session.take("traces")
    traces = browser_session.get("traces", ("", None))[1]
    if upload and traces and len(traces.by_thread) > 1:
        _pick_threads(upload.file_id, traces.threads, partial(sources.open_threads, store, traces))
        return
    st.caption("Traces may be from OpenTelemetry, Langfuse or LangSmith. Messages may be in any provider's JSON.")
    if st.button("Open the file", type="primary", disabled=upload is None) and upload:
        _show_opened(sources.open_bytes(store, upload.getvalue(), upload.name))


def _paste(store: Store) -> None:
    pasted = st.text_area(
        "Or paste messages or printed output",
        height=220,
        placeholder="{'messages': [HumanMessage(content='Hi'), AIMessage(content='Hello!')]}",
        key="pasted",
        persist_state="session",
    )
    st.caption(
        "Paste JSON, or what your program printed: `pretty_print()` output, messages, states, stream updates or a "
        "`StateSnapshot`. The text is only read, never run."
    )
    if st.button("Open the text", type="primary"):
        _show_opened(sources.open_bytes(store, pasted.encode(errors="replace"), "pasted text"))


def database() -> None:
    """Draws the "Open a database" tab."""
    if APP_OPTIONS.token:
        st.info(
            "This app is shared, so it does not open a path or URL that is typed in a browser. Upload the file, "
            "or use statereel open on the app's machine."
        )
        return
    if browser_session.get(_SOURCE) is None:
        browser_session.put(_SOURCE, _remembered_path())
    left, right = st.columns([3, 1])
    source = left.text_input(
        "Path of a SqliteSaver file or a trace file, a postgresql:// URL, or an Agent Server's address",
        key=_SOURCE,
        on_change=_move_password,
        persist_state="session",
        autocomplete="off",
    )
    if not source:
        st.caption("Press Enter to list its threads. Only those that you choose are copied, and nothing is changed.")
        return
    address, key = source, ""
    if is_server(source):
        key = _secret_box(right, "Key", "If the server wants one. It goes only to this address, and is not stored.")
    elif is_url(source):
        address = with_password(source, _secret_box(right, "Password"))
    with Store() as store:
        _pick_threads(
            source,
            list_threads=partial(sources.list_threads, address, key=key),
            open_threads=partial(sources.open_source, store, address, key=key),
        )


def _secret_box(place: DeltaGenerator, label: str, help: str | None = None) -> str:
    return place.text_input(
        label, type="password", key=_PASSWORD, help=help, persist_state="session", autocomplete="off"
    )


def _move_password() -> None:
    """Moves a password from the typed URL to the password box, and clears the previous URL's password or key."""
    typed = browser_session.get(_SOURCE).strip().strip('"')  # Windows copies a path in quotes
    source, password = split_password(typed)
    browser_session.put(_SOURCE, source)
    browser_session.put(_PASSWORD, password)
    with suppress(OSError, ValueError):
        if Path(source).expanduser().is_file():
            _last_path_file().write_text(source, encoding="utf-8")


def _last_path_file() -> Path:
    return home() / "last-database.txt"


def _remembered_path() -> str:
    try:
        return _last_path_file().read_text(encoding="utf-8")
    except (OSError, ValueError):
        return ""


def _table_of(threads: list[ThreadRow]) -> tables.Rows:
    """Returns one row for each thread, without the columns that are empty in all of them."""
    rows: tables.Rows = [
        {
            "thread": row.id,
            "time": row.time,
            "last message": cut(row.last_message),
            "metadata": cut(", ".join(row.pairs)),
            "checkpoints": row.checkpoints,
        }
        for row in threads
    ]
    filled = {"thread"} | {name for row in rows for name, value in row.items() if value}
    return [{name: value for name, value in row.items() if name in filled} for row in rows]


def _pick_threads(
    source: str,
    list_threads: Callable[[str, int], list[ThreadRow]],
    open_threads: Callable[[list[str]], sources.Opened],
) -> None:
    bar = st.container(horizontal=True, vertical_alignment="bottom")
    search = bar.text_input(
        "Search threads", placeholder="Id, last message, metadata or date", live=True, width=340, key="thread search"
    ).strip()
    if browser_session.has_changed("thread list", (source, search)):
        browser_session.put("thread page", 0)
    page = browser_session.get("thread page", 0)
    # A search may read every thread, so ticking a row does not repeat it.
    asked, threads = browser_session.get("threads found", (None, []))
    if not search or asked != (source, search, page):
        threads = list_threads(search, page)
        browser_session.put("threads found", ((source, search, page), threads))
    chosen = []
    if threads:
        chosen = tables.show(
            _table_of(threads),
            f"threads {hash((source, *(row.id for row in threads)))}",
            select=True,
            height=360 if len(threads) > 9 else "content",
        )
    st.caption(f"Page {page + 1}. Tick the box at the start of a row to choose it." if threads else "No thread here.")
    opens = bar.button("Open the chosen threads", type="primary", disabled=not chosen)
    bar.button("Newer", on_click=browser_session.put, args=("thread page", page - 1), disabled=page == 0)
    bar.button("Older", on_click=browser_session.put, args=("thread page", page + 1), disabled=len(threads) < PAGE)
    if opens:
        _show_opened(open_threads([threads[i].id for i in chosen]))
