"""Runs: everything that is stored, and the way in for files and databases."""

import time

import streamlit as st

from components import frame, library, session
from components.text import plain, refusals
from statereel.errors import Refused
from statereel.model.run import RunSummary
from statereel.store import Store

_SIGNS = {"error": "⊘", "warning": "⚠", "note": "ⓘ"}


def page() -> None:
    stored, files, databases = st.tabs(
        ["Stored runs", "Open a file", "Open a database"], key="runs tab", on_change="rerun"
    )
    if stored.open:
        with stored, refusals():
            _stored()
        return
    from components import opening  # imports LangChain, which no other page should wait for

    with files if files.open else databases, refusals():
        opening.files() if files.open else opening.database()


def _row(run: RunSummary) -> dict[str, object]:
    return {
        "graph": run.graph,
        "thread": run.thread or "",
        "prompt": run.prompt,
        "branch": run.title if run.parent or run.name else "",
        "status": run.status,
        "findings": "  ".join(
            f"{sign} {run.tally[name]}" for name, sign in _SIGNS.items() if run.tally and name in run.tally
        ),
        "snapshots": run.length,
        "time": time.strftime("%Y-%m-%d %H:%M", time.localtime(run.created)),
        "id": run.id,
    }


def _matches(row: dict[str, object], typed: str) -> bool:
    text = " ".join(map(str, row.values())).casefold()
    return all(word in text for word in typed.casefold().split())


def _stored() -> None:
    from components import tables  # imports pandas, which the Play page should not wait for

    _say_what_was_deleted()
    bar = st.container(horizontal=True, vertical_alignment="bottom")
    typed = bar.text_input("Filter", placeholder="Graph, thread, prompt, status, id…", live=True, width=340)
    rows = [row for row in map(_row, library.summaries()) if _matches(row, typed)]
    if not rows:
        st.info(
            "No run matches the filter."
            if typed.strip()
            else "No run is stored yet. Run a graph on the Play page, or open a file."
        )
        return
    # A selection is by position, so it must not outlive the list that it was made in.
    chosen = [
        str(rows[i]["id"])
        for i in tables.show(
            rows,
            f"runs {hash(tuple(row['id'] for row in rows))}",
            select=True,
            height=520 if len(rows) > 13 else "content",
            column_order=[name for name in rows[0] if name != "thread" or any(row["thread"] for row in rows)],
        )
    ]
    if bar.button("Open", type="primary", disabled=len(chosen) != 1):
        frame.go("Play", run=chosen[0])
    if bar.button("Compare two", disabled=len(chosen) != 2):
        frame.go("Compare", run=chosen[1], other=chosen[0])
    if bar.button("Delete…", disabled=not chosen):
        _confirm_delete(chosen)
    with bar:
        tables.download(rows, "runs.csv")
    bar.caption(f"{len(rows):,} run{'s' * (len(rows) != 1)}. Tick the box at the start of a row to choose it.")


@st.dialog("Delete")
def _confirm_delete(ids: list[str]) -> None:
    st.write(plain(f"Delete {ids[0] if len(ids) == 1 else f'{len(ids)} runs'} for good? Their branches stay whole."))
    if st.button("Delete for good", type="primary"):
        with refusals():
            _delete(ids)
            st.rerun()


def _delete(ids: list[str]) -> None:
    """A run that cannot go does not hold up the others."""
    deleted, reasons = [], []
    with Store() as store:
        for id in ids:
            try:
                store.delete(id)
                deleted.append(id)
            except Refused as refusal:
                reasons.append(str(refusal))
    if session.cursor()[0] in deleted:
        session.move(None)
        session.take("graph")
    session.put("deleted", (deleted, reasons))


def _say_what_was_deleted() -> None:
    deleted, reasons = session.take("deleted") or ([], [])
    notices = st.container()  # always there, so that what follows keeps its place on the page
    if deleted:
        notices.success(plain(f"Deleted {', '.join(deleted)}."))
    if reasons:
        notices.warning(plain("\n".join(f"Not deleted: {reason}" for reason in dict.fromkeys(reasons))))
