"""Turns an exception into JSON data, and back. Rebuilding one imports nothing and runs no code of its class."""

import builtins
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from statereel.base.user_code import is_statereel_frame
from statereel.codec.http_messages import request_data, response_data, response_from, without_credentials
from statereel.codec.json_view import is_json
from statereel.compat.http import Request, Response

Json = dict[str, Any]
_DEEPEST = 4
_HTTP_CLIENTS = ("httpx", "httpx2", "requests")
_LONGEST_REPR = 2000


def exception_data(error: BaseException, clean: Callable[[str], str], depth: int = 0) -> Json:
    """Returns an exception as JSON data. `clean` removes API keys from a text."""
    kind = type(error)
    data: Json = {
        "classes": [[item.__module__, item.__qualname__] for item in kind.__mro__ if issubclass(item, Exception)],
        "str": clean(str(error)),
        "repr": clean(repr(error)),
    }
    if isinstance(error, ValidationError):
        return data | {
            "title": error.title,
            "errors": _encode_part(json.loads(error.json(include_url=False)), clean, depth),
        }
    # An OSError keeps its file name apart from `args`, and this gives them together.
    arguments = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
    data["args"] = [_encode_part(item, clean, depth) for item in arguments]
    attributes = {name: _encode_part(value, clean, depth, name) for name, value in list(vars(error).items())}
    data["attributes"] = attributes
    if isinstance(error.__cause__, Exception) and depth < _DEEPEST:
        data["cause"] = exception_data(error.__cause__, clean, depth + 1)
    return data


def _encode_part(value: Any, clean: Callable[[str], str], depth: int, name: str = "") -> Json:
    """Encodes an argument or attribute of an exception, as a dict whose only key says what kind of value it is."""
    library, kind = type(value).__module__.partition(".")[0], type(value).__name__
    if is_json(value):
        return {"value": json.loads(clean(json.dumps(without_credentials({name: value})[name], ensure_ascii=False)))}
    with suppress(Exception):  # raised by the user's code, or for a body that was never read
        if depth < _DEEPEST and isinstance(value, Exception):
            return {"error": exception_data(value, clean, depth + 1)}
        if depth < _DEEPEST and type(value) in (list, tuple):
            return {kind: [_encode_part(item, clean, depth + 1) for item in value]}
        if depth < _DEEPEST and type(value) is SimpleNamespace:
            return {"namespace": {key: _encode_part(item, clean, depth + 1, key) for key, item in vars(value).items()}}
        if library in _HTTP_CLIENTS and kind in ("Request", "PreparedRequest"):
            return {"request": [library, _request_line(value)]}
        if library in _HTTP_CLIENTS and kind == "Response":
            return {"response": [library, *_exchange(value, clean)]}
        return {"lost": clean(repr(value))[:_LONGEST_REPR] if not name else ""}
    return {"lost": ""}


def _as_request(request: Any) -> Request:
    return Request(request.method, str(request.url), list(request.headers.items()), b"")


def _request_line(request: Any) -> list[str]:
    return [request.method, request_data(_as_request(request))["url"]]


def _exchange(response: Any, clean: Callable[[str], str]) -> list[Any]:
    sent = vars(response).get("_request") or vars(response).get("request")
    body = vars(response).get("_content")  # `content` would read a stream that the program has left unread
    reason = getattr(response, "reason_phrase", None) or getattr(response, "reason", "")
    whole = Response(response.status_code, reason or "", list(response.headers.items()), body or b"")
    data = response_data(whole, _as_request(sent) if sent else Request("GET", "", [], b""))
    return [sent and _request_line(sent), json.loads(clean(json.dumps(data, ensure_ascii=False)))]


# Rebuilding an exception


class _Lost:
    """Stands in for an argument that could not be recorded, and has the same repr."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def exception_from(data: Json, on_lost: Callable[[], BaseException]) -> Exception:
    """Rebuilds an exception, with its original class if that class is loaded.

    Reading an attribute that could not be recorded raises the exception that `on_lost` returns.
    """
    if "errors" in data:
        return _validation_error(data)
    (module, name), members = data["classes"][0], dict[str, Any]()
    arguments = [_decode_part(item, on_lost) for item in data["args"]]
    attributes = {key: _decode_part(item, on_lost) for key, item in data["attributes"].items()}
    for key in [key for key, value in attributes.items() if isinstance(value, _Lost)]:
        members[key] = _lost_attribute(key, on_lost)
        del attributes[key]
    bases = next(filter(None, (list(_loaded_classes(*names)) for names in data["classes"])), [Exception])
    error = None
    if not members and [(item.__module__, item.__qualname__) for item in bases] == [(module, name)]:
        with suppress(Exception):
            error = _instance(bases[0], arguments, attributes)
            error = error if (str(error), repr(error)) == (data["str"], data["repr"]) else None
    members |= {"__module__": module, "__str__": lambda _: data["str"], "__repr__": lambda _: data["repr"]}
    # A function may have defined several classes of this name. Inherit from all, since a handler may catch any.
    for parents in (tuple(bases), bases[-1:], [Exception]):
        with suppress(Exception):  # a final class, or one with a layout of its own
            error = error or _instance(type(name.rpartition(".")[2], tuple(parents), members), arguments, attributes)
    assert error is not None
    if "cause" in data:
        error.__cause__ = exception_from(data["cause"], on_lost)
    return error


def _loaded_classes(module: str, name: str) -> Iterator[type[Exception]]:
    """Yields the loaded exception classes of this name.

    It searches the subclasses of Exception, because a class that is defined in a function is in no module's namespace.
    """
    todo, seen = [Exception], set()
    while todo:
        kind = todo.pop()
        if kind not in seen:
            seen.add(kind)
            if (kind.__module__, kind.__qualname__) == (module, name):
                yield kind
            else:
                todo += type.__subclasses__(kind)


def _instance(kind: Any, arguments: list[Any], attributes: dict[str, Any]) -> Exception:
    """Creates an exception without calling its class's own `__new__` or `__init__`."""
    builtin: Any = next(item for item in kind.__mro__ if getattr(builtins, item.__name__, None) is item)
    error: Exception = builtin.__new__(kind, *arguments)
    builtin.__init__(error, *arguments)
    vars(error).update(attributes)
    return error


def _lost_attribute(name: str, on_lost: Callable[[], BaseException]) -> property:
    def get(error: Exception) -> Any:
        if name in vars(error):
            return vars(error)[name]
        if is_statereel_frame(sys._getframe(1)):
            raise AttributeError(name)  # statereel is reading it, not the user's code
        raise on_lost()

    return property(get, lambda error, value: vars(error).update({name: value}))


def _validation_error(data: Json) -> Exception:
    """Rebuilds Pydantic's ValidationError from its list of errors, because that class cannot be subclassed."""

    def line(item: Json, is_builtin_type: bool) -> Any:
        kind = item["type"] if is_builtin_type else PydanticCustomError(item["type"], item["msg"])
        return {"type": kind, "loc": tuple(item["loc"]), "input": item.get("input"), "ctx": item.get("ctx", {})}

    errors = data["errors"].get("value", [])
    try:
        return ValidationError.from_exception_data(data["title"], [line(item, True) for item in errors])
    except (KeyError, TypeError):  # a custom error type
        return ValidationError.from_exception_data(data["title"], [line(item, False) for item in errors])


def _decode_part(part: Json, on_lost: Callable[[], BaseException]) -> Any:
    [(kind, held)] = part.items()
    if kind == "value":
        return held
    if kind == "error":
        return exception_from(held, on_lost)
    if kind in ("list", "tuple"):
        items = [_decode_part(item, on_lost) for item in held]
        return items if kind == "list" else tuple(items)
    if kind == "namespace":
        return SimpleNamespace(**{key: _decode_part(item, on_lost) for key, item in held.items()})
    if kind in ("request", "response") and held[0] in _HTTP_CLIENTS and (library := sys.modules.get(held[0])):
        return _request(library, held[1]) if kind == "request" else _response(library, *held[1:])
    return _Lost(held if isinstance(held, str) else "")


def _request(library: Any, line: list[str] | None) -> Any:
    if line is None:
        return None
    if library.__name__ != "requests":
        return library.Request(line[0], line[1].replace("[credential not recorded]@", ""))
    request = library.PreparedRequest()
    request.method, request.url = line
    return request


def _response(library: Any, line: list[str] | None, data: Json) -> Any:
    kept = response_from(data)
    if library.__name__ != "requests":
        response = library.Response(kept.status, content=kept.body, request=_request(library, line))
        response.headers = library.Headers(kept.headers)
        return response
    response = library.Response()
    response.status_code, response.reason, response._content = kept.status, kept.reason, kept.body
    response.headers.update(kept.headers)
    response.request, response.url = _request(library, line), line and line[1]
    return response
