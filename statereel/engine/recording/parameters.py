"""All that a model call asks besides its messages and tools: the call's keywords, and the model's own settings."""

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

from statereel.codec.http import without_credentials
from statereel.codec.keys import is_client, keys_in_text
from statereel.codec.view import members

_RECORDED_ELSEWHERE = {"_type", "model", "model_name", "tools"}
_CANNOT_MATTER = re.compile(
    r"stream.*|.*timeout.*|.*retries|.*headers?|.*proxy|.*client.*|.*_(?:url|base|endpoint)|endpoint|.*organization|"
    r"http_.*|keep_alive|validate_model_on_init|default_metadata|default_query|ls_.*"
)
"""How the request travels, where it goes and who pays. None has a say in what the model answers."""
_OF_EVERY_MODEL = {*BaseChatModel.model_fields, *BaseLLM.model_fields} - {"output_version"}
"""LangChain's own settings, such as `cache`, `callbacks` and `tags`."""
_SCALARS = (str, int, float, bool, type(None))
_DEEPEST = 30


class _NotData(Exception):
    pass


def settings_of(model: Any) -> dict[str, Any]:
    """Its fields that differ from their defaults, as far as they are data. Not every model reports them itself."""
    settings, values = {}, vars(model)
    kind: type = type(model)
    for name, default in _counting_fields(kind):
        value = values.get(name)
        if value is not default and value is not None:
            with suppress(_NotData):
                if (data := _as_data(value, strict=True)) != default and data not in ([], {}):
                    settings[name] = data
    return settings


def parameters_of(reported: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """`reported` is what LangChain gives callbacks as `invocation_params`."""
    given = {name: _as_data(value) for name, value in reported.items() if value is not None and _counts(name)}
    found = {name: value for name, value in (settings | given).items() if not _is_a_key(name, value)}
    return without_credentials(found) if any(isinstance(value, dict | list) for value in found.values()) else found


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
    """An object that is no data, such as a client, goes by its class's name; or if `strict`, it raises."""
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
    """An output schema, with every description that the model would read."""
    try:
        return kind.model_json_schema() if issubclass(kind, BaseModel) else convert_to_openai_function(kind)
    except Exception:  # a class that is no schema
        return kind.__name__
