"""Searches runs by their names, metadata, settings and messages, without loading any run.

Messages are searched in the table of values itself, so no second copy of them is stored. One pass over that table
decides most runs. A run that shares values with another, or stores a message in several parts, is then read snapshot
by snapshot.
"""

import hashlib
import json
import re
import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from statereel.errors import Refused
from statereel.model.json_text import dumps
from statereel.model.run import RunSummary
from statereel.model.values import Node, Ref, Values, refs_in
from statereel.storage.rows import KINDS, LINE, SNAPSHOT_BODIES, column_text, pack_ref, snapshot_json, unpack_ref

_ESCAPED = re.compile(r'["\\\x00-\x1f]')
# What LIKE would not find in JSON: escapes, letters beyond ASCII and what they fold to (as ß and ligatures do),
# and the signs that join metadata's keys and values.
_NOT_LITERAL = re.compile(r'i\u0307|[^ -~]|["\\]|s{2,}|f+[fil]|[=.]|, ?')
_SELECTIVE = 4
_LONGEST_PATTERN = 100
_BEFORE, _AFTER = 20, 50

_LIST, _MESSAGE, _DICT = KINDS.index("list"), KINDS.index("message"), KINDS.index("dict")
_IN_MOST_MESSAGES = (
    "type human ai system id lc_run content name invalid_tool_calls tool_call_id status success artifact refusal null "
    "additional_kwargs response_metadata usage_metadata input_tokens output_tokens total_tokens model_name"
)
_CONTENT_KEY = b'"=\\"content\\""'
"""The key "content", as it appears in the list of keys of a dict that was split."""


class Phrase:
    """A text to search for, ignoring case, with a SQL filter that skips the rows which cannot contain it."""

    def __init__(self, text: str) -> None:
        self.folded = text.strip().casefold()
        if not self.folded:
            raise Refused("The text to search for is empty. Give a thread id, a metadata value or words of a message.")
        self._unescaped = max(_ESCAPED.split(self.folded), key=len)
        literal = max(_NOT_LITERAL.split(self.folded), key=len)[:_LONGEST_PATTERN]
        globs = _globs(self.folded) if len(literal) < _SELECTIVE and not self.folded.isascii() else []
        self._globs = {f"glob{n}": glob for n, glob in enumerate(globs)}
        self.parameters = {"like": f"%{literal.replace('%', '_')}%"} | self._globs

    def sql(self, column: str) -> str:
        """Returns a SQL condition that is true for any JSON that contains the phrase. Bind it with `parameters`."""
        text = f"CAST({column} AS TEXT)"
        if not self._globs:
            return f"{text} LIKE :like"
        # JSON that holds a lone surrogate has all its non-ASCII characters escaped.
        tests = [*(f"{text} GLOB :{name}" for name in self._globs), f"{text} GLOB '*\\ud*'"]
        return f"({' OR '.join(tests)})"

    def may_be_in(self, json_text: str) -> bool:
        """Returns False if the JSON cannot contain the phrase. This is faster than parsing it."""
        return self._unescaped in json_text.casefold() or "\\ud" in json_text

    def around(self, text: str) -> str:
        """Returns the phrase with some text around it, on one line, or "" if the text does not contain it."""
        folded = text.casefold()
        at = folded.find(self.folded)
        if at < 0:
            return ""
        if len(folded) != len(text):
            at = bisect_left(range(len(text)), at, key=lambda place: len(text[:place].casefold()))
        start, end = max(0, at - _BEFORE), at + min(len(self.folded), _AFTER) + _AFTER
        piece = " ".join(text[start:end].split())
        return f"{'…' if start else ''}{piece}{'…' if end < len(text) else ''}"


def _globs(folded: str) -> list[str]:
    """Returns GLOB patterns for the longest non-ASCII word.

    There is one for each case of its first letter, because SQLite finds a fixed first letter quickly.
    """
    cases, in_expansions = _foldings()
    words = "".join(" " if char.isascii() or char in in_expansions else char for char in folded)
    word = max(re.split("[ \ud800-\udfff]", words), key=len)[:_LONGEST_PATTERN]
    if not word:
        return []
    rest = "".join(f"[{char}{cases.get(char, '')}]" for char in word[1:])
    return [f"*{first}{rest}*" for first in word[0] + cases.get(word[0], "")]


@cache
def _foldings() -> tuple[dict[str, str], set[str]]:
    """Returns the characters that casefold to each character, and those that appear when one folds into several."""
    cases: dict[str, str] = defaultdict(str)
    in_expansions: set[str] = set()
    for char in map(chr, range(0x80, 0x1F000)):
        folded = char.casefold()
        if len(folded) > 1:
            in_expansions.update(folded)
        elif folded != char:
            cases[folded] += char
    return cases, in_expansions


# Searching messages


def matches_in_messages(db: sqlite3.Connection, phrase: Phrase, known: Iterable[str] = ()) -> dict[str, str]:
    """Returns an excerpt by run id, for the runs with the phrase in a message. `known` runs need not be searched."""
    runs_by_tree: dict[int, list[str]] = defaultdict(list)
    for tree, id in db.execute("SELECT tree, id FROM runs"):
        runs_by_tree[tree].append(id)
    skipped = set(known)
    open_trees = {tree for tree, ids in runs_by_tree.items() if not skipped.issuperset(ids)}
    if not open_trees:
        return {}
    found: dict[str, str] = {}
    for tree, match in _scan(db, phrase, open_trees).items():
        if match and len(runs_by_tree[tree]) == 1:
            found[runs_by_tree[tree][0]] = match
        else:
            found |= _TreeSearch(db, tree, phrase).matches()
    return found


def _scan(db: sqlite3.Connection, phrase: Phrase, trees: set[int]) -> dict[int, str]:
    """Returns an excerpt for each tree with the phrase, and "" for a tree that may have it in a split message."""
    query = f"""
        SELECT tree, kind, CASE WHEN base IS NOT NULL THEN ref END, text FROM nodes
        WHERE CASE kind
            WHEN {_DICT} THEN 0
            WHEN {_LIST} THEN instr(text, x'223d') AND (instr(text, :content) OR {phrase.sql("text")})
            WHEN {_MESSAGE} THEN base IS NOT NULL OR {_message_filter(phrase)}
            ELSE base IS NOT NULL OR {phrase.sql("text")}
        END"""  # x'223d' is "=, which starts an item that is short enough to be stored in the list itself
    found: dict[int, str] = {}
    patches: dict[int, list[Ref]] = defaultdict(list)
    in_parts, mentioned = set(), set()
    for tree, kind, patch, text in db.execute(query, phrase.parameters | {"content": _CONTENT_KEY}):
        if tree in found or tree not in trees:
            continue
        if kind == _LIST and _CONTENT_KEY in text:
            in_parts.add(tree)
        if patch and text.startswith(b'["\\""'):  # a string, which matters only as part of a split message
            mentioned.add(tree)
        elif patch:
            patches[tree].append(unpack_ref(patch))
        elif phrase.may_be_in(decoded := text.decode()):
            mentioned.add(tree)
            if match := _in_short_items(decoded, phrase) if kind == _LIST else _in_json(decoded, phrase):
                found[tree] = match
    for tree in patches.keys() - found.keys():
        table = Values(_TreeNodes(db, tree))
        for text in filter(phrase.may_be_in, map(table.text, patches[tree])):
            mentioned.add(tree)
            if match := _in_json(text, phrase):
                found[tree] = match
                break
    return dict.fromkeys(in_parts & mentioned, "") | found


def _message_filter(phrase: Phrase) -> str:
    """Returns the SQL filter for messages.

    A word such as "content" is in the JSON of every message, so for these SQLite parses the JSON, which is faster than
    doing so in Python.
    """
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
    """Yields the texts in a message's content blocks and in the arguments of its tool calls."""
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


class _TreeNodes(dict[Ref, Node]):
    """The nodes of one tree, without their blobs. They are read one at a time, because a search needs few of them."""

    def __init__(self, db: sqlite3.Connection, tree: int) -> None:
        self._db, self._tree = db, tree

    def __missing__(self, ref: Ref) -> Node:
        query = "SELECT kind, text, base FROM nodes WHERE tree = ? AND ref = ?"
        row = self._db.execute(query, (self._tree, pack_ref(ref))).fetchone()
        kind, text, base = row or (0, b"null", None)  # a text that only looks like a ref
        self[ref] = Node(KINDS[kind], text.decode(), base=base and unpack_ref(base))
        return self[ref]


class _TreeSearch:
    """Finds which runs of a tree contain the phrase, by reading their snapshots."""

    def __init__(self, db: sqlite3.Connection, tree: int, phrase: Phrase) -> None:
        self._db, self._tree, self._phrase = db, tree, phrase
        self._table = Values(_TreeNodes(db, tree))
        self._values: dict[Ref, str] = {}
        self._lines: dict[int, tuple[int, str]] = {}

    def matches(self) -> dict[str, str]:
        found = {}
        for id, own, inherited in self._db.execute(
            "SELECT id, line, inherited FROM runs WHERE tree = ?", (self._tree,)
        ):
            segments = [*json.loads(inherited), (own, LINE)]
            if match := _first(self._in_line(line, until) for line, until in segments) or self._in_records(id):
                found[id] = match
        return found

    def _in_line(self, line: int, until: int) -> str:
        if line not in self._lines:
            self._lines[line] = self._earliest(line)
        index, match = self._lines[line]
        return match if index < until else ""

    def _earliest(self, line: int) -> tuple[int, str]:
        (first,) = self._db.execute("SELECT min(id) FROM snapshots WHERE id >= ?", (line * LINE,)).fetchone()
        for row, packed in enumerate(self._db.execute(SNAPSHOT_BODIES, (first, (line + 1) * LINE - 1)), first or 0):
            if match := _first(map(self._in_value, refs_in(snapshot_json(*packed).decode()))):
                return row % LINE, match
        return LINE, ""

    def _in_records(self, run: str) -> str:
        """Searches what no snapshot holds, such as the calls of a step that failed."""
        bodies = self._db.execute("SELECT body FROM records WHERE run = ? AND kind != 'Invocation'", (run,))
        return _first(self._in_value(ref) for (body,) in bodies for ref in refs_in(body))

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
        """Returns a list's items, or only the new ones if it is based on a list that does not have the phrase."""
        if self._table.length(ref):
            base, _, parts = self._table.parsed(ref)
            if self._values.get(base) == "":
                return [part for part in parts if isinstance(part, str)]
        return self._table.items(ref)


# Searching names, metadata and settings


@dataclass
class ListedRun:
    """A run as it appears in a list of runs."""

    run: RunSummary
    metadata: str
    """The metadata of the latest invocation that had any, as key=value pairs."""


def save_searchable(db: sqlite3.Connection, run: str, name: str, text: str) -> None:
    """Saves a text in the `searchable` table, replacing the run's earlier text of that name."""
    if text:
        db.execute("INSERT OR REPLACE INTO searchable VALUES (?,?,?)", (run, name, column_text(text)))


def save_metadata(db: sqlite3.Connection, run: str, table: Values, call_config: Ref | None) -> None:
    """Saves an invocation's metadata for searching.

    The latest is named "metadata". Each different earlier one is kept once, named "metadata" and its hash.
    """
    config = table.view(call_config) if call_config else None
    if not isinstance(config, dict) or not config.get("metadata"):
        return
    text = dumps(config["metadata"])
    query = "SELECT text FROM searchable WHERE run = ? AND name = 'metadata' AND text != ?"
    for (earlier,) in db.execute(query, (run, text)).fetchall():
        save_searchable(db, run, f"metadata {hashlib.sha256(earlier.encode()).hexdigest()[:16]}", earlier)
    save_searchable(db, run, "metadata", text)


def latest_metadata(db: sqlite3.Connection, run: str) -> str:
    """Returns the run's latest metadata as key=value pairs."""
    row = db.execute("SELECT text FROM searchable WHERE run = ? AND name = 'metadata'", (run,)).fetchone()
    return _as_pairs(json.loads(row[0])) if row else ""


def _as_pairs(value: Any) -> str:
    return ", ".join(_pairs(value))


def _pairs(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _pairs(item, f"{key}.{name}" if key else name)
    elif isinstance(value, list) and value:
        for item in value:
            yield from _pairs(item, key)
    else:
        text = value if isinstance(value, str) else dumps(value)
        yield f"{key}={text}" if key else text


def matches_in_names(db: sqlite3.Connection, phrase: Phrase) -> dict[str, str]:
    """Returns an excerpt by run id, for matches in a run's thread, name, graph, prompt or id.

    An id matches only from its start, or any number would be found in some id.
    """
    found = {}
    for id, body in db.execute(f"SELECT id, body FROM runs WHERE {phrase.sql('body')}", phrase.parameters):
        summary = json.loads(body)
        for key in ("thread", "name", "cause", "graph", "prompt"):
            if around := phrase.around(summary.get(key) or ""):
                found[id] = f"{'branch' if key == 'cause' else key}: {around}"
                break
        if len(phrase.folded) > 3 and id.startswith(phrase.folded):
            found[id] = f"id: {id}"
    return found


def matches_in_metadata(db: sqlite3.Connection, phrase: Phrase) -> dict[str, str]:
    """Returns an excerpt by run id, for matches in the metadata of any invocation."""
    found: dict[str, str] = {}
    query = f"SELECT run, text FROM searchable WHERE name >= 'metadata' AND name < 'n' AND {phrase.sql('text')}"
    for run, text in db.execute(query, phrase.parameters):
        if run not in found and (around := phrase.around(_as_pairs(json.loads(text))) or phrase.around(text)):
            found[run] = f"metadata: {around}"
    return found


def matches_in_settings(db: sqlite3.Connection, phrase: Phrase) -> dict[str, str]:
    """Returns an excerpt by run id, for matches in the context or `configurable` of any invocation."""
    query = """
        SELECT run, tree, records.body FROM records JOIN runs ON runs.id = run
        WHERE kind = 'Invocation' AND (instr(records.body, '"context"') OR instr(records.body, '"config"'))
            AND json_valid(records.body)"""
    found: dict[str, str] = {}
    matches: dict[Ref, str] = {}  # a value that runs share is read once
    for run, tree, body in db.execute(query):
        invocation = json.loads(body)
        for key, name in (("context", "context"), ("config", "configurable")):
            if run in found or not (ref := invocation.get(key)):
                continue
            if ref not in matches:
                pairs = _pairs(Values(_TreeNodes(db, tree)).view(ref))
                matches[ref] = next(filter(None, map(phrase.around, pairs)), "")
            if matches[ref]:
                found[run] = f"{name}: {matches[ref]}"
    return found
