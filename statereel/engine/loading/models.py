"""The model switch: any OpenAI-compatible endpoint, through ChatOpenAI."""

import sys
from typing import Any
from weakref import WeakSet

from statereel.endpoints import check_endpoint, check_key, is_loopback
from statereel.errors import Refused
from statereel.model.records import Endpoint

_TIMEOUT_SECONDS = 120
_LATER_OPTIONS: dict[str, Any] = {
    "stream_usage": True,
    # A connection that closes midway otherwise passes for a short answer.
    "require_finish_signal": True,
    "use_responses_api": False,
}
SWITCH_CLIENTS: WeakSet[Any] = WeakSet()
"""The OpenAI clients of the models made here. Any other has its key from the graph's own code."""


def chat_model(endpoint: Endpoint, api_key: str | None) -> Any:
    check_endpoint(endpoint)
    check_key(api_key)
    # Imported late: it takes seconds, and the offline model does not need it.
    try:
        import openai
        from langchain_openai import ChatOpenAI
    except ImportError as error:
        raise Refused(
            f"The model switch needs langchain-openai, which {sys.executable} cannot import ({error}). "
            "Install it there, name another interpreter with --python PATH, or let the graph build its own model."
        ) from None

    # A proxy from the environment would swallow a call to this machine.
    trust_env = not is_loopback(endpoint.base_url)
    settings: dict[str, Any] = {
        "base_url": endpoint.base_url,
        "model": endpoint.model,
        # Never None, which would make the client take a key from the environment by itself.
        "api_key": api_key or "none",
        "temperature": endpoint.temperature,
        "max_tokens": endpoint.max_tokens,
        "timeout": _TIMEOUT_SECONDS,
        "max_retries": 1,
        "http_client": openai.DefaultHttpxClient(trust_env=trust_env),
        "http_async_client": openai.DefaultAsyncHttpxClient(trust_env=trust_env),
    }
    # An older ChatOpenAI would send an option that it lacks to the server, as a part of each request.
    known = {name: value for name, value in _LATER_OPTIONS.items() if name in ChatOpenAI.model_fields}
    model = ChatOpenAI(**settings, **known)
    SWITCH_CLIENTS.add(model.root_client)
    return model
