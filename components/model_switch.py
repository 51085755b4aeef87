"""The sidebar's choice between a graph's own model, an OpenAI-compatible endpoint and a provider's model."""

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
_NO_BASE_URL = " "
"""Is refused as an address. An empty one would send the request to a provider that the model's name suggests."""
_OWN, _ENDPOINT, _PROVIDER = "own", "OpenAI-compatible endpoint", "A provider's model, by name"


def show_endpoint(endpoint: Endpoint) -> None:
    """Fills in the model of the run on screen, so that continuing uses it too.

    A model that the user has typed but not used yet is not replaced.
    """
    typed = _typed()
    known = [(item.base_url.rstrip("/"), item.model) for item in (browser_session.get("followed"), endpoint) if item]
    browser_session.put("followed", endpoint)
    if any(typed) and typed not in known:
        return
    browser_session.put("model kind", _PROVIDER if endpoint.is_provider else _ENDPOINT)
    names = {"provider model": endpoint.model}
    names = names if endpoint.is_provider else {"base url": endpoint.base_url, "model name": endpoint.model}
    for key, value in (names | {"temperature": endpoint.temperature, "max tokens": endpoint.max_tokens}).items():
        browser_session.put(key, value)


def _typed() -> tuple[str, str]:
    """Returns the base URL and the model's name that are in use. Both are empty for the graph's own model."""
    kind = browser_session.get("model kind")
    if kind == _PROVIDER:
        return "", str(browser_session.get("provider model", "")).strip()
    url = str(browser_session.get("base url", "")).strip().rstrip("/") if kind == _ENDPOINT else ""
    return url, browser_session.get("model name") or "" if url else ""


def model_switch(own: str, target: Target | None) -> tuple[Endpoint | None, str]:
    """Draws the Model controls. Returns the model, unless it is the graph's own, and the key that was typed for it."""
    names = {_OWN: own, _ENDPOINT: _ENDPOINT, _PROVIDER: _PROVIDER}
    kind = st.selectbox("Model", list(names), format_func=names.__getitem__, key="model kind", persist_state="session")
    if kind == _OWN:
        return None, ""
    with st.expander("Endpoint" if kind == _ENDPOINT else "Provider", expanded=True):
        url, model, key = _endpoint_boxes(target) if kind == _ENDPOINT else _provider_boxes()
        left, right = st.columns(2)
        temperature = left.number_input("Temperature", 0.0, 2.0, None, 0.1, key="temperature", persist_state="session")
        most = right.number_input("Max tokens", 1, value=None, key="max tokens", persist_state="session")
    return Endpoint(url, model.strip(), temperature, most), key


def _endpoint_boxes(target: Target | None) -> tuple[str, str, str]:
    url = st.text_input(
        "Base URL",
        key="base url",
        placeholder="http://localhost:11434/v1",
        persist_state="session",
        on_change=_adopt_key,
    ).strip()
    key = _key_box("Needed here if the server wants one" if APP_OPTIONS.token else f"Default: {ENDPOINT_KEY}")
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
    return url or _NO_BASE_URL, model or "", key


def _provider_boxes() -> tuple[str, str, str]:
    model = st.text_input(
        "Provider and model",
        key="provider model",
        placeholder="anthropic:claude-sonnet-4-5",
        help="Any name that LangChain's `init_chat_model` takes. The provider's package must be installed.",
        persist_state="session",
        on_change=_adopt_key,
    )
    return "", model, _key_box("Default: the provider's variable")


def _address() -> str:
    """Returns whom a key that is typed now is for: the endpoint's URL, or the provider."""
    url, model = _typed()
    return url or model.partition(":")[0]


def _bind_key() -> None:
    browser_session.put("key is for", _address())


def _adopt_key() -> None:
    """Binds a key that was typed before any address to the first address that is typed."""
    if not browser_session.get("key is for"):
        _bind_key()


def _key_box(hint: str) -> str:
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
