"""Compare: two runs under one scrubber, or any two snapshots."""

from functools import partial

import streamlit as st

from components import browser_parts, frame, session
from components.pickers import pick_position, pick_run, runs_on_offer, story
from components.text import encodable, plain
from statereel.model.alignment import align
from statereel.model.compare import Side, first_parting
from statereel.model.run import Run, RunSummary
from statereel.view.cells import comparison, differing_lines

_POSITIONS = ("position", "left_at", "right_at", "apart")


def page() -> None:
    address = st.query_params
    id, _ = session.cursor()
    if "left" in address and "right" in address:
        runs = runs_on_offer(address["left"], address["right"])
        ids = address["left"], address["right"]
    else:
        runs, ids = _first_choice(id, address.get("other"))
    columns = st.columns(2)
    with columns[0]:
        left = pick_run("Left run", runs, ids[0], lambda id: _choose_runs(id, ids[1]))
    with columns[1]:
        right = pick_run("Right run", runs, ids[1], lambda id: _choose_runs(ids[0], id))
    sources = [run.target_info(run.invocations[0]).source for run in (left, right)]
    if lines := differing_lines(*sources):
        st.code(encodable("\n".join([f"# {left.graph} → {right.graph}: the code differs here", *lines])), "diff")
    bar = st.container(horizontal=True, vertical_alignment="center")
    apart = address["apart"] == "1" if "apart" in address else left.id == right.id
    session.put("apart", apart)
    bar.toggle("Pick each side's snapshot", key="apart", on_change=_keep, args=(left, right, "apart", int(not apart)))
    sides = _apart(left, right) if apart else _together(left, right, bar)
    for name, side in zip(("left", "right"), sides, strict=True):
        if bar.button(f"Play {name}", disabled=side.snapshot is None) and side.snapshot:
            frame.go("Play", run=side.run.id, at=side.snapshot.index)
    browser_parts.sides([_heading(side) for side in sides], comparison(*sides), "compared")


def _first_choice(id: str | None, other: str | None) -> tuple[dict[str, RunSummary], tuple[str, str]]:
    """The cursor's run and the other one, or else its nearest relative. Of two in one family the original is left."""
    runs = runs_on_offer(id, other)
    run = runs[id] if id else next(iter(runs.values()))
    if not other:
        relatives = [item.id for item in runs.values() if item.tree == run.tree and item.id != run.id]
        if run.parent and run.parent.run in relatives:
            other = run.parent.run
        else:
            other = next(iter(relatives or [item for item in runs if item != run.id]), run.id)
    pair = [run, runs[other]]
    if run.tree == runs[other].tree or not id:
        pair.sort(key=lambda item: (item.parent is not None, item.created))
    return runs, (pair[0].id, pair[1].id)


def _choose_runs(left: str, right: str) -> None:
    kept = {key: value for key, value in st.query_params.items() if key not in ("other", *_POSITIONS)}
    st.query_params.from_dict(kept | {"left": left, "right": right})


def _keep(left: Run, right: Run, name: str, value: int) -> None:
    """A position means something only with its two runs, so they go into the address with it."""
    st.query_params.update({"left": left.id, "right": right.id, name: str(value)})


def _position(label: str, name: str, count: int, start: int, left: Run, right: Run) -> int:
    position = session.number_in_address(name)
    if position is None or not 0 <= position < count:
        position = start
    pick_position(label, count, position, partial(_keep, left, right, name))
    return position


def _heading(side: Side) -> str:
    name = f"{side.run.graph} · {side.run.title}" if side.run.parent else side.run.graph
    return f"{name} · {story(side.snapshot)}"


def _apart(left: Run, right: Run) -> list[Side]:
    sides = []
    for name, column, run in zip(("Left", "Right"), st.columns(2), (left, right), strict=True):
        with column:
            count = len(run.snapshots)
            start = 0 if name == "Left" and left.id == right.id else count - 1
            at = _position(f"{name} snapshot", f"{name.lower()}_at", count, start, left, right)
            sides.append(Side(run, run.at(at)))
    return sides


def _together(left: Run, right: Run, bar: st.delta_generator.DeltaGenerator) -> list[Side]:
    rows, parting = _lined_up(left, right, (left.id, left.length, right.id, right.length))
    if parting is not None:
        bar.button("Jump to where they part", on_click=_keep, args=(left, right, "position", parting))
    bar.markdown(
        plain("Their states never differ." if parting is None else f"They first part at position {parting}."),
        width="stretch",
    )
    start = len(rows) - 1 if parting is None else parting
    position = _position("Both runs", "position", len(rows), start, left, right)
    left_at, right_at = rows[position]
    if right_at is not None and any(earlier is not None and earlier > right_at for _, earlier in rows[:position]):
        st.caption("Parallel workers are paired by their Send. The right run recorded them in another order.")
    return [Side(run, None if at is None else run.at(at)) for run, at in ((left, left_at), (right, right_at))]


@st.cache_resource(max_entries=4, show_spinner="Lining the runs up…")
def _lined_up(_left: Run, _right: Run, key: object) -> tuple[list[tuple[int | None, ...]], int | None]:
    """The index on each side at each position, and where they part. Runs only grow, so ids and lengths are the key."""
    rows = align(_left, _right)
    indexes = [tuple(place.at if place else None for place in (row.left_place, row.right_place)) for row in rows]
    return indexes, first_parting(_left, _right, rows)
