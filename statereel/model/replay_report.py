"""Checks that a run can be replayed, finds where a replay first differs from it, and puts that into words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from statereel.errors import Refused
from statereel.model.allowed_differences import DifferenceRules
from statereel.model.calls import HttpCall
from statereel.model.compare import AlignedRow, Difference, Side, align, differences
from statereel.model.continuation import was_opened
from statereel.model.equality import as_sent
from statereel.model.json_output import difference_json
from statereel.model.json_text import brief
from statereel.model.long_term_store import place_name, place_of
from statereel.model.misses import call_phrase, parts_between, parts_text
from statereel.model.records import Snapshot, Task, parent_of
from statereel.model.run import Run
from statereel.model.values import Ref

Json = dict[str, Any]
_MOST_SHOWN = 20

OLDER_RECORDING = (
    "This run was recorded before statereel kept a node's HTTP requests, its readings of the clock and all of a "
    "model's parameters. A parameter that it lacks is not compared. Record it again to have all of that replayed."
)


def check_replayable(old: Run, with_models: bool) -> None:
    """Refuses a run that cannot be replayed as a whole. `with_models` says that model replies are needed too."""
    if old.view_only:
        raise Refused(f"Run {old.id} is view-only, so it cannot be replayed. {old.view_only}")
    if was_opened(old):
        raise Refused(
            f"Run {old.id} was read from saved data, which does not hold all that a replay needs. Continue from one "
            "of its snapshots instead: statereel continue RUN --at N --graph TARGET."
        )
    old.at()  # refuses a run with no snapshot
    if with_models and not all(item.keeps_calls for item in old.invocations if item.kind != "attach"):
        older = (item for item in old.snapshots if not old.invocations[item.invocation].keeps_calls)
        if any(task.calls for snapshot in older for task in snapshot.tasks):
            raise Refused(
                f"Run {old.id} was recorded before statereel kept the model's replies. Record it again, or replay "
                "only its tools: statereel replay RUN --replay tools."
            )


def is_older_recording(run: Run) -> bool:
    """Returns whether the run was recorded before statereel kept HTTP requests and clock readings."""
    return any(item.clock is None for item in run.invocations if item.kind not in ("attach", "open"))


def first_differences(old: Run, new: Run, rules: DifferenceRules) -> list[Json]:
    """Returns the changes of the first snapshot that differs, each with its index `at`, a `step` and a `diff`.

    Besides its state, a step can differ in the `(calls)` that it makes and in its writes to the `(store)`. A run can
    differ in its `(interrupts)`.
    """
    skipped = _inside_tools(old)
    has_missed = bool(new.snapshots and new.miss_at(len(new.snapshots) - 1))
    for row in align(old, new):
        left, right = row.left, row.right
        if not row.moved[1] and left:
            if has_missed or _is_within(left.task, skipped) or (left.edit and left.edit.origin == "fork"):
                continue
        elif not row.moved[0] and right and right.task and left is None:
            continue  # any difference will show in the parent graph's state
        if found := _in_the_step(rules, Side(old, left), Side(new, right), row):
            return found
    return list(_in_the_interrupts(rules, old, new))[:1]


def _inside_tools(run: Run) -> set[str]:
    """Returns the namespaces of the subgraph calls inside tools. A replayed tool does not make those calls."""
    if not any(item.task for item in run.outline):
        return set()
    tasks = run.all_tasks()
    return {namespace for task in tasks for tool in task.tools for namespace in tool.entered}


def _is_within(task: str | None, namespaces: set[str]) -> bool:
    return task is not None and (task in namespaces or _is_within(parent_of(task), namespaces))


def _in_the_step(rules: DifferenceRules, left: Side, right: Side, row: AlignedRow) -> list[Json]:
    if (left.snapshot is None or right.snapshot is None) and not all(row.moved) and _is_inner(left, right):
        return []
    snapshot = right.snapshot if row.moved[1] else left.snapshot
    assert snapshot is not None
    rules.sources_in_step = [
        source for task in (left.snapshot.tasks if left.snapshot else ()) for source in task.readings
    ]
    found = list(_in_the_state(rules, left, right, snapshot.index))
    if not found and left.snapshot and row.moved[0]:
        now = right.snapshot.tasks if right.snapshot and row.moved[1] else []
        found = [
            *_in_the_calls(left.snapshot, now),
            *_in_the_store(rules, left, right.run, now, snapshot.index),
        ]
    step = snapshot.story if row.moved[1] else f"{snapshot.story}, which only the recording has"
    return [change | {"at": snapshot.index, "step": step} for change in found]


def _is_inner(left: Side, right: Side) -> bool:
    """Returns whether either side is inside a subgraph call. If only one run made that call, it is not compared."""
    return any(side.snapshot and side.snapshot.task for side in (left, right))


def _differs(
    rules: DifferenceRules, old: Run, one: Ref | None, new: Run, other: Ref | None, name: str, at: int
) -> bool:
    allowed = [] if one == other else rules.between(old.table, one, new.table, other, name)
    rules.note(at, name, allowed or [])
    return allowed is None


def _in_the_state(rules: DifferenceRules, left: Side, right: Side, at: int) -> Iterator[Json]:
    names = [
        name
        for name in {**left.state, **right.state}
        if _differs(rules, left.run, left.state.get(name), right.run, right.state.get(name), name, at)
    ]
    detailed = {item.field: item for item in differences(left, right)} if names else {}
    for name in names:
        difference = detailed.get(name) or Difference(name, left.state.get(name), right.state.get(name))
        views = [{name: side.run.view(side.state[name])} if name in side.state else {} for side in (left, right)]
        diff = parts_between(*map(as_sent, views)) or parts_between(*views)
        yield difference_json(left, right, difference) | {"diff": diff}


def _change(name: str, before: Any, after: Any) -> Json:
    """Returns a change for something that is not a field of the state, such as `(calls)`."""
    empty: Json = {"reducer": None, "added": [], "replaced": [], "removed": []}
    diff = parts_between({name: before}, {name: after})
    return {"field": name, **empty, "before": before, "after": after, "diff": diff}


def _in_the_calls(then: Snapshot, now: list[Task]) -> Iterator[Json]:
    """Yields a change if the step no longer makes a recorded call. A new or changed call is a miss instead."""
    if any(task.reused or task.cached for task in (*then.tasks, *now)) or any(task.attempts[1:] for task in then.tasks):
        return

    made = [
        f"{task.node} {call_phrase(call)}"
        for task in then.tasks
        for call in task.all_calls
        if call.within is None and not (isinstance(call, HttpCall) and _may_be_cached(then, call))
    ]
    made_now = (f"{task.node} {call_phrase(call)}" for task in now for call in task.all_calls)
    if made and (gone := Counter(made) - Counter(made_now)):
        yield _change("(calls)", list(gone.elements()), [])


def _may_be_cached(snapshot: Snapshot, call: HttpCall) -> bool:
    """Returns whether a client may skip this request because it has cached the download or the login token."""
    table = snapshot.table
    is_a_login = call.response is not None and table.view(call.response).get("withheld")
    return bool(is_a_login) or table.view(call.request)["method"] in ("GET", "HEAD")


def _in_the_store(rules: DifferenceRules, left: Side, new: Run, now: list[Task], at: int) -> Iterator[Json]:
    assert left.snapshot is not None
    then = left.snapshot.tasks
    if any(task.reused or task.cached for task in (*then, *now)):
        return
    own = [[use for task in tasks for use in task.store if use.is_write and use.tool is None] for tasks in (then, now)]
    if not any(own) or not all(use.order for use in own[0]):  # an older recording does not tell a tool's writes apart
        return
    before, after = [
        {place_name(place_of(use)): run.view(use.value) for use in writes}
        for run, writes in zip((left.run, new), own, strict=True)
    ]
    allowed = rules.between_data(before, after, "(store)")
    rules.note(at, "(store)", allowed or [])
    if allowed is None:
        yield _change("(store)", before, after)


def _in_the_interrupts(rules: DifferenceRules, old: Run, new: Run) -> Iterator[Json]:
    """Yields a change for each set of interrupts that differs from the one the recording raised at that point."""
    asked = [
        [
            unfinished
            for unfinished in run.unfinished_steps
            if unfinished.interrupts and not unfinished.error and not unfinished.is_carried
        ]
        for run in (old, new)
    ]
    if len(asked[0]) != len(asked[1]):  # one was asked before the recording began, or only in another try
        asked = [
            unfinished_steps[-1:] if run.interrupts else []
            for run, unfinished_steps in zip((old, new), asked, strict=True)
        ]
    for then, now in zip(*asked, strict=False):
        before, after = [
            [run.view(item.value) for item in sorted(unfinished.interrupts, key=lambda item: (item.node, item.value))]
            for run, unfinished in ((old, then), (new, now))
        ]
        allowed = rules.between_data(before, after, "(interrupts)")
        rules.note(now.last, "(interrupts)", allowed or [])
        if allowed is None:
            yield _change("(interrupts)", before, after) | {"at": now.last, "step": "the question that it asks"}


def allowed_differences_text(excused: list[Json]) -> str:
    """Formats the allowed differences for the terminal."""
    lines = [
        f"  snapshot {item['at']}, {item['field']}: {brief(item['before'], 60)} is now {brief(item['after'], 60)} "
        f"({item['why']})"
        for item in excused[:_MOST_SHOWN]
    ]
    more = [f"  and {len(excused) - _MOST_SHOWN} more, which --json lists"] if excused[_MOST_SHOWN:] else []
    return "\n".join(["Allowed differences:", *lines, *more])


def replay_report(old: Run, new: Run, found: list[Json]) -> str:
    """Returns the text that says how a replay differs from the recording. It is empty if they are the same."""
    paragraphs = []
    if found:
        at, step = found[0]["at"], found[0]["step"]
        what = "The run" if found[0]["field"].startswith("(") else "The state"
        paragraphs.append(f"{what} first differs at snapshot {at} ({step}): - was, + is now")
        paragraphs += [parts_text(change["diff"]) or f"  {change['field']} is of another type" for change in found]
    if new.error and not (old.error and old.error.traceback and old.error.type == new.error.type):
        paragraphs.append(f"{new.error.type}{f' in {new.error.node}' if new.error.node else ''}: {new.error.message}")
    elif old.status != new.status and old.status not in ("stopped", "running"):
        paragraphs.append(f"It ends as {new.status}, and the recording as {old.status}.")
    elif old.status == "paused" and len(old.interrupts) != len(new.interrupts):
        paragraphs.append(
            f"It ends with {len(new.interrupts)} question(s), and the recording with {len(old.interrupts)}."
        )
    return "\n".join(paragraphs)
