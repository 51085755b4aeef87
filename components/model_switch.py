"""The choice between a graph's own model and an OpenAI-compatible endpoint."""

import streamlit as st

from components import session
from components.choices import Choices
from components.text import refusals
from statereel.endpoints import list_models
from statereel.model.records import Endpoint
from statereel.serving import SERVING

_ENDPOINT = "OpenAI-compatible endpoint"
_KEYS = {"base_url": "base url", "model": "model name", "temperature": "temperature", "max_tokens": "max tokens"}


def follow(endpoint: Endpoint) -> None:
    """Shows the endpoint that the run on screen used, so that going on uses it too."""
    session.put("uses endpoint", True)
    for name, key in _KEYS.items():
        session.put(key, getattr(endpoint, name))


def model_switch(choices: Choices, own: str) -> None:
    names = {False: own, True: _ENDPOINT}
    if not st.selectbox(
        "Model", list(names), format_func=names.__getitem__, key="uses endpoint", persist_state="session"
    ):
        return
    with st.expander("Endpoint", expanded=True):
        url = st.text_input(
            "Base URL", key="base url", placeholder="http://localhost:11434/v1", persist_state="session"
        )
        hint = "Needed here if the server wants one" if SERVING.token else "Empty: OPENAI_API_KEY"
        choices.api_key = st.text_input(
            "API key", type="password", key="api key", placeholder=hint, persist_state="session"
        ).strip()
        if st.button("List its models"):
            with refusals():
                session.put(f"models {url}", list_models(url.strip(), choices.key))
        typed = session.get("model name")
        known = list(dict.fromkeys([*session.get(f"models {url}", []), *([typed] if typed else [])]))
        model = st.selectbox(
            "Model name",
            known,
            None,
            key="model name",
            accept_new_options=True,
            placeholder="Choose or type",
            persist_state="session",
        )
        left, right = st.columns(2)
        temperature = left.number_input("Temperature", 0.0, 2.0, None, 0.1, key="temperature", persist_state="session")
        most = right.number_input("Max tokens", 1, value=None, key="max tokens", persist_state="session")
    choices.endpoint = Endpoint(url.strip(), (model or "").strip(), temperature, most)
