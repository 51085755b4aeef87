"""Values and differences as the cells that components/player/sides.js draws."""

import ast
import difflib
from itertools import groupby
from typing import Any

from statereel.model.compare import Difference, Match, Side, differences, settings_of
from statereel.model.diff import MOST_PATHS, path_changes_in
from statereel.model.messages import text_of
from statereel.model.requests import ReducerResult
from statereel.model.values import Ref, Values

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
    sections: list[dict[str, Any]] = [
        {"title": f"{name} differs", "rows": [[{"value": old}, {"value": new, "mark": "changed"}]]}
        for (name, old), new in zip(settings_of(left).items(), settings_of(right).values(), strict=True)
        if old != new and name != "graph"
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


def _rows(left: Side, right: Side, item: Difference) -> list[list[Cell | None]]:
    if item.matches is not None:
        rows: list[list[Cell | None]] = []
        for same, group in groupby(item.matches, lambda match: match.same):
            matches = list(group)
            if same and len(matches) > 3:
                rows.append([{"note": f"{len(matches) - 2} more that are the same"}] * 2)
            rows += map(_match_row, matches[-2:] if same and len(matches) > 3 else matches)
        return rows
    old, new = left.run.view(item.left), right.run.view(item.right)
    nested = isinstance(old, dict | list) and type(old) is type(new)
    changed = {"value": new, "mark": "changed", "paths": path_changes_in(old, new)[:MOST_PATHS] if nested else []}
    return [[{"value": old} if item.left else {"note": "absent"}, changed if item.right else {"note": "absent"}]]


def _match_row(match: Match) -> list[Cell | None]:
    mark = None if match.same else "replaced" if match.left else "added"
    return [
        (match.left and {"message": match.left, "mark": None if match.right else "removed"}) or None,
        (match.right and {"message": match.right, "mark": mark, "before": None if match.same else match.left}) or None,
    ]


def differing_lines(one: str, other: str) -> list[str]:
    """How two sources differ in their code, if only by a few lines."""
    lines = [line for line in difflib.ndiff(_code(one), _code(other)) if line[0] in "+-"]
    return lines if one and other and len(lines) <= _MOST_LINES else []


def _code(source: str) -> list[str]:
    """Less the docstring, the imports and the guide."""
    try:
        body = ast.parse(source).body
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
