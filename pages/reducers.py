"""The Reducers page: passes one old value and one write through several real reducers, side by side."""

import streamlit as st

from components import browser_session, player_mount
from components.page_layout import encodable, plain, refusals
from components.reducer_presets import PRESETS, Preset
from statereel.errors import Refused
from statereel.model.records import Target, from_data
from statereel.model.requests import ReducerResult, TryReducers
from statereel.model.values import Ref
from statereel.server import run_cache
from statereel.worker.pool import POOL

_HINT = (
    "A Python literal or JSON. You may use message classes, REMOVE_ALL_MESSAGES, Overwrite, Document, datetime, "
    "Decimal, UUID, Path, and my.Name(…) for a model, dataclass or enum of the graph's."
)


def page() -> None:
    fields, target = _at_cursor()
    left, right = st.columns(2, vertical_alignment="bottom")
    name = left.selectbox("Start from", [*PRESETS, *fields], key="preset", persist_state="session")
    preset = PRESETS.get(name) or _from_field(*fields[name])
    # Loading a graph imports its code, so this is off by default unless the app was started with that graph.
    own = target and right.checkbox(
        plain(f"Also the reducers of {target.name}"), target in run_cache.targets().values()
    )
    left, right = st.columns(2)
    # Two runs of the same graph offer presets with the same name.
    key = f"{name} {fields.get(name, '')}"
    old = left.text_area("Old value", encodable(preset.old), 150, key=f"old {key}", help=_HINT, persist_state="session")
    write = right.text_area(
        "Write", encodable(preset.write), 150, key=f"write {key}", help=_HINT, persist_state="session"
    )
    if preset.has_own_classes and not own:
        st.caption("The graph's code is not loaded, so each my.Name(…) is a stand-in, with its data and no methods.")
    with refusals():
        request = TryReducers(old, write, target if own else None, preset.openai_format)
        results = [from_data(ReducerResult, item) for item in POOL.call(request)]
        player_mount.sides(results)


def _at_cursor() -> tuple[dict[str, tuple[str, Ref]], Target | None]:
    """Returns the run id and ref of each field at the Play page's cursor, by label, and that run's target."""
    id, at = browser_session.cursor()
    if id is None:
        return {}, None
    try:
        with run_cache.reading(id) as run:
            snapshot = run.at(at)
            place = f"at snapshot {snapshot.index} of {run.graph}"
            fields = {f"{name} {place}": (id, ref) for name, ref in snapshot.state.items()}
            return fields, run_cache.target_of(run.invocation_at(snapshot))
    except Refused:
        return {}, None  # the page needs no run


def _from_field(id: str, ref: Ref) -> Preset:
    # This imports LangGraph, which the Play page should not wait for.
    from components.reducer_values import Literals

    with run_cache.reading(id) as run:
        literals = Literals(run.table)
        old = literals.ref(ref)
        write = '[HumanMessage("One more", id="new")]' if run.table.is_messages(ref) else old
    return Preset(write, old, has_own_classes=literals.has_own_classes)
