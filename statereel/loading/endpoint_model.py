"""Builds the model that the user named: one at an OpenAI-compatible endpoint, or one that `init_chat_model` knows."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from statereel.codec.api_keys import keys_in, without_keys
from statereel.errors import Refused
from statereel.loading.importing import missing_variable
from statereel.loading.swapped_model import SwappedModel
from statereel.model.request_changes import Endpoint
from statereel.project.endpoints import STAND_IN_KEY, check_endpoint, check_key, is_loopback, is_same_server

NO_MODEL = "This run has no model to call. Name one with --model and --base-url, or under Model in the app."
_TIMEOUT_SECONDS = 120
_LATER_OPTIONS: dict[str, Any] = {
    "stream_usage": True,
    # A connection that closes midway otherwise passes for a short answer.
    "require_finish_signal": True,
    "use_responses_api": False,
}
NAMED_CLIENTS: WeakSet[Any] = WeakSet()
"""The OpenAI clients of the models made here. Any other client got its key from the graph's own code."""


def _openai_model(endpoint: Endpoint, api_key: str | None) -> Any:
    # Imported late: it takes seconds, and the offline model does not need it.
    try:
        import openai
        from langchain_openai import ChatOpenAI
    except ImportError as error:
        raise Refused(
            f"An OpenAI-compatible endpoint needs langchain-openai, which {sys.executable} cannot import ({error}). "
            "Install it there, name another interpreter with --python PATH, or use the graph's own model."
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
    NAMED_CLIENTS.add(model.root_client)
    return model


def _provider_model(name: str, api_key: str | None) -> Any:
    try:
        from langchain.chat_models import init_chat_model

        with _without_stand_in_keys():
            return init_chat_model(name, api_key=api_key) if api_key else init_chat_model(name)
    except ImportError as error:
        raise Refused(
            f"The model {name} needs a package that {sys.executable} cannot import. {str(error).rstrip('.')}. "
            "Install it there, or name another interpreter with --python PATH."
        ) from None
    except Exception as error:
        if "provider" in str(error).partition("\n")[0]:
            raise Refused(
                f"init_chat_model cannot tell the provider of {name!r}. Write it as provider:model, such as "
                "anthropic:claude-sonnet-4-5 or ollama:llama3.2, or give the base URL of an OpenAI-compatible endpoint."
            ) from None
        variable = missing_variable(error)
        reason = f"It needs a key: set {variable}." if variable else without_keys(str(error), [api_key or ""])[:500]
        raise Refused(f"The model {name} could not be set up. {reason}") from None


@contextmanager
def _without_stand_in_keys() -> Iterator[None]:
    """Hides the stand-ins that let a graph be built without its keys, so that a missing key is reported as missing."""
    hidden = {name: os.environ.pop(name) for name, value in list(os.environ.items()) if value == STAND_IN_KEY}
    try:
        yield
    finally:
        os.environ.update(hidden)


@dataclass
class NamedModel:
    """A model that the user named, with the key for it."""

    endpoint: Endpoint
    api_key: str | None
    is_key_shared: bool = False
    """Whether the key was found in OPENAI_API_KEY, and so may be meant for the graph's own model."""
    _real: Any = None

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters that the user chose for it."""
        chosen = {"temperature": self.endpoint.temperature, "max_tokens": self.endpoint.max_tokens}
        return {name: value for name, value in chosen.items() if value is not None}

    def real(self) -> Any:
        """Returns the provider's own chat model, which is built once. Raises Refused if it cannot be built."""
        if self._real is None:
            check_endpoint(self.endpoint)
            check_key(self.api_key)
            if self.endpoint.is_uncalled and self.endpoint.is_provider:
                raise Refused(NO_MODEL)
            if self.endpoint.is_provider:
                self._real = _provider_model(self.endpoint.model, self.api_key)
            else:
                self._real = _openai_model(self.endpoint, self.api_key)
        return self._real

    def check(self) -> None:
        """Refuses a model that cannot be built, before anything has run."""
        self.real()

    def for_factory(self) -> Any:
        """Returns the model to pass to a factory's `model` parameter."""
        return self.in_place_of(None) if self.endpoint.is_provider else self.real()

    def in_place_of(self, own: Any) -> SwappedModel:
        """Returns the model that takes a request which was meant for `own`."""
        if self.is_key_shared and self.api_key in keys_in(own) and not self._is_at_the_address_of(own):
            self.api_key, self._real = None, None
        return SwappedModel(model=self.endpoint.model, build=self.real, cache=False)

    def _is_at_the_address_of(self, own: Any) -> bool:
        client = getattr(own, "root_client", None) or getattr(own, "root_async_client", None)
        return is_same_server(str(getattr(client, "base_url", "")), self.endpoint.base_url)
