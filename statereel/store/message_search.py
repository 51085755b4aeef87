"""Finding runs by the text of their messages, in the table of values itself: there is no second copy to search.

One pass over the table settles most runs. Those whose values are shared with a branch, or that keep a message in
several parts, are then read snapshot by snapshot.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from statereel.model.jsontext import dumps
from statereel.model.values import Node, Ref, Values, refs_in
from statereel.store.phrase import Phrase
from statereel.store.rows import KINDS, LINE, pack_ref, snapshot_json, unpack_ref

_LIST, _MESSAGE, _DICT = KINDS.index("list"), KINDS.index("message"), KINDS.index("dict")
_IN_MOST_MESSAGES = (
    "type human ai system id lc_run content name invalid_tool_calls tool_call_id status success artifact refusal null "
    "additional_kwargs response_metadata usage_metadata input_tokens output_tokens total_tokens model_name"
)
_CONTENT_KEY = b'"=\\"content\\""'
"""As it stands in the list of keys of a dict that is kept in parts."""


def matches_in_messages(db: sqlite3.Connection, phrase: Phrase, known: Iterable[str] = ()) -> dict[str, str]:
    """By run. The runs that are `known` to match are not looked for."""
    families: dict[int, list[str]] = defaultdict(list)
    for tree, id in db.execute("SELECT tree, id FROM runs"):
        families[tree].append(id)
    skipped = set(known)
    open_trees = {tree for tree, ids in families.items() if not skipped.issuperset(ids)}
    if not open_trees:
        return {}
    found: dict[str, str] = {}
    for tree, match in _scan(db, phrase, open_trees).items():
        if match and len(families[tree]) == 1:
            found[families[tree][0]] = match
        else:
            found |= _Family(db, tree, phrase).matches()
    return found


def _scan(db: sqlite3.Connection, phrase: Phrase, trees: set[int]) -> dict[int, str]:
    """The trees that have the phrase, each with a match, and with "" those that may have it in a message's parts."""
    query = f"""
        SELECT tree, kind, CASE WHEN base IS NOT NULL THEN ref END, text FROM nodes
        WHERE CASE kind
            WHEN {_DICT} THEN 0
            WHEN {_LIST} THEN instr(text, x'223d') AND (instr(text, :content) OR {phrase.sql("text")})
            WHEN {_MESSAGE} THEN base IS NOT NULL OR {_test_of_messages(phrase)}
            ELSE base IS NOT NULL OR {phrase.sql("text")}
        END"""  # x'223d' opens an item that is short enough to stand in the list itself
    found: dict[int, str] = {}
    patches: dict[int, list[Ref]] = defaultdict(list)
    in_parts, mentioned = set(), set()
    for tree, kind, patch, text in db.execute(query, phrase.parameters | {"content": _CONTENT_KEY}):
        if tree in found or tree not in trees:
            continue
        if kind == _LIST and _CONTENT_KEY in text:
            in_parts.add(tree)
        if patch and text.startswith(b'["\\""'):  # a string, which is a message's only as one of its parts
            mentioned.add(tree)
        elif patch:
            patches[tree].append(unpack_ref(patch))
        elif phrase.may_be_in(decoded := text.decode()):
            mentioned.add(tree)
            if match := _in_short_items(decoded, phrase) if kind == _LIST else _in_json(decoded, phrase):
                found[tree] = match
    for tree in patches.keys() - found.keys():
        table = Values(TreeNodes(db, tree))
        for text in filter(phrase.may_be_in, map(table.text, patches[tree])):
            mentioned.add(tree)
            if match := _in_json(text, phrase):
                found[tree] = match
                break
    return dict.fromkeys(in_parts & mentioned, "") | found


def _test_of_messages(phrase: Phrase) -> str:
    """A word such as "content" is in the JSON of all of them, and SQLite parses that sooner than Python does."""
    if phrase.folded not in _IN_MOST_MESSAGES:
        return phrase.sql("text")
    said = "json_extract(CAST(text AS TEXT), '$.content', '$.tool_calls')"
    return f"CASE WHEN json_valid(CAST(text AS TEXT)) THEN {phrase.sql(said)} ELSE 1 END"


def _in_short_items(list_text: str, phrase: Phrase) -> str:
    if "content" not in list_text:
        return ""
    parts = json.loads(list_text)[2]
    return _first(_in_json(part[1:], phrase) for part in parts if isinstance(part, str) and part[0] == "=")


def _in_json(text: str, phrase: Phrase) -> str:
    return _in_data(json.loads(text), phrase) if '"content":' in text else ""


def _in_data(data: Any, phrase: Phrase) -> str:
    if isinstance(data, dict) and _is_message(data):
        around = _first(map(phrase.around, _texts_of(data)))
        return around and f"message: {around}"
    if isinstance(data, dict | list):
        return _first(_in_data(item, phrase) for item in (data.values() if isinstance(data, dict) else data))
    return ""


def _is_message(members: dict[str, Any]) -> bool:
    return "content" in members and ("role" in members or "type" in members)


def _texts_of(part: Any) -> Iterator[str]:
    """What a message says, in its content's blocks and in the arguments of its tool calls."""
    if isinstance(part, str):
        yield part
    elif isinstance(part, list):
        for item in part:
            yield from _texts_of(item)
    elif isinstance(part, dict):
        for key in ("content", "text", "thinking", "reasoning", "tool_calls", "function", "arguments"):
            if key in part:
                yield from _texts_of(part[key])
        if isinstance(arguments := part.get("args") or part.get("input"), dict):
            yield from (value if isinstance(value, str) else dumps(value) for value in arguments.values())


def _first(matches: Iterable[str]) -> str:
    return next(filter(None, matches), "")


class TreeNodes(dict[Ref, Node]):
    """One tree's nodes without their serializations, read one at a time: a search needs few of each tree."""

    def __init__(self, db: sqlite3.Connection, tree: int) -> None:
        self._db, self._tree = db, tree

    def __missing__(self, ref: Ref) -> Node:
        query = "SELECT kind, text, base FROM nodes WHERE tree = ? AND ref = ?"
        row = self._db.execute(query, (self._tree, pack_ref(ref))).fetchone()
        kind, text, base = row or (0, b"null", None)  # a text that only looks like a ref
        self[ref] = Node(KINDS[kind], text.decode(), base=base and unpack_ref(base))
        return self[ref]


class _Family:
    """Tells which of a tree's runs really have the phrase."""

    def __init__(self, db: sqlite3.Connection, tree: int, phrase: Phrase) -> None:
        self._db, self._tree, self._phrase = db, tree, phrase
        self._table = Values(TreeNodes(db, tree))
        self._values: dict[Ref, str] = {}
        self._lines: dict[int, tuple[int, str]] = {}

    def matches(self) -> dict[str, str]:
        found = {}
        for id, own, inherited in self._db.execute(
            "SELECT id, line, inherited FROM runs WHERE tree = ?", (self._tree,)
        ):
            if match := _first(self._in_line(line, until) for line, until in [*json.loads(inherited), (own, LINE)]):
                found[id] = match
        return found

    def _in_line(self, line: int, until: int) -> str:
        if line not in self._lines:
            self._lines[line] = self._earliest(line)
        index, match = self._lines[line]
        return match if index < until else ""

    def _earliest(self, line: int) -> tuple[int, str]:
        query = "SELECT id, body FROM snapshots WHERE id BETWEEN ? AND ? ORDER BY id"
        for row, body in self._db.execute(query, (line * LINE, (line + 1) * LINE - 1)):
            if match := _first(map(self._in_value, refs_in(snapshot_json(body).decode()))):
                return row % LINE, match
        return LINE, ""

    def _in_value(self, ref: Ref) -> str:
        if ref not in self._values:
            self._values[ref] = self._look_in(ref)
        return self._values[ref]

    def _look_in(self, ref: Ref) -> str:
        table = self._table
        if table.kind(ref) == "list":
            return _first(map(self._in_value, self._unseen_items(ref)))
        if table.kind(ref) == "dict":
            if _is_message(table.entries(ref)):
                return _in_data(table.view(ref), self._phrase)
            return self._in_value(table.parsed(ref)[1])
        if table.is_scalar(ref) or not self._phrase.may_be_in(table.text(ref)):
            return ""
        return _in_json(table.text(ref), self._phrase)

    def _unseen_items(self, ref: Ref) -> list[Ref]:
        """Of a list that was made from one without the phrase, only what is new."""
        if self._table.length(ref):
            base, _, parts = self._table.parsed(ref)
            if self._values.get(base) == "":
                return [part for part in parts if isinstance(part, str)]
        return self._table.items(ref)
