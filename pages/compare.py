"""The Compare page: two runs under one slider, or any two snapshots."""

import streamlit as st

from components import browser_session, page_layout, player_mount
from components.page_layout import encodable
from components.run_pickers import pick_run, runs_on_offer
from statereel.model.run import Run, RunSummary
from statereel.server import frame_routes
from statereel.view.comparison import differing_lines

_POSITIONS = ("position", "left_at", "right_at", "apart")


def page() -> None:
    address = st.query_params
    id, _ = browser_session.cursor()
    if "left" in address and "right" in address:
        runs = runs_on_offer(address["left"], address["right"])
        ids = address["left"], address["right"]
    else:
        runs, ids = _first_choice(id, address.get("other"))
    # A picker whose run was deleted has a notice below it, so the columns are then aligned at the top.
    columns = st.columns([5, 5, 2.4], vertical_alignment="bottom" if runs.keys() >= set(ids) else "top")
    with columns[0]:
        left = pick_run("Left run", runs, ids[0], lambda id: _choose_runs(id, ids[1]))
    with columns[1]:
        right = pick_run("Right run", runs, ids[1], lambda id: _choose_runs(ids[0], id))
    if left is None or right is None:
        return
    sources = [run.target_info(run.invocations[0]).source for run in (left, right)]
    if lines := differing_lines(*sources):
        st.code(encodable("\n".join([f"# {left.graph} → {right.graph}: the code differs here", *lines])), "diff")
    apart = address["apart"] == "1" if "apart" in address else left.id == right.id
    browser_session.put("apart", apart)
    columns[2].toggle("Pick each side's snapshot", key="apart", on_change=_set_apart, args=(left, right, not apart))
    with st.spinner("Lining the runs up…"):
        opening = frame_routes.opening(
            "apart" if apart else "together", [left, right], browser_session.number_in_address
        )
    if chosen := player_mount.scrubber(opening):
        page_layout.go("Play", run=chosen["run"], at=chosen["at"])


def _first_choice(id: str | None, other: str | None) -> tuple[dict[str, RunSummary], tuple[str, str]]:
    """Picks the two runs to compare at first: the cursor's run, and `other` or else its nearest relative.

    If they are related, the original goes on the left.
    """
    runs = runs_on_offer(id, other)
    newest = next(iter(runs))
    if any(named and named not in runs for named in (id, other)):
        return runs, (id or newest, other or newest)
    run = runs[id or newest]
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


def _set_apart(left: Run, right: Run, apart: bool) -> None:
    st.query_params.update({"left": left.id, "right": right.id, "apart": str(int(apart))})
