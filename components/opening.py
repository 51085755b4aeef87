"""The Runs page's ways in: an upload, pasted text, and a database browsed thread by thread."""

import streamlit as st

from components import frame, session, tables
from components.text import plain
from statereel import readers
from statereel.readers.database import PAGE
from statereel.serving import SERVING
from statereel.store import Store


def _finish(opened: readers.Opened) -> None:
    session.put(
        "report",
        [f"Opened {len(opened.runs)} runs; the Runs page lists them."] * (len(opened.runs) > 1) + opened.report,
    )
    frame.go("Play", run=opened.runs[0].id)


def files() -> None:
    left, right = st.columns(2, gap="large")
    upload = left.file_uploader("A message file, a .reel or a SqliteSaver database")
    left.caption(
        "Messages may be JSON or JSON Lines, in LangChain, OpenAI or Anthropic form, or an Agent Server thread."
    )
    pasted = right.text_area(
        "Or paste messages",
        height=220,
        placeholder='[{"role": "user", "content": "Hi"}]',
        key="pasted",
        persist_state="session",
    )
    with Store() as store:
        if left.button("Open the file", type="primary", disabled=upload is None) and upload:
            _finish(readers.open_bytes(store, upload.getvalue(), upload.name))
        if right.button("Open the text", type="primary"):
            _finish(readers.open_bytes(store, pasted.encode(errors="replace"), "pasted text"))


def database() -> None:
    if SERVING.token:
        st.info(
            "This app is shared, so it reads no path or URL for a browser. Upload the file, or use statereel "
            "open on its machine."
        )
        return
    left, right = st.columns([2, 1])
    # A password box, because a URL may hold one.
    source = left.text_input(
        "Path of a SqliteSaver file, or a postgresql:// URL", type="password", autocomplete="off"
    ).strip()
    search = right.text_input("Thread id contains", live=True)
    if not source:
        st.caption("It is only read, and only the threads that you choose are copied. Press Enter to list them.")
        return
    if session.has_changed("thread search", (source, search)):
        session.put("thread page", 0)
    page = session.get("thread page", 0)
    threads = readers.list_threads(source, search, page)
    bar = st.container(horizontal=True, vertical_alignment="center")
    rows = [{"thread": row.id, "checkpoints": row.checkpoints} for row in threads]
    chosen = (
        tables.show(
            rows,
            f"threads {hash(tuple(row.id for row in threads))}",
            select=True,
            height=440 if len(rows) > 11 else "content",
        )
        if rows
        else []
    )
    if bar.button("Open the chosen threads", type="primary", disabled=not chosen):
        with Store() as store:
            _finish(readers.open_source(store, source, [threads[i].id for i in chosen]))
    bar.button("Newer", on_click=session.put, args=("thread page", page - 1), disabled=page == 0)
    bar.button("Older", on_click=session.put, args=("thread page", page + 1), disabled=len(threads) < PAGE)
    bar.caption(
        plain(f"Page {page + 1}. Tick the box at the start of a row to choose it." if rows else "No thread here.")
    )
