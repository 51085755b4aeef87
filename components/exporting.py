"""The Export dialog."""

import streamlit as st

from components import library
from components.text import plain, refusals
from statereel.export import FORMATS, Scrub, render
from statereel.export.scrub import redactable
from statereel.store import Store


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
    if private:
        st.warning(plain(f"Private fields, which invoke does not return but this export holds: {', '.join(private)}."))
    redact = st.multiselect("Redact fields", fields, placeholder="None")
    mask = st.checkbox("Mask values that look like keys or passwords", True)
    with refusals(), Store() as store:
        made = render(store, id, suffix, Scrub(redact, mask))
        for line in made.report:
            st.info(plain(line))
        st.download_button(
            "Download", made.data, f"{id}{suffix}", FORMATS[suffix].mime, type="primary", on_click="ignore"
        )
