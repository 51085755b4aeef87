"""Explains why a model call failed, whichever model it was: the graph's own, or one that the user named."""

import html
import json
import re
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from langchain_core.language_models import BaseChatModel

from statereel.errors import Refused
from statereel.loading.endpoint_model import NAMED_CLIENTS
from statereel.loading.swapped_model import SwappedModel
from statereel.project.endpoints import ENDPOINT_KEY, key_fault

_SEE_LOG = "Look at the server's log, then try again."
_CHECK_URL = "Check that the base URL is that of an OpenAI-compatible API, most often ending in /v1, then try again."
_OWN_KEY = "The graph builds this model itself. Put the right key where its code reads it, such as OPENAI_API_KEY."
_PROVIDERS_KEY = "Put the right key in that provider's own variable, such as ANTHROPIC_API_KEY, then try again."
_BY_STATUS = {
    400: ("rejected the request", "Change the messages or the parameters that it was sent, then try again."),
    401: ("rejected the API key", f"Put this endpoint's key in {ENDPOINT_KEY} or the app's key box, then try again."),
    403: ("refused this key", "Use a key that may call this model, then try again."),
    404: ("has no such model or path", "Check the model's name, and that the base URL ends in /v1."),
    429: ("is limiting requests", "Wait a little, or check your quota, then try again."),
}
# langchain-openai raises plain ValueErrors and the like, so where they come from is all that marks them.
_READING_AN_ANSWER = {"_create_chat_result", "_convert_chunk_to_generation_chunk"}
_PAGE = re.compile(r"<!doctype html|<html", re.IGNORECASE)
_TITLE = re.compile(r"<title>(.*?)</title>", re.IGNORECASE | re.DOTALL)


def explain_endpoint_error(error: BaseException) -> tuple[str, str] | None:
    """If a model endpoint caused this error, returns what went wrong and what to do. Otherwise returns None."""
    explained = _explain_openai_error(error)
    return explained or (_explain_provider_error(error) if models_in_use(error) else None)


def models_in_use(error: BaseException) -> list[Any]:
    """Returns the chat models that were being called when the error was raised, the innermost first."""
    owners = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return list({id(owner): owner for owner in reversed(owners) if BaseChatModel in type(owner).__mro__}.values())


def _key_advice(error: BaseException) -> str:
    if _client_in_use(error) in NAMED_CLIENTS:
        return _BY_STATUS[401][1]
    return _PROVIDERS_KEY if any(isinstance(model, SwappedModel) for model in models_in_use(error)) else _OWN_KEY


def _explain_openai_error(error: BaseException) -> tuple[str, str] | None:
    openai = sys.modules.get("openai")  # slow to import; if it is not loaded, the error is not from it
    if openai is None:
        return None
    found: tuple[str, str] | None
    if isinstance(error, openai.APIError) and not hasattr(error, "request"):
        return None  # it was replayed from a recording that kept no request
    if isinstance(error, openai.APIError):
        url, found = error.request.url, _failed_request(error, openai)
    elif client := _client_in_use(error):
        if isinstance(error, UnicodeEncodeError) and (fault := key_fault(str(client.api_key))):
            return fault, _OWN_KEY
        url, found = client.base_url, _unusable_answer(error)
    else:
        return None
    if found is None:
        return None
    what, advice = found
    return f"The model endpoint at {url.netloc.decode()} {what}", advice


def _client_in_use(error: BaseException) -> Any:
    """Returns the OpenAI client of the chat model that was being called when the error was raised."""
    adapter = getattr(sys.modules.get("langchain_openai.chat_models.base"), "BaseChatOpenAI", ())
    for model in models_in_use(error):
        if isinstance(model, adapter):
            return getattr(model, "root_client", None) or getattr(model, "root_async_client", None)
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _was_cut(error: BaseException) -> bool:
    return any(type(cause).__name__ in ("RemoteProtocolError", "ReadError") for cause in _causes(error))


def _failed_request(error: Any, openai: Any) -> tuple[str, str]:
    if isinstance(error, openai.APITimeoutError):
        return "did not answer in time.", "Check that it is not overloaded, then try again."
    if _was_cut(error):
        return "broke off its answer.", _SEE_LOG
    if isinstance(error, openai.APIConnectionError):
        return "could not be reached.", "Check the base URL and that the server is running, then try again."
    status, body = getattr(error, "status_code", None), error.body
    said = str(body.get("message", body) if isinstance(body, dict) else body or error)
    what, advice = _BY_STATUS.get(status or 0, ("failed", _SEE_LOG))
    if status == 401:
        advice = _key_advice(error)
    if status:
        what += f" ({status})"
    return f"{what}: {_web_page(said) or said[:500]}", advice


def _unusable_answer(error: BaseException) -> tuple[str, str] | None:
    """Explains a request that succeeded, but whose response was not a complete chat completion."""
    frames = traceback.extract_tb(error.__traceback__)
    if type(error).__name__ == "IncompleteStreamError":  # by name, since an older langchain-core has no such class
        return "broke off its answer: the stream ended with no finish reason.", _SEE_LOG
    if _was_cut(error):
        return "broke off its answer.", _SEE_LOG
    if isinstance(error, ValueError) and str(error).startswith("No generation"):
        return "sent an empty stream, or something that is not a stream, such as a web page.", _CHECK_URL
    if isinstance(error, IndexError) and frames[-1].name in ("invoke", "ainvoke"):
        return "sent an answer with no choices in it.", _SEE_LOG
    if isinstance(error, json.JSONDecodeError) and any(_is_in_the_client(frame.filename) for frame in frames):
        return "sent JSON that is empty, cut off or malformed.", _SEE_LOG
    if _READING_AN_ANSWER & {frame.name for frame in frames} or _has_no_json(error):
        if _PAGE.search(str(error)):
            return f"sent {_web_page(str(error))} instead of a chat completion.", _CHECK_URL
        return f"sent no chat completion: {str(error)[:500]}", _CHECK_URL
    return None


def _is_in_the_client(path: str) -> bool:
    return "/openai/_" in path.replace("\\", "/")


def _has_no_json(error: BaseException) -> bool:
    headers = getattr(getattr(error, "response", None), "headers", None)
    return headers is not None and "json" not in headers.get("content-type", "")


def _web_page(text: str) -> str | None:
    if not _PAGE.search(text):
        return None
    title = _TITLE.search(text)
    return f'a web page titled "{html.unescape(title[1]).strip()[:100]}"' if title else "a web page"


# Any provider


def status_of(error: BaseException) -> int | None:
    """Returns the HTTP status behind an error, wherever the provider's client keeps it."""
    for cause in _causes(error):
        for holder in (cause, getattr(cause, "response", None)):
            for name in ("status_code", "code", "status"):
                if isinstance(status := getattr(holder, name, None), int) and 400 <= status < 600:
                    return status
    return None


def retry_after(error: BaseException) -> float | None:
    """Returns how many seconds the provider asked its client to wait, if it said."""
    for cause in _causes(error):
        headers = getattr(getattr(cause, "response", None), "headers", None) or {}
        with suppress(TypeError, ValueError):
            return float(headers.get("retry-after-ms")) / 1000  # type: ignore[arg-type]
        with suppress(TypeError, ValueError):
            return float(headers.get("retry-after"))  # type: ignore[arg-type]
        with suppress(TypeError, ValueError):
            return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    return None


def _explain_provider_error(error: BaseException) -> tuple[str, str] | None:
    text, status = str(error)[:500] or type(error).__name__, status_of(error)
    if isinstance(error, Refused):
        return str(error), ""
    is_about_the_key = "api key" in text.lower().replace("_", " ")
    if status == 401 or (status and is_about_the_key):
        return f"The provider rejected the API key: {text}", _key_advice(error)
    if status:
        what, advice = _BY_STATUS.get(status, ("failed", "Try again later."))
        said = _web_page(str(error)) or text
        return f"The provider {what} ({status}): {said}", "Check the model's name." if status == 404 else advice
    if is_about_the_key and isinstance(error, TypeError):  # Anthropic's client misses its key only when it is called
        return "The model has no API key.", _key_advice(error)
    if any(type(cause).__name__ in ("ConnectError", "ConnectionRefusedError") for cause in _causes(error)):
        return f"The provider could not be reached: {text}", "Check that its server is running, then try again."
    return None


def explain_model_error(error: BaseException) -> tuple[str, str]:
    """Returns what went wrong and what to do, for an error that a model's `invoke` raised."""
    if explained := _explain_openai_error(error) or _explain_provider_error(error):
        return explained
    text = str(error)[:500] or type(error).__name__
    if "Timeout" in type(error).__name__:
        return text, "Check that its server is not overloaded, then try again."
    return f"The model's client did not accept the request: {text}", "Change the request, then try again."
