"""Design: who writes and reads each field, what the state costs, and what a client gets to see."""

import streamlit as st

from components import browser_parts, session
from components.pickers import pick_position, pick_run, story
from components.text import plain
from statereel.model.records import Snapshot
from statereel.view.cells import value_cell
from statereel.view.design import Design

_HEADINGS = {
    "invoke": "invoke() returns, if it ends here",
    "values": 'stream_mode="values"',
    "updates": 'stream_mode="updates"',
    "output_keys": '"values" with output_keys',
}


def page() -> None:
    # These take a second to import, which the Play page should not wait for.
    from components import charts, tables

    id, at = session.cursor()
    left, right = st.columns([2, 1])
    with left:
        run = pick_run("Run", id)
    paths = list({tuple(snapshot.path): None for snapshot in run.snapshots})
    path = (
        right.selectbox("Graph", paths, format_func=lambda path: " › ".join(path) or "the graph itself")
        if len(paths) > 1
        else ()
    )
    design = Design(run, list(path))
    tables.show(design.field_rows(), "fields")
    clients, checklist, steps = st.tabs(["What a client gets", "Checklist", "Writes and size"])
    with clients:
        indexes = [snapshot.index for snapshot in design.snapshots]
        start = indexes.index(at) if run.id == id and at in indexes else len(indexes) - 1
        snapshot = design.snapshots[pick_position("Cursor", len(indexes), start, f"design {run.id} {path}")]
        st.caption(plain(f"At {story(snapshot)}."))
        _client_views(design, snapshot)
    with checklist:
        for question, answer in design.checklist().items():
            st.markdown(f"**{question}** {plain(answer)}")
    with steps:
        charts.writes_and_size(design)


def _client_views(design: Design, snapshot: Snapshot) -> None:
    private = {item.name for item in design.fields if not item.in_output}
    columns = []
    for entries in design.client_views(snapshot).values():
        cells = [
            value_cell(design.run.table, ref)
            | {"label": f"{node} → {name}" if node else name, "private": name in private}
            for node, name, ref in entries or ()
        ]
        columns.append({"stack": cells} if cells else {"note": "Nothing is sent." if entries is None else "No field."})
    browser_parts.sides(list(_HEADINGS.values()), [{"title": "", "rows": [columns]}], "clients")
