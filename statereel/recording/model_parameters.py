"""Reads a model call's name and parameters: its keywords and the model's settings, apart from messages and tools."""

import math
import re
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import BaseMessage
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic import BaseModel

from statereel.codec.api_keys import is_client, keys_in_text
from statereel.codec.http_messages import without_credentials
from statereel.codec.json_view import members

_RECORDED_ELSEWHERE = {"_type", "model", "model_name", "tools"}
_CANNOT_MATTER = re.compile(
    r"stream.*|.*timeout.*|.*retries|.*headers?|.*proxy|.*client.*|.*_(?:url|base|endpoint)|endpoint|.*organization|"
    r"http_.*|keep_alive|validate_model_on_init|default_metadata|default_query|ls_.*"
)
"""Settings for how a request is sent, where to, and who pays. None of them affects the model's answer."""
_OF_EVERY_MODEL = {*BaseChatModel.model_fields, *BaseLLM.model_fields} - {"output_version"}
"""LangChain's own settings, such as `cache`, `callbacks` and `tags`."""
_CHOOSES_A_SERVER = re.compile(r"url|host|hostname|location|region|region_name|project|vertexai|.*credentials.*")
_SCHEMAS = ("schema", "json_schema", "response_schema", "response_json_schema", "format", "properties", "logit_bias")
"""Below these keys, the names are the user's own."""
_SCALARS = (str, int, float, bool, type(None))
_DEEPEST = 30


class _NotData(Exception):
    pass


def settings_of(model: Any) -> dict[str, Any]:
    """Returns the model's fields that are plain data and differ from their defaults. Not every model reports them."""
    settings, values = {}, vars(model)
    kind: type = type(model)
    for name, default in _counting_fields(kind):
        value = values.get(name)
        if value is not default and value is not None:
            with suppress(_NotData):
                if (data := _as_data(value, strict=True)) != default and data not in ([], {}):
                    settings[name] = data
    return settings


def recorded_parameters(reported: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Returns a call's parameters without credentials. `reported` is LangChain's `invocation_params`."""
    given = {name: _as_data(value) for name, value in reported.items() if value is not None and _counts(name)}
    found = {name: value for name, value in (settings | given).items() if not _is_a_key(name, value)}
    return without_credentials(found) if any(isinstance(value, dict | list) for value in found.values()) else found


def _reported(model: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Returns the `invocation_params` that LangChain would report for a call with these keywords."""
    sent = {name: value for name, value in options.items() if name != "structured_output_format"}
    return model._get_invocation_params(**sent) if isinstance(model, BaseChatModel) else dict(model.dict()) | sent


def parameters_of(model: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Returns the parameters that would be recorded for a call of this model with these keywords."""
    return recorded_parameters(_reported(model, options), settings_of(model))


def reported_name(reported: dict[str, Any], metadata: dict[str, Any]) -> Any:
    return reported.get("model") or reported.get("model_name") or metadata.get("ls_model_name") or reported.get("_type")


def model_name(model: Any, options: dict[str, Any]) -> str:
    """Returns the name that would be recorded for a call of this model with these keywords."""
    return str(reported_name(_reported(model, options), model._get_ls_params()) or type(model).__name__)


def is_a_parameter(name: str, value: Any) -> bool:
    """Returns whether a setting only affects the model's answer. Otherwise it may hold an address or a key."""
    if name in ("tools", "messages", "config", "input", *_OF_EVERY_MODEL) or name.startswith("_"):
        return False
    return (
        not _CHOOSES_A_SERVER.fullmatch(name)
        and not _is_about_sending(name, "any text")
        and not _holds_a_setting(name, value)
    )


def _is_about_sending(name: str, value: Any) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()  # Gemini's client also reads `httpOptions`
    return bool(_CANNOT_MATTER.fullmatch(name)) or _is_a_key(name, value)


def _holds_a_setting(name: str, value: Any) -> bool:
    """Returns whether there is a client's setting or a key at any depth. Clients pass such dicts on as keywords."""
    if isinstance(value, list):
        return any(_holds_a_setting(name, item) for item in value)
    if not isinstance(value, dict) or name in _SCHEMAS:
        return False
    if name.endswith(("_kwargs", "_options")):
        return not all(is_a_parameter(key, part) for key, part in value.items())
    return any(_is_about_sending(key, part) or _holds_a_setting(key, part) for key, part in value.items())


@lru_cache(maxsize=1024)
def _counts(name: str) -> bool:
    return name not in _RECORDED_ELSEWHERE and not _CANNOT_MATTER.fullmatch(name)


def _is_a_key(name: str, value: Any) -> bool:
    return isinstance(value, str) and bool(keys_in_text(name, value) or name.endswith("api_key"))


@lru_cache(maxsize=256)
def _counting_fields(kind: Any) -> list[tuple[str, Any]]:
    fields = getattr(kind, "model_fields", {}).items()
    return [(name, info.default) for name, info in fields if name not in _OF_EVERY_MODEL and _counts(name)]


def _as_data(value: Any, strict: bool = False, depth: int = 0) -> Any:
    """Converts a value to JSON data. An object such as a client becomes its class name, or raises if `strict`."""
    if isinstance(value, Enum) or (isinstance(value, float) and not math.isfinite(value)):
        return str(getattr(value, "value", value))
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, type):
        return _schema(value)
    if depth < _DEEPEST and isinstance(value, list | tuple):
        return [_as_data(item, strict, depth + 1) for item in value]
    if depth < _DEEPEST and isinstance(value, dict):
        return {str(_as_data(key)): _as_data(part, strict, depth + 1) for key, part in value.items()}
    is_record = not is_client(value) and not (strict and isinstance(value, BaseMessage))
    if depth < _DEEPEST and is_record and (parts := members(value)) is not None:
        return _as_data({name: part for name, part in parts.items() if part is not None}, strict, depth + 1)
    if strict:
        raise _NotData
    return f"<{type(value).__name__}>"


def _schema(kind: type) -> Any:
    """Returns an output schema as JSON, with every description that the model would read."""
    try:
        return kind.model_json_schema() if issubclass(kind, BaseModel) else convert_to_openai_function(kind)
    except Exception:  # a class that is no schema
        return kind.__name__
