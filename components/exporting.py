"""The Export and Save as test dialogs."""

import secrets

import streamlit as st

from components import library
from components.going_on import Graph
from components.text import plain, refusals
from statereel.export import FORMATS, Export, Scrub, render
from statereel.export.saved_test import project_folder, saved_test
from statereel.export.scrub import redactable
from statereel.store import Store

_PRESS = """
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


@st.dialog("Export", width="medium")
def dialog(id: str) -> None:
    with library.reading(id) as run:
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
    texts = right.text_area("Also remove this text", placeholder="One a line", height="content")
    mask = st.checkbox("Mask values that look like keys or passwords", True)
    if kept := ", ".join(name for name in private if name not in redact):
        about_private.warning(plain(f"Private fields, which invoke does not return but this export holds: {kept}."))
    report, last_row = st.container(), st.container(horizontal=True, vertical_alignment="center")
    # A download button would hand over the file of the last finished rerun, whatever has been chosen since.
    # A plain button's click arrives together with the choices on screen.
    is_asked = last_row.button("Download", type="primary")
    with report, refusals(), Store() as store:
        with last_row, st.spinner("Looking through the run…"):
            made = render(store, id, suffix, Scrub(redact, mask, texts.splitlines()))
        _show_report(made)
        if is_asked:
            with last_row:
                _download(made.data, f"{id}{suffix}", FORMATS[suffix].mime)


@st.dialog("Save as test", width="medium")
def test_dialog(id: str, going_on: Graph | None) -> None:
    st.write(
        "A pytest file and its reel. The test repeats this run on today's code with the recorded answers of models "
        "and tools, and fails with a diff where it differs. Other code in a node really runs."
    )
    if going_on is None:
        st.info("This run does not say where its graph is. Attach one in the sidebar, under “Edit and continue on”.")
        return
    folder = project_folder(going_on.target)
    name = st.text_input("Name", f"test_{id}", help="Of both files.").strip().removesuffix(".py")
    mask = st.checkbox("Refuse if it holds values that look like keys or passwords", True)
    report = st.container()
    is_asked = st.button("Download", type="primary")
    with report, refusals(), Store() as store:
        with st.spinner("Looking through the run…"):
            test = saved_test(store, id, folder, f"{name}.py", Scrub(mask=mask), going_on.target)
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
    key = f"file-{secrets.token_hex(4)}"
    st.html("<style>.st-key-export-file { display: none; }</style>")
    with st.container(key="export-file"):
        st.download_button("Save", data, name, mime, key=key, on_click="ignore")
        st.components.v2.component("statereel_press", js=_PRESS)(data=key, key=f"press-{key}")
