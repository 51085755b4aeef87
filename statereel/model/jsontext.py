"""JSON text, in and out."""

import json
from typing import Any

from statereel.errors import Refused


def dumps(value: Any, indent: int | None = None) -> str:
    """Compact JSON that is always valid UTF-8: lone surrogates fall back to escapes."""
    separators = None if indent else (",", ":")
    text = json.dumps(value, ensure_ascii=False, indent=indent, separators=separators)
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return json.dumps(value, indent=indent, separators=separators)
    return text


def parse(text: str, what: str) -> Any:
    """Read JSON that a person wrote; `what` names it in the refusal."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise Refused(
            f"{what} is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}. "
            'Keys and text need double quotes, as in {"name": "Ada"}.'
        ) from None
    except (RecursionError, ValueError):
        raise Refused(f"{what} is nested too deeply or holds too long a number. Simplify it.") from None


def decode(data: bytes, what: str) -> str:
    """Text as editors save it: UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise Refused(f"{what} is not UTF-8 or UTF-16 text. Save it as UTF-8 and try again.") from None


def brief(value: Any, width: int = 80) -> str:
    text = dumps(value)
    return text if len(text) <= width else text[: width - 1] + "…"
