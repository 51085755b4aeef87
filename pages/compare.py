"""Compare: two runs under one scrubber, or any two snapshots."""

import streamlit as st

from components import browser_parts, frame, session
from components.pickers import pick_position, pick_run, story
from components.text import encodable, plain
from statereel.model.compare import Side, align, first_parting
from statereel.model.run import Run
from statereel.view.cells import comparison, differing_lines


def page() -> None:
    id, _ = session.cursor()
    columns = st.columns(2)
    with columns[0]:
        left = pick_run("Left run", id, 1)
    with columns[1]:
        relative = left.parent.run if left.parent else None
        right = pick_run("Right run", st.query_params.get("other") or relative)
    sources = [run.target_info(run.invocations[0]).source for run in (left, right)]
    if lines := differing_lines(*sources):
        st.code(encodable("\n".join([f"# {left.graph} → {right.graph}: the code differs here", *lines])), "diff")
    bar = st.container(horizontal=True, vertical_alignment="center")
    apart = bar.toggle("Pick each side's snapshot", left.id == right.id)
    sides = _apart(left, right) if apart else _together(left, right, bar)
    for name, side in zip(("left", "right"), sides, strict=True):
        if side.snapshot and bar.button(f"Play {name}"):
            frame.go("Play", run=side.run.id, at=side.snapshot.index)
    browser_parts.sides(
        [f"{side.run.graph} · {story(side.snapshot)}" for side in sides], comparison(*sides), "compared"
    )


def _apart(*runs: Run) -> list[Side]:
    sides = []
    for name, column, run in zip(("Left", "Right"), st.columns(2), runs, strict=True):
        with column:
            count = len(run.snapshots)
            start = 0 if name == "Left" and runs[0].id == runs[1].id else count - 1
            sides.append(Side(run, run.at(pick_position(f"{name} snapshot", count, start, f"{name} {run.id}"))))
    return sides


def _together(left: Run, right: Run, bar: st.delta_generator.DeltaGenerator) -> list[Side]:
    rows, key = align(left, right), f"together {left.id} {right.id}"
    parting = first_parting(left, right, rows)
    if parting is not None and bar.button("Jump to where they part"):
        session.put(f"{key} jumps", session.get(f"{key} jumps", 0) + 1)
    bar.markdown(
        plain("Their states never differ." if parting is None else f"They first part at position {parting}."),
        width="stretch",
    )
    start = len(rows) - 1 if parting is None else parting
    row = rows[pick_position("Both runs", len(rows), start, f"{key} {session.get(f'{key} jumps', 0)}")]
    return [Side(left, row.left), Side(right, row.right)]
