"""Patches httpx, httpx2, requests, urllib and aiohttp, so that each request can be recorded or answered.

No client is imported here. Each one is patched when the program imports it.
"""

import importlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec
from typing import Any

from statereel.compat.http import exchange
from statereel.compat.http.exchange import Exchange, Intercept, Interception, Request, Response
from statereel.compat.http.for_aiohttp import hook_aiohttp
from statereel.compat.http.for_httpx import hook_agent_server, hook_httpx
from statereel.compat.http.for_requests import hook_requests, hook_urllib

__all__ = ["Exchange", "Intercept", "Interception", "Request", "Response", "wrap_http_clients"]

_HOOKS: dict[str, Callable[[Any], None]] = {
    "aiohttp": hook_aiohttp,
    "httpx": hook_httpx,
    "httpx2": hook_httpx,
    "langgraph_api.asgi_transport": hook_agent_server,
    "requests": hook_requests,
    "urllib.request": hook_urllib,
}


def wrap_http_clients(intercept: Intercept) -> Intercept:
    """Offers every request to `intercept` from now on, and returns the function that was set before.

    `intercept` is given a function that reads the request. It must call that before the request is sent, because
    sending uses up the files in its body.
    """
    previous, exchange.intercept = exchange.intercept, intercept
    _install()
    return previous


@cache
def _install() -> None:
    sys.meta_path.insert(0, _Finder())
    for name in _HOOKS:
        if name in sys.modules:
            _hook(name, importlib.import_module)  # waits for a thread that is still importing it


def _hook(name: str, module_named: Callable[[str], Any]) -> None:
    with suppress(Exception):  # one of the user's own modules may have the same name
        _HOOKS[name](module_named(name))


class _Finder:
    """An import hook that has each HTTP client loaded by `_Loader`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _HOOKS or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Runs a client's real loader, then patches the client."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _hook(self._spec.name, lambda name: module)
