"""The dialogs that the player opens: Source, Re-invoke, Export and Save as test."""

import secrets
from typing import Any

import streamlit as st

from components import browser_session
from components.forms import Form, JsonBox, always_in_view
from components.page_layout import encodable, plain, refusals
from components.run_settings import DescribedGraph
from statereel.export import FORMATS, Export, ScrubOptions, render
from statereel.export.redaction.scrub import redactable
from statereel.export.saved_test import project_folder, saved_test
from statereel.model.records import from_data
from statereel.model.requests import Continue
from statereel.server import run_cache
from statereel.server.continue_settings import ReuseChoice, SidebarChoices
from statereel.storage import Store
from statereel.worker.pool import POOL

_CLICK_SCRIPT = """
export default function ({ data }) {
  const timer = setInterval(() => {
    const button = document.querySelector(`.st-key-${data} button:enabled`);
    if (!button) return;
    clearInterval(timer);
    if (!button.dataset.pressed) button.click();
    button.dataset.pressed = "yes";
  }, 30);
  return () => clearInterval(timer);
}
"""


@st.dialog("Source", width="medium")
def source_dialog(id: str, at: int | None) -> None:
    """Shows the graph's source file as it was recorded."""
    with run_cache.reading(id) as run:
        info = run.target_info(run.invocations[run.at(at).invocation] if run.snapshots else run.invocations[0])
    st.caption("As it was when this snapshot was recorded.")
    st.code(
        encodable(info.source or "# This graph's file has no GUIDE, so its source was not kept."),
        line_numbers=True,
        wrap_lines=True,
    )


@st.dialog("Re-invoke", width="medium")
def reinvoke_dialog(
    id: str, at: int | None, footer: dict[str, Any], choices: SidebarChoices, to_continue: DescribedGraph | None
) -> None:
    """Invokes the graph again from a snapshot. `footer` has the footer's prompt, Reuse setting and note about it."""
    if to_continue is None:
        st.info("This run came without its graph. Attach one in the sidebar first.")
        return
    with run_cache.reading(id) as run:
        snapshot = run.at(at)
    graph, typed = to_continue.info.graph, footer["prompt"]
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
    before = choices.context_value()
    before = before if isinstance(before, dict) else {}
    context = Form(graph.context_form, before, "Context", f"{key} {choices.context}")
    given = JsonBox("More input (JSON)" if graph.prompt_field else "Input (JSON)", None, f"{key} input")
    context.draw()
    given.draw()
    st.caption("With no prompt and no input, the thread continues with its next nodes.")
    st.caption(plain(f"{footer['note']} To change that, close this and use Reuse in the footer."))
    buttons = always_in_view("invoke")
    if buttons.button("Invoke", type="primary"):
        with buttons, refusals():
            options = choices.options(from_data(ReuseChoice, footer["reusing"]))
            if graph.context_form:
                declared = {item.name for item in graph.context_form}
                options.context = {name: before[name] for name in before if name not in declared} | context.read()
            cursor = choices.cursor(id, snapshot.index)
            request = Continue(cursor, prompt or None, message_id.strip() or None, given.read(), None, fresh, options)
            browser_session.move(POOL.begin(request))
            st.rerun()


@st.dialog("Export", width="medium")
def export_dialog(id: str) -> None:
    with run_cache.reading(id) as run:
        fields = redactable([run])
        private = [
            item.name
            for item in run.target_info(run.invocations[-1]).graph.fields
            if not item.in_output and item.name in fields
        ]
    suffix = st.radio("Format", list(FORMATS), format_func=lambda suffix: f"**{suffix}** · {FORMATS[suffix].about}")
    about_private = st.container()
    left, right = st.columns(2)
    redact = left.multiselect("Redact fields", fields, placeholder="None")
    texts = right.text_area("Also remove this text", placeholder="One per line", height="content")
    mask = st.checkbox("Mask values that look like keys or passwords", True)
    if kept := ", ".join(name for name in private if name not in redact):
        about_private.warning(plain(f"This export contains private fields that invoke() does not return: {kept}."))
    report, last_row = st.container(), st.container(horizontal=True, vertical_alignment="center")
    # A download button would serve the file from the last finished rerun, and miss any choice made since.
    # A plain button's click arrives together with the choices on screen.
    is_asked = last_row.button("Download", type="primary")
    with report, refusals(), Store() as store:
        with last_row, st.spinner("Looking through the run…"):
            made = render(store, id, suffix, ScrubOptions(redact, mask, texts.splitlines()))
        _show_report(made)
        if is_asked:
            with last_row:
                _download(made.data, f"{id}{suffix}", FORMATS[suffix].mime)


@st.dialog("Save as test", width="medium")
def save_as_test_dialog(id: str, to_continue: DescribedGraph | None) -> None:
    st.write(
        "Downloads a pytest file and a .reel file. The test replays this run on your current code, and fails with a "
        "diff if the state differs. Models and tools get their recorded answers. All other code in a node really runs."
    )
    if to_continue is None:
        st.info("This run does not say where its graph is. Attach one in the sidebar, under “Edit and continue on”.")
        return
    folder = project_folder(to_continue.target)
    name = st.text_input("Name", f"test_{id}", help="The name of both files.").strip().removesuffix(".py")
    mask = st.checkbox("Refuse if it holds values that look like keys or passwords", True)
    report = st.container()
    is_asked = st.button("Download", type="primary")
    with report, refusals(), Store() as store:
        with st.spinner("Looking through the run…"):
            test = saved_test(store, id, folder, f"{name}.py", ScrubOptions(mask=mask), to_continue.target)
        how = f"Unpack both files into {folder}, and run pytest. The project needs no other package."
        st.info(plain(" ".join([how, *test.notes])))
        st.code(test.function, language="python")
        if is_asked:
            _download(test.zipped(name), f"{name}.zip", "application/zip")


def _show_report(made: Export) -> None:
    if made.done:
        st.info(plain(" ".join(made.done)))
    for warning in made.warnings:
        st.warning(plain(f"{warning} To remove it, type it under “Also remove this text”."), icon=":material/warning:")


def _download(data: bytes, name: str, mime: str) -> None:
    """Starts a download by drawing a hidden download button and clicking it from JavaScript."""
    key = f"file-{secrets.token_hex(4)}"
    st.html("<style>.st-key-export-file { display: none; }</style>")
    with st.container(key="export-file"):
        st.download_button("Save", data, name, mime, key=key, on_click="ignore")
        st.components.v2.component("statereel_press", js=_CLICK_SCRIPT)(data=key, key=f"press-{key}")
