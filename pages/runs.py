"""The Runs page: lists and deletes stored runs, and opens files and databases as runs."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args
from uuid import uuid4

import streamlit as st

from components import browser_session, page_layout, player_mount
from components.page_layout import plain, refusals
from statereel.errors import Refused
from statereel.model.records import Status
from statereel.model.run import in_bytes
from statereel.server import run_cache
from statereel.storage import Store
from statereel.storage.run_search import ListedRun
from statereel.view.branches import branch_name

_Row = dict[str, object]

_OPTIONAL = ("thread", "match", "metadata", "branch", "name")
_MOST_ROWS = 1_000
_MOST_NAMED = 5
_SIGNS = {"error": "⊘", "warning": "⚠", "note": "ⓘ"}


def page() -> None:
    stored, files, databases = st.tabs(
        ["Stored runs", "Open a file", "Open a database"], key="runs tab", on_change="rerun"
    )
    if stored.open:
        with stored, refusals():
            _stored()
        return
    from components import open_sources  # imports LangChain, which no other page should wait for

    with files if files.open else databases, refusals():
        open_sources.files() if files.open else open_sources.database()


def _row(item: ListedRun, match: str = "") -> _Row:
    run = item.run
    return {
        "graph": run.graph,
        "thread": run.thread or "",
        "match": match,
        "prompt": run.prompt,
        "metadata": item.metadata,
        "branch": branch_name(run),
        "name": "" if branch_name(run) else run.name,
        "status": run.status,
        "findings": "  ".join(
            f"{sign} {run.tally[name]}" for name, sign in _SIGNS.items() if run.tally and name in run.tally
        ),
        "snapshots": run.length,
        "time": time.strftime("%Y-%m-%d %H:%M", time.localtime(run.created)),
        "id": run.id,
    }


def _has_words(row: _Row, typed: str) -> bool:
    text = " ".join(map(str, row.values())).casefold()
    return all(word in text for word in typed.casefold().split())


def _rows(typed: str, limit: int | None = None) -> tuple[list[_Row], int]:
    """Returns the newest runs that match the filter, and the total number that match."""
    with Store() as store:
        if not typed:
            return [_row(item) for item in store.listed(limit=limit or -1)], store.count()
        matches = store.search(typed)
        if matches and typed.casefold() not in get_args(Status):
            return [_row(item, matches[item.run.id]) for item in store.listed(matches, limit or -1)], len(matches)
        # The filter is a status, or may have words from several columns.
        every = (_row(item, matches.get(item.run.id, "")) for item in store.listed())
        rows = [row for row in every if row["match"] or _has_words(row, typed)]
        return rows[:limit], len(rows)


@dataclass
class _Listing:
    asked: tuple[str, int | None]
    key: str
    """The widget key of its table."""
    stamp: str
    rows: list[_Row]
    count: int


def _listing(typed: str, limit: int | None, is_held: Callable[[str], bool]) -> _Listing:
    """Returns the rows to show.

    Streamlit tracks a selection by position, so the rows do not change while any is selected, and a different filter
    gets a new table.
    """
    last: _Listing | None = browser_session.get("listing")
    key = f"runs {uuid4()}"
    if last and last.asked == (typed, limit):
        if is_held(last.key):
            return last
        key = last.key
    stamp = run_cache.latest().stamp  # read first, so that a run added meanwhile causes a rerun
    rows, count = _rows(typed, limit)
    listing = _Listing(asked=(typed, limit), key=key, stamp=stamp, rows=rows, count=count)
    browser_session.put("listing", listing)
    return listing


def _stored() -> None:
    from components import tables  # imports pandas, which the Play page should not wait for

    _say_what_was_deleted()
    bar = st.container(horizontal=True, vertical_alignment="bottom")
    typed = bar.text_input("Filter", placeholder="Thread, user id, message text, status…", live=True, width=340)
    typed = typed.strip()
    listing = _listing(typed, None if browser_session.get("all runs") else _MOST_ROWS, tables.has_selection)
    player_mount.rerun_on_change(listing.stamp, is_held=tables.has_selection(listing.key))
    rows = listing.rows
    if not rows:
        st.info(
            "No run matches the filter."
            if typed
            else "No run is stored yet. Run a graph on the Play page, or open a file."
        )
        return
    columns = [name for name in rows[0] if name not in _OPTIONAL or any(row[name] for row in rows)]
    chosen = [
        str(rows[i]["id"])
        for i in tables.show(
            rows,
            listing.key,
            select=True,
            height=520 if len(rows) > 13 else "content",
            column_order=columns,
            column_config=_widths(columns),
        )
    ]
    if bar.button("Open", type="primary", disabled=len(chosen) != 1):
        page_layout.go("Play", run=chosen[0])
    if bar.button("Compare two", disabled=len(chosen) != 2):
        page_layout.go("Compare", run=chosen[1], other=chosen[0])
    if bar.button("Delete…", disabled=not chosen):
        _confirm_delete(chosen)
    if bar.button("Clear out…"):
        _clear_out()
    with bar:
        tables.download(lambda: _rows(typed)[0], "runs.csv")
    with Store() as store:
        size = in_bytes(store.size())
    bar.caption(f"{_counted(listing.count)}. The data folder takes {size}. Tick a row's box to choose it.")
    if listing.count > _MOST_ROWS:
        st.toggle(f"Show all, not only the newest {_MOST_ROWS:,}", key="all runs")


def _widths(columns: list[str]) -> dict[str, Any]:
    """Narrows the long text columns when there is a match or metadata column, so that every column stays in view."""
    if "match" in columns:
        widths = {"match": 340, "prompt": 120, "metadata": 170}
    else:
        widths = {"prompt": 300, "metadata": 240} if "metadata" in columns else {}
    return {name: st.column_config.Column(width=width) for name, width in widths.items()}


def _counted(runs: int) -> str:
    return "1 run" if runs == 1 else f"{runs:,} runs"


@st.dialog("Clear out")
def _clear_out() -> None:
    days = st.number_input("Older than, in days", min_value=0.0, value=30.0, step=1.0, format="%g")
    with refusals(), Store() as store:
        count = len(store.older_than(days))
        st.write(f"Not changed for more than {days:g} days: {_counted(count)}.")
        st.caption("The filter does not apply. Runs that are still running are kept, and so are newer branches.")
        # The key includes the days, so a click counts only for the number that was on screen.
        if st.button(f"Delete {_counted(count)} for good", type="primary", disabled=not count, key=f"clear {days}"):
            _note_deleted(store.delete_older_than(days), reasons=[])
            st.rerun()


@st.dialog("Delete")
def _confirm_delete(ids: list[str]) -> None:
    st.write(plain(f"Delete {ids[0] if len(ids) == 1 else f'{len(ids)} runs'} for good? Branches are kept."))
    if st.button("Delete for good", type="primary"):
        with refusals():
            _delete(ids)
            st.rerun()


def _delete(ids: list[str]) -> None:
    """Deletes the runs. If one cannot be deleted, the others still are."""
    deleted, reasons = [], []
    with Store() as store:
        for id in ids:
            try:
                store.delete(id)
                deleted.append(id)
            except Refused as refusal:
                reasons.append(str(refusal))
    _note_deleted(deleted, reasons)


def _note_deleted(deleted: list[str], reasons: list[str]) -> None:
    browser_session.take("listing")
    if browser_session.cursor()[0] in deleted:
        browser_session.move(None)
        browser_session.take("graph")
    browser_session.put("deleted", (deleted, reasons))


def _say_what_was_deleted() -> None:
    deleted, reasons = browser_session.take("deleted") or ([], [])
    notices = st.container()  # always there, so that what follows keeps its place on the page
    if deleted:
        notices.success(
            plain(f"Deleted {', '.join(deleted) if len(deleted) <= _MOST_NAMED else _counted(len(deleted))}.")
        )
    if reasons:
        notices.warning(plain("\n".join(f"Not deleted: {reason}" for reason in dict.fromkeys(reasons))))
