"""The dialogs that the player opens."""

from dataclasses import replace

import streamlit as st

from components import library, session
from components.choices import Choices
from components.forms import json_box, schema_form
from components.text import encodable, refusals
from statereel.model.requests import Continue
from statereel.worker.pool import POOL


@st.dialog("Source", width="medium")
def source(id: str, at: int | None) -> None:
    with library.reading(id) as run:
        info = run.target_info(run.invocations[run.at(at).invocation] if run.snapshots else run.invocations[0])
    st.caption("As it was when this snapshot was recorded.")
    st.code(
        encodable(info.source or "# This graph's file has no GUIDE, so its source was not kept."),
        line_numbers=True,
        wrap_lines=True,
    )


@st.dialog("Re-invoke", width="medium")
def reinvoke(id: str, at: int | None, typed: str, choices: Choices) -> None:
    with library.reading(id) as run:
        snapshot = run.at(at)
        invocation = run.invocation_at(snapshot)
        graph, context = run.target_info(invocation).graph, run.view(invocation.context)
    if choices.attach:
        graph = POOL.describe(library.targets()[choices.attach]).graph
    key = f"again {id} {snapshot.index}"
    ways = {
        False: f"On the thread: the input is merged into snapshot {snapshot.index}",
        True: "Fresh invoke: this state is the input of a new run, with no thread",
    }
    fresh = st.radio("How", list(ways), format_func=ways.__getitem__, label_visibility="collapsed")
    prompt = message_id = ""
    if graph.prompt_field:
        left, right = st.columns([2, 1])
        prompt = left.text_input("Prompt", typed, key=f"{key} {typed}", persist_state="session")
        message_id = right.text_input("Message id", placeholder="generated", key=f"{key} id", persist_state="session")
    before = context if isinstance(context, dict) else {}
    read_context = schema_form(graph.context_form, before, "Context", key)
    read_input = json_box("More input (JSON)" if graph.prompt_field else "Input (JSON)", None, f"{key} input")
    st.caption(
        "With no prompt and no input, the thread goes on with what is next. Either way, the graph's real tools "
        "are called again."
    )
    if st.button("Invoke", type="primary"):
        with refusals():
            changed = read_context()
            options = replace(choices.options(), context=changed if graph.context_form and changed != before else None)
            cursor = choices.cursor(id, snapshot.index)
            request = Continue(cursor, prompt or None, message_id.strip() or None, read_input(), None, fresh, options)
            session.move(POOL.begin(request))
            st.rerun()
