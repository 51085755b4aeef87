"""Compares any two snapshots, and defines the frame in which the player draws the result.

A frame is a table of cells in columns, and its cells name their values by ref. The Compare, Design and Reducers pages
all draw frames.
"""

import ast
import difflib
from collections import defaultdict
from functools import lru_cache
from typing import Literal, NotRequired, TypedDict, cast

from statereel.base.user_code import module_tree
from statereel.model.changes import MOST_PATHS, path_changes_in
from statereel.model.compare import Match, Side, differing_settings, match_messages
from statereel.model.deltas import common_length
from statereel.model.equality import answered_calls, class_of, same, same_messages, same_refs
from statereel.model.json_text import dumps
from statereel.model.messages import Message
from statereel.model.records import Change, Snapshot
from statereel.model.requests import ReducerResult
from statereel.model.run import Run
from statereel.model.values import EMPTY_LIST, Node, Ref, Values
from statereel.view.branches import branch_name
from statereel.view.snapshot_payload import PathChange

_MOST_LINES = 4
# The last messages of the previous match are matched again, because newer messages may change how they pair up.
_REMATCHED = 24


class Cell(TypedDict):
    """One cell of a frame. It holds a value, a message, a stack of cells, a note or an error."""

    value: NotRequired[Ref]
    message: NotRequired[Ref]
    stack: NotRequired[list["Cell"]]
    note: NotRequired[str]
    error: NotRequired[str]
    label: NotRequired[str]
    mark: NotRequired[str]
    private: NotRequired[bool]
    folded: NotRequired[bool]
    paths: NotRequired[Ref]
    """The ref of a list of PathChange."""


class ChatStretch(TypedDict):
    """Consecutive messages of two histories that are the same, were replaced, or have no partner on the other side."""

    kind: Literal["same", "replaced", "unpaired"]
    left: tuple[int, int]
    """The start and end positions in the left history. The end is exclusive."""
    right: tuple[int, int]
    paths: NotRequired[list[PathChange]]


class ChatPair(TypedDict):
    """Two message histories that are drawn side by side."""

    left: Ref
    right: Ref
    stretches: Ref
    """The ref of a list of ChatStretch."""


class FrameSection(TypedDict):
    """A titled part of a frame, with rows of cells or two message histories."""

    title: str
    rows: list[list[Cell]]
    chats: NotRequired[ChatPair]


class Frame(TypedDict):
    """Everything that is shown at one position of the sliders."""

    headings: list[str]
    sections: list[FrameSection]
    indexes: NotRequired[list[int | None]]
    """The index of the snapshot that is shown for each run."""
    label: NotRequired[str]
    """A word or two for the slider."""
    caption: NotRequired[str]
    graph: NotRequired[str]
    """Identifies the graph that made the snapshot, so that the player can tell when it changes."""


def describe_snapshot(snapshot: Snapshot | None) -> str:
    """Describes a snapshot for a heading: its index, what made it, and which parallel worker it belongs to."""
    if snapshot is None:
        return "nothing at this point"
    send = next((send for send in reversed(snapshot.sends) if send is not None), None)
    worker = "" if send is None else f" · worker {send}"
    return f"snapshot {snapshot.index} · {snapshot.story}{worker}"


def label_of(snapshot: Snapshot) -> str:
    """Returns a snapshot's short name: the edit's label, the nodes that ran, or else its source."""
    if snapshot.edit:
        return snapshot.edit.label
    return ", ".join(dict.fromkeys(snapshot.nodes)) or snapshot.source


class ChatMatcher:
    """Pairs up the messages that one field holds in two runs.

    It keeps its previous result, so when the histories have grown it only has to match their ends.
    """

    def __init__(self, left: Run, right: Run) -> None:
        self._left, self._right = left, right
        self._items: tuple[list[Ref], list[Ref]] = [], []
        self._stretches: list[ChatStretch] = []
        self._refs: list[Ref] = []
        """The refs of the leading stretches that are already in the table."""
        self._list: Ref | None = None

    def match(self, left: Ref, right: Ref) -> bool | None:
        """Matches two histories and returns whether they are the same, or None if either holds a non-message."""
        items = self._left.table.items(left), self._right.table.items(right)
        kept = self._settled(*items)
        stretches = self._continued(kept, *items)
        if stretches is None and kept:
            kept, stretches = [], self._continued([], *items)
        if stretches is None:
            return None
        del self._refs[max(0, len(kept) - 1) :]
        self._items, self._stretches = items, stretches
        return len(stretches) <= 1 and all(stretch["kind"] == "same" for stretch in stretches)

    def stretches(self) -> Ref:
        """Adds the stretches of the last match to the left run's table, and returns the ref of their list.

        The list is stored as a patch of the previous one, so only new stretches have to be sent.
        """
        table = self._left.table
        self._refs += map(table.add_json, self._stretches[len(self._refs) :])
        self._list = table.add_list(list(self._refs), base=self._list)
        return self._list

    def _settled(self, left: list[Ref], right: list[Ref]) -> list[ChatStretch]:
        """Returns the leading stretches of the previous match that are still valid.

        They end with a pair of messages, and never between a tool call and its result.
        """
        left_end = common_length(self._items[0], 0, left, 0) - _REMATCHED
        right_end = common_length(self._items[1], 0, right, 0) - _REMATCHED
        for position in reversed(range(len(self._stretches))):
            stretch = self._stretches[position]
            if stretch["kind"] == "unpaired":
                continue
            (i, end), (j, _) = stretch["left"], stretch["right"]
            for count in range(min(end - i, left_end - i, right_end - j), 0, -1):
                if not _is_tool_result(self._left, left[i + count]) and not _is_tool_result(
                    self._right, right[j + count]
                ):
                    cut = stretch.copy()
                    cut["left"], cut["right"] = (i, i + count), (j, j + count)
                    return [*self._stretches[:position], cut]
        return []

    def _continued(self, kept: list[ChatStretch], left: list[Ref], right: list[Ref]) -> list[ChatStretch] | None:
        """Extends `kept` with the remaining messages, or returns None if those cannot be matched on their own."""
        i, j = (kept[-1]["left"][1], kept[-1]["right"][1]) if kept else (0, 0)
        old, new = _messages(self._left, left[i:]), _messages(self._right, right[j:])
        if old is None or new is None:
            return None
        if kept and not (_has_call_for_each_result(old) and _has_call_for_each_result(new)):
            return None
        if left[i:] == right[j:] or same_messages(old, new):
            matches = [Match(one, other, same=True) for one, other in zip(old, new, strict=True)]
        else:
            matches = match_messages(old, new, self._left, self._right)
        if kept and any(part["path"] == ".tool_call_id" for match in matches for part in match.parts):
            return None  # this difference is described by positions in the whole history
        stretches = list(kept)
        for match in matches:
            _extend(stretches, match)
        return stretches


def _extend(stretches: list[ChatStretch], match: Match) -> None:
    i, j = (stretches[-1]["left"][1], stretches[-1]["right"][1]) if stretches else (0, 0)
    left_end = i + 1 if match.left else i
    right_end = j + 1 if match.right else j
    stretch = ChatStretch(kind="unpaired", left=(i, left_end), right=(j, right_end))
    if match.same:
        stretch["kind"] = "same"
    elif match.left and match.right:
        stretch["kind"] = "replaced"
        stretch["paths"] = cast(list[PathChange], match.parts[:MOST_PATHS])
    if stretches and stretches[-1]["kind"] == stretch["kind"] != "replaced":
        earlier = stretches.pop()
        stretch["left"], stretch["right"] = (earlier["left"][0], left_end), (earlier["right"][0], right_end)
    stretches.append(stretch)


def _messages(run: Run, items: list[Ref]) -> list[Message] | None:
    if any(run.table.kind(item) != "message" for item in items):
        return None
    return [run.table.parsed(item) for item in items]


def _is_tool_result(run: Run, item: Ref) -> bool:
    return "tool_call_id" in run.table.parsed(item)


def _has_call_for_each_result(messages: list[Message]) -> bool:
    return len(answered_calls(messages)) == sum("tool_call_id" in message for message in messages)


class Comparison:
    """Compares snapshots of two runs. Results are cached, so a field that a step did not change costs nothing."""

    def __init__(self, left: Run, right: Run) -> None:
        self.left, self.right = left, right
        self._chats: dict[tuple[str | None, str], ChatMatcher] = defaultdict(lambda: ChatMatcher(left, right))
        self._is_same_value = lru_cache(1024)(lambda one, other: same_refs(left.table, one, right.table, other))
        self._paths = lru_cache(1024)(self._find_paths)

    def frame(self, left_at: int | None, right_at: int | None) -> Frame:
        """Returns the frame for two snapshots. An index is None where that run has no corresponding snapshot."""
        one = None if left_at is None else self.left.at(left_at)
        other = None if right_at is None else self.right.at(right_at)
        sections: list[FrameSection]
        if one and other:
            sections = [*self._settings(one, other), *self._fields(one, other), *self._failures(one, other)]
        else:
            sections = [{"title": "", "rows": [[_unmatched_cell(one), _unmatched_cell(other)]]}]
        return {
            "headings": [_heading(self.left, one), _heading(self.right, other)],
            "sections": sections,
            "indexes": [left_at, right_at],
        }

    def label(self, left_at: int | None, right_at: int | None) -> str:
        """Returns the slider's label for two snapshots."""
        places = (self.left, left_at), (self.right, right_at)
        return " | ".join(dict.fromkeys(label_of(run.at(at)) for run, at in places if at is not None))

    def differing_fields(self, one: Snapshot, other: Snapshot) -> list[str]:
        return [name for name in one.state | other.state if self._compare(one, other, name)[0]]

    def _compare(self, one: Snapshot, other: Snapshot, name: str) -> tuple[bool, ChatMatcher | None]:
        """Returns whether the field differs, and its matcher if it holds messages."""
        old, new = one.state.get(name), other.state.get(name)
        if old == new:
            return False, None
        if _are_chats((self.left.table, old), (self.right.table, new)):
            matcher = self._chats[one.task, name]
            is_same = matcher.match(old or EMPTY_LIST, new or EMPTY_LIST)
            if is_same is not None:
                return not is_same, matcher
        return not (old and new and self._is_same_value(old, new)), None

    def _settings(self, one: Snapshot, other: Snapshot) -> list[FrameSection]:
        add = self.left.table.add_json
        return [
            {"title": f"{name} differs", "rows": [[{"value": add(old)}, {"value": add(new), "mark": "changed"}]]}
            for name, (old, new) in differing_settings(Side(self.left, one), Side(self.right, other)).items()
            if name != "graph"
        ]

    def _fields(self, one: Snapshot, other: Snapshot) -> list[FrameSection]:
        sections: list[FrameSection] = []
        alike: list[list[Cell]] = []
        for name in one.state | other.state:
            old, new = one.state.get(name), other.state.get(name)
            differs, matcher = self._compare(one, other, name)
            if differs and matcher:
                section = FrameSection(title=name, rows=[])
                section["chats"] = {
                    "left": old or EMPTY_LIST,
                    "right": new or EMPTY_LIST,
                    "stretches": matcher.stretches(),
                }
                sections.append(section)
            elif differs:
                sections.append({"title": name, "rows": [self._values(old, new)]})
            elif old and new:
                alike.append([{"value": ref, "label": name, "folded": True} for ref in (old, new)])
        if alike:
            sections.append({"title": "The same on both sides", "rows": alike})
        return sections

    def _values(self, old: Ref | None, new: Ref | None) -> list[Cell]:
        cells = [_value_cell(self.left.table, old), _value_cell(self.right.table, new)]
        if new:
            cells[1]["mark"] = "changed"
        if old and new:
            cells[1]["paths"] = self._paths(old, new)
        return cells

    def _find_paths(self, old: Ref, new: Ref) -> Ref:
        before, after = self.left.view(old), self.right.view(new)
        if not isinstance(before, dict | list) or type(before) is not type(after):
            return EMPTY_LIST
        return self.left.table.add_json(path_changes_in(before, after)[:MOST_PATHS])

    def _failures(self, one: Snapshot, other: Snapshot) -> list[FrameSection]:
        ends = self.left.failure_after(one.index), self.right.failure_after(other.index)
        if not any(ends):
            return []
        row = [Cell(error=f"{end.type}: {end.message}") if end else Cell() for end in ends]
        return [{"title": "The next step", "rows": [row]}]


def changed_alike(one: Snapshot, other: Snapshot, name: str) -> bool:
    """Returns whether two steps did the same to a field: both left it alone, or added and removed the same items."""
    changes = [next((change for change in side.changes if change.field == name), None) for side in (one, other)]
    if changes[0] is None or changes[1] is None:
        return changes[0] is changes[1]
    old, new = _moved_items(one.table, changes[0]), _moved_items(other.table, changes[1])
    return old is not None and same(old, new)


def _moved_items(table: Values, change: Change) -> list[list[object]] | None:
    before, after = change.before or EMPTY_LIST, change.after or EMPTY_LIST
    if table.kind(before) != "list" or table.kind(after) != "list":
        return None
    return [[table.view(item) for item in items] for items in table.delta(before, after)]


def _are_chats(*sides: tuple[Values, Ref | None]) -> bool:
    are_lists = all(ref is None or table.kind(ref) == "list" for table, ref in sides)
    return are_lists and any(table.is_messages(ref) for table, ref in sides)


def _heading(run: Run, snapshot: Snapshot | None) -> str:
    return " · ".join(filter(None, [run.graph, branch_name(run), describe_snapshot(snapshot)]))


def _unmatched_cell(snapshot: Snapshot | None) -> Cell:
    if snapshot is None:
        return {"note": "This run has no corresponding snapshot."}
    return {"stack": [{"value": ref, "label": name} for name, ref in snapshot.state.items()]}


def _value_cell(table: Values, ref: Ref | None) -> Cell:
    return {"value": ref, "label": class_of(table, ref)} if ref else {"note": "absent"}


def result_cell(table: Values, result: ReducerResult) -> Cell:
    """Returns the cell that shows a reducer's result, and adds the cell's values to `table`."""
    if result.error:
        return {"error": result.error}
    if not any(result.is_message):
        return {"value": table.add_json(result.value)}
    cells: list[Cell] = []
    for item, is_message, mark in zip(result.value, result.is_message, result.marks, strict=True):
        if is_message:
            cells.append({"message": table.add_leaf(Node("message", dumps(item))), "mark": mark or ""})
        else:
            cells.append({"value": table.add_json(item), "label": "not a message"})
    if result.removed:
        cells.append({"note": f"Removed: {', '.join(result.removed)}"})
    return {"stack": cells}


def differing_lines(one: str, other: str) -> list[str]:
    """Returns the lines of code in which two source files differ, or [] if there are more than a few."""
    lines = [line for line in difflib.ndiff(_code(one), _code(other)) if line[0] in "+-"]
    return lines if one and other and len(lines) <= _MOST_LINES else []


def _code(source: str) -> list[str]:
    """Returns the lines of a source file without its docstring, its imports and its GUIDE."""
    try:
        body = module_tree(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    lines = source.splitlines()
    kept = [
        node
        for node in body
        if not isinstance(node, ast.Import | ast.ImportFrom)
        and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        and not lines[node.lineno - 1].startswith("GUIDE")
    ]
    return [line.strip() for node in kept for line in lines[node.lineno - 1 : node.end_lineno] if line.strip()]
