"""The sidebar's choice between a graph's own model and an OpenAI-compatible endpoint."""

import streamlit as st

from components import browser_session
from components.page_layout import plain, refusals
from statereel.errors import Refused
from statereel.model.records import Target
from statereel.model.request_changes import Endpoint
from statereel.project.app_options import APP_OPTIONS
from statereel.project.endpoints import (
    ENDPOINT_KEY,
    check_base_url,
    check_key,
    is_loopback,
    openai_account_only_for_its_server,
)
from statereel.server.continue_settings import key_from_environment

_TIMEOUT_SECONDS = 10
_ENDPOINT = "OpenAI-compatible endpoint"
_KEYS = {"base_url": "base url", "model": "model name", "temperature": "temperature", "max_tokens": "max tokens"}


def show_endpoint(endpoint: Endpoint) -> None:
    """Fills in the endpoint of the run on screen, so that continuing uses it too.

    An endpoint that the user has typed but not used yet is not replaced.
    """
    typed = Endpoint(_address(), browser_session.get("model name") or "")
    known = [(item.base_url.rstrip("/"), item.model) for item in (browser_session.get("followed"), endpoint) if item]
    browser_session.put("followed", endpoint)
    if browser_session.get("uses endpoint") and typed.base_url and (typed.base_url, typed.model) not in known:
        return
    browser_session.put("uses endpoint", True)
    for name, key in _KEYS.items():
        browser_session.put(key, getattr(endpoint, name))


def model_switch(own: str, target: Target | None) -> tuple[Endpoint | None, str]:
    """Draws the Model controls. Returns the endpoint, if one is chosen, and the key that was typed for it."""
    names = {False: own, True: _ENDPOINT}
    if not st.selectbox(
        "Model", list(names), format_func=names.__getitem__, key="uses endpoint", persist_state="session"
    ):
        return None, ""
    with st.expander("Endpoint", expanded=True):
        url = st.text_input(
            "Base URL",
            key="base url",
            placeholder="http://localhost:11434/v1",
            persist_state="session",
            on_change=_adopt_key,
        ).strip()
        key = _key_box()
        if st.button("List its models"):
            with refusals():
                found = key_from_environment(url, target)
                browser_session.put(f"models {url}", list_models(url, key or (found.key if found else None)))
        typed = browser_session.get("model name")
        known = list(dict.fromkeys([*browser_session.get(f"models {url}", []), *([typed] if typed else [])]))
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
    return Endpoint(url, (model or "").strip(), temperature, most), key


def _address() -> str:
    return str(browser_session.get("base url", "")).strip().rstrip("/")


def _bind_key() -> None:
    browser_session.put("key is for", _address())


def _adopt_key() -> None:
    """Binds a key that was typed before any address to the first address that is typed."""
    if not browser_session.get("key is for"):
        _bind_key()


def _key_box() -> str:
    hint = "Needed here if the server wants one" if APP_OPTIONS.token else f"Default: {ENDPOINT_KEY}"
    key = st.text_input(
        "API key", type="password", key="api key", placeholder=hint, persist_state="session", on_change=_bind_key
    ).strip()
    if not key or browser_session.get("key is for") == _address():
        return key
    st.warning(
        plain(f"This key was typed for {browser_session.get('key is for') or 'no address'}, so it is not sent here.")
    )
    st.button("Use it for this address", on_click=_bind_key)
    return ""


def list_models(base_url: str, api_key: str | None) -> list[str]:
    """Asks an endpoint for the names of its models."""
    check_base_url(base_url)
    check_key(api_key)
    import openai  # slow to import

    http = openai.DefaultHttpxClient(trust_env=not is_loopback(base_url))
    try:
        with (
            openai_account_only_for_its_server(base_url),
            openai.OpenAI(
                base_url=base_url, api_key=api_key or "none", http_client=http, timeout=_TIMEOUT_SECONDS, max_retries=0
            ) as client,
        ):
            names = sorted(str(model.id) for model in client.models.list())
    except openai.APIConnectionError as error:
        if type(error.__cause__).__name__ == "ReadTimeout":
            raise Refused(
                f"{base_url} took the request but did not answer within {_TIMEOUT_SECONDS} seconds. "
                "It may be busy or loading a model. Try again, or type the model's name."
            ) from None
        raise Refused(f"{base_url} could not be reached. Check the base URL and that the server is running.") from None
    except openai.AuthenticationError:
        raise Refused(f"{base_url} rejected the API key. Put the right one in the key box.") from None
    except openai.PermissionDeniedError:
        raise Refused(f"{base_url} does not let this key list its models. Type the model's name.") from None
    except Exception:  # a server that lacks this route may respond in any way
        names = []
    if not names:
        raise Refused(f"{base_url} lists no models. Check that the base URL ends in /v1, or type the model's name.")
    return names
