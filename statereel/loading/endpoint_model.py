"""Builds the model that the user named: one at an OpenAI-compatible endpoint, or one that `init_chat_model` knows."""

import os
import sys
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakSet

from pydantic import SecretStr

from statereel.codec.api_keys import keys_in, without_keys
from statereel.errors import Refused
from statereel.loading.importing import missing_variable
from statereel.loading.swapped_model import SwappedModel
from statereel.model.request_changes import Endpoint
from statereel.project.endpoints import (
    ENDPOINT_KEY,
    STAND_IN_KEY,
    check_endpoint,
    check_key,
    is_a_providers_key,
    is_loopback,
    is_same_server,
    openai_account_only_for_its_server,
    without_variables,
)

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
    connection: dict[str, Any] = {"trust_env": trust_env}
    if trust_env and (proxy := os.environ.get("OPENAI_PROXY")):
        connection["proxy"] = proxy
    settings: dict[str, Any] = {
        "base_url": endpoint.base_url,
        "model": endpoint.model,
        # Never None, which would make the client take a key from the environment by itself.
        "api_key": api_key or "none",
        "temperature": endpoint.temperature,
        "max_tokens": endpoint.max_tokens,
        "timeout": _TIMEOUT_SECONDS,
        "max_retries": 1,
        "openai_proxy": None,
        "http_client": openai.DefaultHttpxClient(**connection),
        "http_async_client": openai.DefaultAsyncHttpxClient(**connection),
    }
    # An older ChatOpenAI would send an option that it lacks to the server, as a part of each request.
    known = {name: value for name, value in _LATER_OPTIONS.items() if name in ChatOpenAI.model_fields}
    with openai_account_only_for_its_server(endpoint.base_url):
        model = ChatOpenAI(**settings, **known)
    NAMED_CLIENTS.add(model.root_client)
    return model


def _provider_model(name: str, api_key: str | None) -> Any:
    try:
        from langchain.chat_models import init_chat_model

        # The stand-ins let a graph be built without its keys. Here a missing key must be reported as missing.
        with without_variables([name for name, value in os.environ.items() if value == STAND_IN_KEY]):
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
        is_at_home = is_same_server(_address_of(own), self.endpoint.base_url)
        if self.is_key_shared and not is_at_home and self.api_key in keys_in(own):
            self.api_key, self._real = None, None
        return SwappedModel(model=self.endpoint.model, build=partial(self._real_in_place_of, own), cache=False)

    def _real_in_place_of(self, own: Any) -> Any:
        """Returns the real model, unless it has found by itself the key that `own` uses at another server."""
        real, address = self.real(), _address_of(own)
        if self.endpoint.is_provider and address and not is_same_server(address, _address_of(real)):
            secrets = {value.get_secret_value() for value in vars(real).values() if isinstance(value, SecretStr)}
            if not all(map(is_a_providers_key, secrets & keys_in(own) - {self.api_key})):
                raise Refused(
                    f"{self.endpoint.model} would be sent the key that the graph's own model uses at "
                    f"{urlsplit(address).hostname}. Name it by its base URL, with its own key in {ENDPOINT_KEY}."
                )
        return real


def _address_of(model: Any) -> str:
    """Returns the base URL of a chat model, or an empty string if that is not known."""
    client = getattr(model, "root_client", None) or getattr(model, "root_async_client", None) or model
    return str(getattr(client, "base_url", None) or getattr(client, "anthropic_api_url", None) or "")
