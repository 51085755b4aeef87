"""Finds the JSON documents in a text: one document, JSON Lines, or several in a row, whole or cut off."""

import json
import re
from collections import Counter
from typing import Any, NamedTuple

from pydantic_core import from_json

from statereel.errors import Refused
from statereel.model import json_text

_MOST_NAMED = 5
_OPENING_FENCE = re.compile(r"[\s\ufeff]*(`{3,}|~{3,})[\w +.-]*(?=[\r\n])")
# Between documents: space, a comma, the byte-order mark of a joined file, and the framing of server-sent events.
_BETWEEN = re.compile(r"(?:[\s\ufeff,\x1e]+|^data:(?: \[DONE\])?|^(?:event:|id:|retry:|:|```|~~~).*)*+", re.MULTILINE)
_LINE = re.compile(r".*")
_INDENTED_LINES = re.compile(r".*(?:\n+[ \t\]}].*)*+")
_LINES_OF_A_LIST = re.compile(r"\[[ \t]*(?:\n(?!\]).*)++(?:\n\].*)?")
_PART_OF_A_WORD = re.compile(r"[\w.+\\-]{0,12}\Z")
_STARTS_AS_JSON = re.compile(r'\s*(?:[\[{]|"(?:\\+")*[\[{])')
_DECODER = json.JSONDecoder(strict=False)


class Placed(NamedTuple):
    """A value with its line or JSON path, by which a report can name it."""

    place: str
    value: Any


def without_fence(text: str) -> str:
    """Returns a text without the markdown code fence around it, if it has one. Line numbers stay the same."""
    opening = _OPENING_FENCE.match(text)
    if not opening:
        return text
    inside = text[opening.end() :].rstrip()
    closed = inside.endswith(opening[1])
    return "\n" * opening[0].count("\n") + (inside.rstrip(opening[1][0]) if closed else inside)


def with_plain_newlines(text: str) -> str:
    # Not splitlines(): strings may hold U+2028 and its like unescaped.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def json_documents(text: str, name: str, skipped: Counter[str], notes: list[str]) -> list[Any]:
    """Returns the JSON documents in a text, which may be in a code fence.

    Lines that are not JSON are named in `skipped`. If the last document is cut off, its whole values are returned, and
    `notes` says where it ends. Raises json_text.Malformed if there is no document, and Refused past a limit.
    """
    return [document.value for document in placed_documents(text, name, skipped, notes)]


def placed_documents(text: str, name: str, skipped: Counter[str], notes: list[str]) -> list[Placed]:
    """Like `json_documents`, with the line on which each document starts."""
    text = without_fence(text)
    try:
        return [Placed("line 1", json_text.parse(text, name))]
    except json_text.Malformed:
        documents, unread, cut_off = _scan(with_plain_newlines(text).rstrip(), name)
        if not documents:
            raise
    note_skipped(skipped, "line that is not JSON", unread)
    notes += cut_off
    return documents


def decoded(value: Any) -> Any:
    """Parses a string that holds a JSON object or array, however often it was encoded.

    Any other value is returned unchanged, and so is JSON that is past a limit.
    """
    inner = value
    while isinstance(inner, str) and _STARTS_AS_JSON.match(inner):
        try:
            inner = json_text.parse(inner, "The text")
        except Refused:
            break
    return inner if isinstance(inner, dict | list) else value


def note_skipped(skipped: Counter[str], kind: str, places: list[str]) -> None:
    """Counts skipped things of one kind, and names the first few by their line or JSON path."""
    if places:
        more = f" and {len(places) - _MOST_NAMED} more" if len(places) > _MOST_NAMED else ""
        skipped[f"{kind} ({', '.join(places[:_MOST_NAMED])}{more})"] += len(places)


def cut_off_note(text: str, name: str) -> str:
    """Returns the note that tells the user where a cut-off text ends."""
    line, column = text.count("\n") + 1, len(text) - text.rfind("\n") - 1
    return f"{name} is cut off at line {line}, column {column}. The last item before that may lack parts."


class _Uncounted(str):
    """A text in which a JSONDecodeError finds no lines. Counting them from the start for each bad line is quadratic."""

    def count(self, *_: Any) -> int:
        return 0


def _scan(source: str, name: str) -> tuple[list[Placed], list[str], list[str]]:
    """Returns a text's documents, the lines that are in none, and a note if it is cut off."""
    text = _Uncounted(source)
    documents: list[Placed] = []
    unread: list[str] = []
    at = counted = 0
    line = 1
    while (at := _end(_BETWEEN, text, at)) < len(text):
        line, counted = line + source.count("\n", counted, at), at
        passed = _LINE
        try:
            document, end = _DECODER.raw_decode(text, at)
            # A log line may start with a number, which is JSON too.
            if isinstance(document, dict | list) or not text[end : _end(_LINE, text, end)].strip():
                documents.append(Placed(f"line {line}", document))
                at = end
                continue
        except json.JSONDecodeError as error:
            if text[at] in "[{":
                ran_out = error.msg.startswith("Unterminated") or _PART_OF_A_WORD.match(text, error.pos)
                if ran_out and (start := _whole_part(source[at:])):
                    return [*documents, Placed(f"line {line}", start)], unread, [cut_off_note(source, name)]
                # All of a broken document is skipped: reading those of its lines that happen to parse would mislead.
                if error.pos > _end(_LINE, text, at):
                    passed = _LINES_OF_A_LIST if _LINES_OF_A_LIST.match(text, at) else _INDENTED_LINES
        except (ValueError, RecursionError):
            pass  # a number of thousands of digits, or nesting that stray quotes hid from the check of limits
        end = _end(passed, text, at)
        more = source.count("\n", at, end)
        unread.append(f"lines {line} to {line + more}" if more else f"line {line}")
        at = end
    return documents, unread, []


def _end(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


def _whole_part(text: str) -> Any:
    try:
        return from_json(text.encode(errors="replace"), allow_partial=True)
    except ValueError:
        return None
