"""Values and differences as the cells that components/player/sides.js draws."""

import ast
import difflib
from itertools import groupby, zip_longest
from typing import Any

from statereel.model.compare import Difference, Match, Side, differences, differing_settings
from statereel.model.diff import MOST_PATHS, path_changes_in
from statereel.model.messages import text_of
from statereel.model.requests import ReducerResult
from statereel.model.sameness import class_of
from statereel.model.values import Ref, Values
from statereel.parsing import module_tree

Cell = dict[str, Any]
_LAST_MESSAGES = 5
_MOST_LINES = 4


def _start(text: str) -> str:
    return text[:60] + "…" * (len(text) > 60) or "(no text)"


def value_cell(table: Values, ref: Ref) -> Cell:
    if not table.is_messages(ref):
        return {"value": table.view(ref)}
    items = table.items(ref)
    shown = [table.parsed(item) for item in items[-_LAST_MESSAGES:] if table.kind(item) == "message"]
    earlier = [f"… {len(items) - len(shown)} earlier"] * (len(items) > len(shown))
    return {"value": "\n".join([*earlier, *(f"{m['type']}: {_start(text_of(m['content']))}" for m in shown)])}


def result_cell(result: ReducerResult) -> Cell:
    if result.error:
        return {"error": result.error}
    if not any(result.is_message):
        return {"value": result.value}
    cells = [
        {"message": item, "mark": mark} if is_message else {"value": item, "label": "not a message"}
        for item, is_message, mark in zip(result.value, result.is_message, result.marks, strict=True)
    ]
    return {"stack": [*cells, *([{"note": f"Gone: {', '.join(result.removed)}"}] if result.removed else [])]}


def comparison(left: Side, right: Side) -> list[dict[str, Any]]:
    if left.snapshot is None or right.snapshot is None:
        return [{"title": "", "rows": [[_alone(left), _alone(right)]]}]
    sections: list[dict[str, Any]] = [
        {"title": f"{name} differs", "rows": [[{"value": old}, {"value": new, "mark": "changed"}]]}
        for name, (old, new) in differing_settings(left, right).items()
        if name != "graph"
    ]
    found = differences(left, right)
    sections += [{"title": item.field, "rows": _rows(left, right, item)} for item in found]
    same = [name for name in left.state if name in right.state and name not in {item.field for item in found}]
    if same:
        cells = [
            [value_cell(side.run.table, side.state[name]) | {"label": name} for side in (left, right)] for name in same
        ]
        sections.append({"title": "The same on both sides", "rows": cells})
    ends = [side.run.failure_after(side.snapshot.index) if side.snapshot else None for side in (left, right)]
    if any(ends):
        sections.append(
            {
                "title": "The next step",
                "rows": [[{"error": f"{end.type}: {end.message}"} if end else None for end in ends]],
            }
        )
    return sections


def _alone(side: Side) -> Cell:
    if side.snapshot is None:
        return {"note": "This run has nothing that corresponds."}
    return {"stack": [value_cell(side.run.table, ref) | {"label": name} for name, ref in side.state.items()]}


def _rows(left: Side, right: Side, item: Difference) -> list[list[Cell | None]]:
    if item.matches is not None:
        return _message_rows(item.matches)
    old, new = (_whole(side.run.table, ref) for side, ref in ((left, item.left), (right, item.right)))
    if item.right:
        new["mark"] = "changed"
    if isinstance(old.get("value"), dict | list) and type(old["value"]) is type(new.get("value")):
        new["paths"] = path_changes_in(old["value"], new["value"])[:MOST_PATHS]
    return [[old, new]]


def _whole(table: Values, ref: Ref | None) -> Cell:
    return {"value": table.view(ref), "label": class_of(table, ref)} if ref else {"note": "absent"}


def _message_rows(matches: list[Match]) -> list[list[Cell | None]]:
    rows: list[list[Cell | None]] = []
    for (same, paired), group in groupby(matches, lambda match: (match.same, bool(match.left and match.right))):
        stretch = list(group)
        if not paired:
            gone: list[Cell] = [{"message": match.left, "mark": "removed"} for match in stretch if match.left]
            came: list[Cell] = [{"message": match.right, "mark": "added"} for match in stretch if match.right]
            rows += map(list, zip_longest(gone, came))
            continue
        if same and len(stretch) > 3:
            rows.append([{"note": f"{len(stretch) - 2} more that are the same"}] * 2)
            stretch = stretch[-2:]
        for match in stretch:
            marks = {} if same else {"mark": "replaced", "before": match.left, "paths": match.parts[:MOST_PATHS]}
            rows.append([{"message": match.left}, {"message": match.right, **marks}])
    return rows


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
