"""Parses the `repr` of Python values into plain data. Nothing is evaluated, and no class is looked up.

A repr is often not valid Python: it may hold `<object at 0x…>`, stand in the middle of a log line, or be cut off. So
this module reads the brackets itself, and uses Python's parser only for the escapes in a string.
"""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from statereel.base import limits
from statereel.base.user_code import expression_tree
from statereel.errors import Refused

_QUOTED = r"""'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+\""""
_TOKEN = re.compile(
    rf"""(?P<text>{_QUOTED})|(?P<bytes>b(?:{_QUOTED}))|(?P<bracket>[\[({{])|(?P<call>[A-Za-z_][\w.]*+\()
    |(?P<number>-?\d{{1,4000}}+(?:\.\d*)?(?:[eE][-+]?\d+)?)|(?P<word>None|True|False|null|true|false)\b
    |(?P<object><(?:[^<>\n]++|<[^<>\n]*+>)*+>|\.\.\.|-?inf\b|nan\b)""",
    re.VERBOSE,
)
_SPACE = re.compile(r"\s*")
_NEXT_STRING = re.compile(rf"\s*+({_QUOTED})")
_KEYWORD = re.compile(r"([A-Za-z_]\w*+)=")
_NEXT_FIELD = re.compile(r" ?([A-Za-z_]\w*+)=")
_MARK = re.compile(rf"""{_QUOTED}|[][(){{}},'"]""")
_UNFINISHED = re.compile(r"""(?:b?['"<][^\n]*+|[\w.+-]*+)\s*\Z""")
_ESCAPE = re.compile(r"\\(.)")
_START = re.compile(
    r"""[\[(](?=\s*+(?:[\[({'"]|[A-Z]\w*+\())|\{(?=\s*+['"}])|\b[A-Z]\w*+\((?=\s*+(?:\w++=|['"]))|\bcontent=(?=['"\[])"""
)
_MESSAGE = re.compile(r"(Human|AI|System|Tool|Function|Chat|Remove)Message(Chunk)?")
_WORDS = {"None": None, "True": True, "False": False, "null": None, "true": True, "false": False}
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_LONGEST_CUSTOM_REPR = 5_000
_NOTHING: Any = object()


class PastLimit(Refused, ValueError):
    """The text is too deeply nested or holds too many values."""


@dataclass
class Printed:
    """A value that was found in a text."""

    value: Any
    start: int
    end: int
    is_whole: bool
    """False if the text stops making sense at `end`. The value then has the parts that came before."""
    is_cut_off: bool
    is_role_assumed: bool
    """Whether it is `print(message)` output with no field that tells whose message it is."""


def parse_repr(text: str) -> Any:
    """Returns the plain data that a repr shows, or raises ValueError if the text is not one whole repr.

    A message becomes a dict that `read_message` accepts, and tuples and sets become lists. Another class becomes a dict
    of its keyword arguments and "$class". What has no named parts becomes a placeholder: {"$type": …, "repr": …}.
    """
    text = text.strip()
    found = ReprParser("The text").read(text, 0)
    if not found.is_whole or found.end < len(text):
        raise ValueError(f"The text is not a repr, from character {found.end + 1} on.")
    return found.value


def is_placeholder(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"$type", "repr"}


class ReprParser:
    """Reads reprs. The limit on values counts all that one parser reads."""

    def __init__(self, name: str) -> None:
        self.name, self.values = name, 0
        self.text, self.at, self.stopped = "", 0, False

    def find_all(self, text: str) -> Iterator[Printed]:
        """Yields each container, object or printed message in a text, whatever stands between them."""
        # Reading up to the limit takes seconds, so commas outside strings are counted first.
        if text.count(",") > limits.JSON_VALUES and re.sub(_QUOTED, "", text).count(",") > limits.JSON_VALUES:
            raise self._too_many()
        at = 0
        while start := _START.search(text, at):
            found = self.read(text, start.start())
            yield found
            at = len(text) if found.is_cut_off else max(found.end, start.end())

    def read(self, text: str, start: int) -> Printed:
        """Reads the value that begins at `start`, as far as it goes."""
        self.text, self.at, self.stopped = text, start, False
        is_assumed = False
        if text.startswith("content=", start):
            fields = self._fields()
            kind = _kind_of(fields)
            value, is_assumed = _message(kind or "HumanMessage", fields), kind is None
        else:
            value = self._value(0)
        is_cut_off = self.stopped and bool(_UNFINISHED.match(text, self.at))
        is_whole = not self.stopped and value is not _NOTHING
        return Printed(None if value is _NOTHING else value, start, self.at, is_whole, is_cut_off, is_assumed)

    def _too_many(self) -> PastLimit:
        return PastLimit(f"{self.name} holds more than {limits.JSON_VALUES:,} values. Split it, and open a part.")

    def _fields(self) -> dict[str, Any]:
        """Reads `content='…' id='…'`, which is how `print` shows a message."""
        fields: dict[str, Any] = {}
        while not self.stopped and (key := _NEXT_FIELD.match(self.text, self.at)) and key[1] not in fields:
            self.at = key.end()
            if (value := self._value(0)) is not _NOTHING:
                fields[key[1]] = value
        return fields

    def _peek(self) -> str:
        """Moves past any space, and returns the next character."""
        if self.text[self.at : self.at + 1].isspace() and (space := _SPACE.match(self.text, self.at)):
            self.at = space.end()
        return self.text[self.at : self.at + 1]

    def _value(self, depth: int) -> Any:
        self.values += 1
        if depth > limits.JSON_NESTING:
            raise PastLimit(f"{self.name} is nested more than {limits.JSON_NESTING} deep. Flatten it.")
        if self.values > limits.JSON_VALUES:
            raise self._too_many()
        self._peek()
        token = _TOKEN.match(self.text, self.at)
        if not token:
            self.stopped = True
            return _NOTHING
        self.at, source = token.end(), token[0]
        match token.lastgroup:
            case "text":
                parts = [_string(source)]
                while depth and (more := _NEXT_STRING.match(self.text, self.at)):  # pprint splits long strings
                    parts.append(_string(more[1]))
                    self.at = more.end()
                return "".join(parts)
            case "number":
                return int(source) if source.lstrip("-").isdigit() else float(source)
            case "word":
                return _WORDS[source]
            case "bracket":
                items, named = self._contents(_CLOSERS[source], depth + 1)
                if source == "(" and len(items) == 1 and isinstance(items[0], str):
                    is_tuple = self.text[token.start() : self.at - 1].rstrip().endswith(",")
                    return items if is_tuple else items[0]
                return named if named or (source == "{" and not items) else items
            case "call":
                items, named = self._contents(")", depth + 1)
                return self._object(source[:-1].rpartition(".")[2], items, named, token.start())
        return _placeholder(source, "bytes" if token.lastgroup == "bytes" else None)

    def _contents(self, closer: str, depth: int) -> tuple[list[Any], dict[str, Any]]:
        """Reads up to a closing bracket. Returns the items that have no name, and those with a key or keyword."""
        items: list[Any] = []
        named: dict[str, Any] = {}
        while not self.stopped:
            if self._peek() == closer:
                self.at += 1
                break
            key, start = None, self.at
            if closer == ")" and (keyword := _KEYWORD.match(self.text, self.at)):
                key, self.at = keyword[1], keyword.end()
            else:
                item = self._value(depth)
                if closer == "}" and not self.stopped and self._peek() == ":":
                    key = item if isinstance(item, str) else self.text[start : self.at].strip()
                    self.at += 1
                elif item is not _NOTHING and not named:
                    items.append(item)
            if key is not None:
                self._peek()
                start, value = self.at, self._value(depth)
                is_odd = value is _NOTHING if self.stopped else self._peek() not in (",", closer, "")
                if is_odd and self._pass_custom_repr(start, closer):
                    value = _placeholder(self.text[start : self.at].strip())
                if value is not _NOTHING:
                    named[key] = value
            if not self.stopped and self._peek() == ",":
                self.at += 1
            elif not self.stopped and self._peek() != closer:
                self.stopped = True
        return items, named

    def _pass_custom_repr(self, start: int, closer: str) -> bool:
        """Moves past a value in a form of its own, such as a table, if its brackets and quotes show where it ends."""
        depth = 0
        for mark in _MARK.finditer(self.text, start, start + _LONGEST_CUSTOM_REPR):
            if depth == 0 and mark[0] in (",", closer) and mark.start() >= self.at:
                self.at, self.stopped = mark.start(), False
                return True
            depth += (mark[0] in "[({") - (mark[0] in "])}")
            if depth < 0 or mark[0] in "'\"":
                break
        return False

    def _object(self, name: str, items: list[Any], named: dict[str, Any], start: int) -> Any:
        if _MESSAGE.fullmatch(name):
            return _message(name, ({"content": items[0]} if items else {}) | named)
        if name.lower().endswith("dict") and items and isinstance(items[-1], dict):
            return items[-1]
        return _placeholder(self.text[start : self.at], name) if items else {"$class": name, **named}


def _string(source: str) -> str:
    if "\\" not in source:
        return source[1:-1]
    with suppress(ValueError):
        if source[0] == '"':  # printed JSON writes an emoji as two escapes, which Python would not join
            return str(json.loads(source))
    known = _ESCAPE.sub(lambda escape: escape[0] if escape[1] in "\\'\"abfnrtvxuU0" else "\\" + escape[0], source)
    with suppress(SyntaxError, ValueError):
        if isinstance(tree := expression_tree(known), ast.Constant):
            return str(tree.value)
    return source[1:-1]


def _placeholder(source: str, name: str | None = None) -> dict[str, str]:
    found = re.match(r"<([\w.]+) object\b", source)
    return {"$type": name or (found[1].rpartition(".")[2] if found else "object"), "repr": source}


def _message(name: str, fields: dict[str, Any]) -> Any:
    # Without readable content it is cut off, or is source code, as in a traceback.
    if name != "RemoveMessage" and not isinstance(fields.get("content"), str | list):
        return _NOTHING
    return fields | {"type": name if name.endswith("Chunk") else name.removesuffix("Message").lower()}


def _kind_of(fields: dict[str, Any]) -> str | None:
    """Returns the class of a printed message, if its fields tell."""
    if "tool_call_id" in fields:
        return "ToolMessage"
    if "tool_call_chunks" in fields:
        return "AIMessageChunk"
    if "role" in fields:
        return "ChatMessage"
    is_reply = fields.keys() & {"tool_calls", "invalid_tool_calls", "usage_metadata"} or fields.get("response_metadata")
    return "AIMessage" if is_reply or str(fields.get("id")).startswith(("run-", "lc_run-")) else None
