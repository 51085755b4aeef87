"""Writes compact JSON, and parses JSON from users with size limits and helpful errors."""

import json
import re
from itertools import accumulate
from typing import Any

from statereel.base.limits import JSON_NESTING, JSON_VALUES
from statereel.errors import Refused

_STRING = re.compile(r'"[^"]*"')
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_BRACKET = re.compile(r"[][{}]")


def dumps(value: Any, indent: int | None = None) -> str:
    """Returns JSON that can always be encoded as UTF-8. If it has a lone surrogate, all non-ASCII is escaped."""
    separators = None if indent else (",", ":")
    text = json.dumps(value, ensure_ascii=False, indent=indent) if indent else _COMPACT.encode(value)
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return json.dumps(value, indent=indent, separators=separators)
    return text


class Malformed(Refused):
    """The text is not JSON. JSON that exceeds a limit raises a plain Refused instead."""


def _check_limits(text: str, what: str) -> None:
    if len(text) <= JSON_NESTING:
        return
    # Escapes first, so that the pattern for a string needs no alternatives and cannot run out of stack.
    bare = _STRING.sub("", text.replace("\\\\", "").replace('\\"', ""))
    if sum(map(bare.count, ",[{")) > JSON_VALUES:
        raise Refused(f"{what} holds more than {JSON_VALUES:,} values. Split it, and open a part.")
    depths = accumulate(1 if mark[0] in "[{" else -1 for mark in _BRACKET.finditer(bare))
    if any(depth > JSON_NESTING for depth in depths):
        raise Refused(f"{what} is nested more than {JSON_NESTING} deep. Flatten it.")


def _hint(before: str, rest: str) -> str:
    if not rest.strip():
        return "It ends too soon: check that all of it is there." if before else "It is empty."
    if re.match(r",\s*[]}]", rest) or (before.endswith(",") and rest[0] in "]}"):  # the position varies by version
        return "Remove the comma before the bracket."
    if rest.startswith(("//", "/*", "#", "```")):
        return "Remove the comment or code fence there."
    return 'Keys and text need double quotes, as in {"name": "Ada"}.'


def parse(text: str, what: str) -> Any:
    """Parses JSON that the user wrote, or raises Refused with a message in which `what` names the text."""
    _check_limits(text, what)
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise Malformed(
            f"{what} is not valid JSON: {error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}. "
            + _hint(text[: error.pos].rstrip(), text[error.pos :])
        ) from None
    except ValueError:
        raise Refused(f"{what} holds a number of thousands of digits. Put it in quotes.") from None


def decode(data: bytes, what: str) -> str:
    """Decodes a text file's bytes: UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise Refused(f"{what} is not UTF-8 or UTF-16 text. Save it as UTF-8 and try again.") from None


def brief(value: Any, width: int = 80) -> str:
    """Returns a value's JSON, cut to `width` characters."""
    return cut(dumps(value[:width] if isinstance(value, str) else value), width)


def cut(text: str, width: int = 80) -> str:
    """Returns the text, cut to `width` characters and ending in "…" if it was longer."""
    return text if len(text) <= width else text[: width - 1] + "…"
