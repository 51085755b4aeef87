"""Any two snapshots of two runs, as a sheet."""

from collections import defaultdict
from functools import lru_cache

from statereel.model.compare import Side, differing_settings
from statereel.model.diff import MOST_PATHS, path_changes_in
from statereel.model.records import Change, Snapshot
from statereel.model.run import Run
from statereel.model.sameness import class_of, same, same_refs
from statereel.model.values import EMPTY_LIST, Ref, Values
from statereel.view.branches import branch_name
from statereel.view.cells import Cell, Sheet, SheetSection, label_of, story
from statereel.view.chats import ChatMatcher


class Comparison:
    """It remembers what it has compared, so that a field which a step left alone costs nothing."""

    def __init__(self, left: Run, right: Run) -> None:
        self.left, self.right = left, right
        self._chats: dict[tuple[str | None, str], ChatMatcher] = defaultdict(lambda: ChatMatcher(left, right))
        self._is_same_value = lru_cache(1024)(lambda one, other: same_refs(left.table, one, right.table, other))
        self._paths = lru_cache(1024)(self._find_paths)

    def sheet(self, left_at: int | None, right_at: int | None) -> Sheet:
        one = None if left_at is None else self.left.at(left_at)
        other = None if right_at is None else self.right.at(right_at)
        sections: list[SheetSection]
        if one and other:
            sections = [*self._settings(one, other), *self._fields(one, other), *self._failures(one, other)]
        else:
            sections = [{"title": "", "rows": [[_alone(one), _alone(other)]]}]
        return {
            "headings": [_heading(self.left, one), _heading(self.right, other)],
            "sections": sections,
            "indexes": [left_at, right_at],
        }

    def label(self, left_at: int | None, right_at: int | None) -> str:
        places = (self.left, left_at), (self.right, right_at)
        return " | ".join(dict.fromkeys(label_of(run.at(at)) for run, at in places if at is not None))

    def differing_fields(self, one: Snapshot, other: Snapshot) -> list[str]:
        return [name for name in one.state | other.state if self._compare(one, other, name)[0]]

    def _compare(self, one: Snapshot, other: Snapshot, name: str) -> tuple[bool, ChatMatcher | None]:
        """Whether the field differs, and its matcher if it holds histories."""
        old, new = one.state.get(name), other.state.get(name)
        if old == new:
            return False, None
        if _are_chats((self.left.table, old), (self.right.table, new)):
            matcher = self._chats[one.task, name]
            is_same = matcher.match(old or EMPTY_LIST, new or EMPTY_LIST)
            if is_same is not None:
                return not is_same, matcher
        return not (old and new and self._is_same_value(old, new)), None

    def _settings(self, one: Snapshot, other: Snapshot) -> list[SheetSection]:
        add = self.left.table.add_json
        return [
            {"title": f"{name} differs", "rows": [[{"value": add(old)}, {"value": add(new), "mark": "changed"}]]}
            for name, (old, new) in differing_settings(Side(self.left, one), Side(self.right, other)).items()
            if name != "graph"
        ]

    def _fields(self, one: Snapshot, other: Snapshot) -> list[SheetSection]:
        sections: list[SheetSection] = []
        alike: list[list[Cell]] = []
        for name in one.state | other.state:
            old, new = one.state.get(name), other.state.get(name)
            differs, matcher = self._compare(one, other, name)
            if differs and matcher:
                section = SheetSection(title=name, rows=[])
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
        cells = [_whole(self.left.table, old), _whole(self.right.table, new)]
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

    def _failures(self, one: Snapshot, other: Snapshot) -> list[SheetSection]:
        ends = self.left.failure_after(one.index), self.right.failure_after(other.index)
        if not any(ends):
            return []
        row = [Cell(error=f"{end.type}: {end.message}") if end else Cell() for end in ends]
        return [{"title": "The next step", "rows": [row]}]


def changed_alike(one: Snapshot, other: Snapshot, name: str) -> bool:
    """Of a field that differs after two steps: whether it merely stayed so, or gained and lost the same items."""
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
    return " · ".join(filter(None, [run.graph, branch_name(run), story(snapshot)]))


def _alone(snapshot: Snapshot | None) -> Cell:
    if snapshot is None:
        return {"note": "This run has nothing that corresponds."}
    return {"stack": [{"value": ref, "label": name} for name, ref in snapshot.state.items()]}


def _whole(table: Values, ref: Ref | None) -> Cell:
    return {"value": ref, "label": class_of(table, ref)} if ref else {"note": "absent"}
