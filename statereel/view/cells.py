"""What components/player/sides.js draws: sheets of cells in columns, which name their values by ref."""

import ast
import difflib
from typing import NotRequired, TypedDict

from statereel.model.jsontext import dumps
from statereel.model.records import Snapshot
from statereel.model.requests import ReducerResult
from statereel.model.values import Node, Ref, Values
from statereel.parsing import module_tree

_MOST_LINES = 4


class Cell(TypedDict):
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
    """A list of PathChange."""


class ChatPair(TypedDict):
    left: Ref
    right: Ref
    stretches: Ref
    """A list of ChatStretch."""


class SheetSection(TypedDict):
    title: str
    rows: list[list[Cell]]
    chats: NotRequired[ChatPair]


class Sheet(TypedDict):
    """All that is shown at one position."""

    headings: list[str]
    sections: list[SheetSection]
    indexes: NotRequired[list[int | None]]
    """Of the snapshot of each run."""
    label: NotRequired[str]
    """A word or two for the slider."""
    caption: NotRequired[str]
    graph: NotRequired[str]
    """Differs between snapshots that different graphs made."""


def story(snapshot: Snapshot | None) -> str:
    if snapshot is None:
        return "nothing at this point"
    send = next((send for send in reversed(snapshot.sends) if send is not None), None)
    worker = "" if send is None else f" · worker {send}"
    return f"snapshot {snapshot.index} · {snapshot.story}{worker}"


def label_of(snapshot: Snapshot) -> str:
    if snapshot.edit:
        return snapshot.edit.label
    return ", ".join(dict.fromkeys(snapshot.nodes)) or snapshot.source


def result_cell(table: Values, result: ReducerResult) -> Cell:
    """Its values are added to the table."""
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
        cells.append({"note": f"Gone: {', '.join(result.removed)}"})
    return {"stack": cells}


def differing_lines(one: str, other: str) -> list[str]:
    """How two sources differ in their code, if only by a few lines."""
    lines = [line for line in difflib.ndiff(_code(one), _code(other)) if line[0] in "+-"]
    return lines if one and other and len(lines) <= _MOST_LINES else []


def _code(source: str) -> list[str]:
    """Less the docstring, the imports and the guide."""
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
