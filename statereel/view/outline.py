"""Builds the player's outline of a run.

`outline_payload` has one entry for each snapshot and is sent first. `overview` reads the whole run to add labels,
turns, costs and the size of the message history, and is sent afterwards.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NotRequired, TypedDict

from statereel.compat.names import is_middleware_node
from statereel.model.messages import Message, calls_of, text_of
from statereel.model.records import Change, Snapshot, SnapshotSource, Task, parent_of
from statereel.model.run import Outline, Run
from statereel.model.run_names import edit_name
from statereel.model.values import Ref, Values, excerpt
from statereel.view.request_cuts import RequestCut, RequestCuts
from statereel.view.snapshot_payload import EditMark

_MOST_CALLS = 2_000
"""The subgraph calls of a run that are looked up.

Later ones are named by their node, so that a long run opens quickly.
"""
_PROMPT_WIDTH = 80
MOST_READ = 10_000
"""A run with more snapshots is only sampled, because reading all of it would hold up the app."""
_SAMPLES = 100
_MOST_PROMPTS = 500


class OutlineEntry(TypedDict):
    """What the outline knows of a snapshot."""

    source: SnapshotSource
    path: NotRequired[list[str]]
    names: NotRequired[list[str]]
    """For each node of `path`, the name of the graph that it called, or ""."""
    task: NotRequired[str]
    parent: NotRequired[str]
    sends: NotRequired[list[int | None]]
    nodes: NotRequired[list[str]]
    edit: NotRequired[EditMark]


class OutlinePayload(TypedDict):
    """The outline from snapshot `since` on. Snapshots that look alike share one entry."""

    since: int
    entries: list[OutlineEntry]
    order: list[int]
    """For each snapshot, the position of its entry in `entries`."""


class Cost(TypedDict):
    """Time and tokens. A key is missing if that figure was not recorded."""

    ms: NotRequired[float]
    tokens: NotRequired[int]


class StepSummary(Cost):
    """The label and the cost of one snapshot. `isQuiet` marks a middleware step that did nothing."""

    label: NotRequired[str]
    isReplayed: NotRequired[bool]
    isQuiet: NotRequired[bool]


class SpanSummary(Cost):
    """Summarises a turn or one subgraph call. A span begins at an input, or at the first snapshot of its namespace."""

    prompt: str


class HistoryCut(TypedDict):
    """A snapshot with fewer messages than the one before it, or one whose request was cut while the state was not."""

    at: int
    before: int
    after: int
    request: NotRequired[RequestCut]
    """If this is set, `before` counts the messages in the node's state, and `after` those in its request."""


class Overview(TypedDict):
    """The labels, costs and history sizes of a whole run. If `isSampled`, it has no costs and no steps."""

    isSampled: bool
    cost: Cost
    steps: list[StepSummary]
    """One for each snapshot, in order."""
    spans: dict[int, SpanSummary]
    """Keyed by the index of the span's first snapshot."""
    sizes: list[tuple[int, int]]
    """Pairs of a snapshot index and the number of messages that the top-level graph has from there on."""
    cuts: list[HistoryCut]


def outline_payload(run: Run, since: int) -> OutlinePayload:
    """Returns the outline of the snapshots from index `since` on."""
    entries: list[OutlineEntry] = []
    positions: dict[Outline, int] = {}
    order = []
    called = CalledGraphs(run) if any(item.task for item in run.outline[since:]) else None
    for index, item in enumerate(run.outline[since:], since):
        position = positions.get(item)
        if position is None:
            position = len(entries)
            entries.append(_entry(item))
            if called and called.by_call and any(names := called.names(item.task, len(item.path))):
                entries[-1]["names"] = names
            if item.has_edit and (edit := run.snapshots[index].edit):
                entries[-1]["edit"] = {"label": edit.label, "summary": edit.summary, "origin": edit.origin}
            else:
                positions[item] = position
        order.append(position)
    return {"since": since, "entries": entries, "order": order}


def _entry(item: Outline) -> Any:
    entry = {
        "source": item.source,
        "path": item.path,
        "task": item.task,
        "parent": parent_of(item.task),
        "sends": item.sends,
        "nodes": item.nodes,
    }
    return {key: value for key, value in entry.items() if value}


class CalledGraphs:
    """Finds the subgraphs that were chosen at run time. Only the snapshots of a call record which graph it was."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.by_call: dict[str, Ref] = {}
        """The graph's ref for each subgraph namespace."""
        first_indexes: dict[str, int] = {}
        for index, item in enumerate(run.outline):
            if item.task and len(first_indexes) < _MOST_CALLS:
                first_indexes.setdefault(item.task, index)
        for task, index in first_indexes.items():
            if not self._is_a_node(run.outline[index]) and (ref := run.snapshots[index].graph):
                self.by_call[task] = ref

    def _is_a_node(self, item: Outline) -> bool:
        graph = self._run.target_info(self._run.invocations[item.invocation]).graph.inside(list(item.path[:-1]))
        node = graph.find_node(item.path[-1]) if graph and item.path else None
        return bool(node and node.is_graph)

    def names(self, task: str | None, depth: int) -> list[str]:
        """Returns the name of each graph on the path to a call, outermost first, with "" for one that has no name."""
        if task is None or depth == 0:
            return [""] * depth
        name = self._run.info(self.by_call[task]).graph.name if task in self.by_call else ""
        return [*self.names(parent_of(task), depth - 1), name]


def overview(run: Run) -> Overview:
    """Summarises a whole run for the outline and the timeline."""
    return _sampled(run) if len(run.snapshots) > MOST_READ else _read_whole(run)


@dataclass
class _Sum:
    """Adds up the cost of a step, a span or the run. Tokens also count towards the spans `around` it."""

    around: "_Sum | None" = None
    ms: float | None = None
    tokens: int = 0
    has_gaps: bool = False

    def add(self, tasks: list[Task]) -> None:
        """Adds the tasks of one step. They ran in parallel, and their time includes that of their subgraphs."""
        ran = [task for task in tasks if not task.reused]  # a reused task was counted in the unfinished step
        times = [sum(attempt.ms for attempt in task.attempts) for task in ran if task.attempts]
        if times:
            self.ms = (self.ms or 0) + max(times)
        tokens = sum(_tokens(call.usage) for task in ran for call in task.calls if call.usage)
        holder: _Sum | None = self
        while holder:
            holder.tokens += tokens
            holder = holder.around

    @property
    def cost(self) -> Cost:
        cost = Cost()
        if self.ms is not None and not self.has_gaps:
            cost["ms"] = round(self.ms, 1)
        if self.tokens and not self.has_gaps:
            cost["tokens"] = self.tokens
        return cost


def _tokens(usage: dict[str, int]) -> int:
    return usage.get("total_tokens") or usage.get("input_tokens", 0) + usage.get("output_tokens", 0)


def _read_whole(run: Run) -> Overview:
    pending_tasks: dict[int, list[list[Task]]] = {}
    for unfinished in run.unfinished_steps:
        for step in unfinished.steps:
            if not step.carried:
                pending_tasks.setdefault(step.at, []).append(step.tasks)
    sums: dict[int, _Sum] = {}
    prompts: dict[int, str] = {}
    latest: dict[str | None, _Sum] = {}
    turns: list[_Sum] = []
    steps: list[StepSummary] = []
    sizes: dict[str | None, list[tuple[int, int]]] = {}
    request_cuts = RequestCuts(run.table)
    for snapshot in run.snapshots:
        index, namespace = snapshot.index, snapshot.task
        if snapshot.source == "input" or namespace not in latest:
            around = (latest.get(parent_of(namespace)) or latest.get(None)) if namespace else None
            sums[index] = latest[namespace] = _Sum(around)
            prompts[index] = _prompt_of(run, snapshot) if snapshot.source == "input" else ""
            if around is None:
                turns.append(sums[index])
        for tasks in (snapshot.tasks, *pending_tasks.get(index, [])):
            latest[namespace].add(tasks)
        if snapshot.source == "step" and run.invocations[snapshot.invocation].kind == "open" and not snapshot.tasks:
            latest[namespace].has_gaps = True
        steps.append(_step(snapshot))
        sizes.setdefault(namespace, []).append((index, _history_size(snapshot)))
        request_cuts.see(snapshot, [task for tasks in pending_tasks.get(index, []) for task in tasks])
    cuts = {at: HistoryCut(at=at, before=held, after=sent, request=cut) for at, held, sent, cut in request_cuts.found}
    cuts |= {cut["at"]: cut for series in sizes.values() for cut in _cuts(run, series)}
    return Overview(
        isSampled=False,
        cost=_total(turns).cost,
        steps=steps,
        spans={index: {"prompt": prompts[index], **item.cost} for index, item in sums.items()},
        sizes=_where_changed(sizes.get(None, [])),
        cuts=[cuts[at] for at in sorted(cuts)],
    )


def _total(turns: list[_Sum]) -> _Sum:
    times = [turn.ms for turn in turns if turn.ms is not None]
    return _Sum(
        ms=sum(times) if times else None,
        tokens=sum(turn.tokens for turn in turns),
        has_gaps=any(turn.has_gaps for turn in turns),
    )


def _step(snapshot: Snapshot) -> StepSummary:
    own = _Sum()
    own.add(snapshot.tasks)
    step: StepSummary = {**own.cost}
    if label := step_label(snapshot):
        step["label"] = label
    if any(call.answered in ("recorded", "borrowed") for task in snapshot.tasks for call in task.all_calls):
        step["isReplayed"] = True
    if _is_quiet(snapshot):
        step["isQuiet"] = True
    return step


def _where_changed(sizes: list[tuple[int, int]]) -> list[tuple[int, int]]:
    return sizes[:1] + [now for earlier, now in pairwise(sizes) if now[1] != earlier[1]]


def _cuts(run: Run, sizes: list[tuple[int, int]]) -> Iterable[HistoryCut]:
    for (_, before), (at, after) in pairwise(sizes):
        item = run.outline[at]
        starts_afresh = item.source == "input" and (item.task or run.invocations[item.invocation].is_from_nothing)
        if after < before and not starts_afresh:
            yield HistoryCut(at=at, before=before, after=after)


def _sampled(run: Run) -> Overview:
    """Summarises a long run from its latest prompts and from samples of the history's size.

    Where the history shrank between two samples, a binary search finds the step that did it.
    """
    own = run.indexes_in(None, len(run.snapshots))
    outline = run.outline
    inputs = [index for index in own if outline[index].source == "input"]
    found: dict[int, int] = {}

    def size(position: int) -> int:
        if position not in found:
            found[position] = _history_size(run.snapshots[own[position]])
        return found[position]

    cuts: list[HistoryCut] = []
    samples = sorted({(len(own) - 1) * i // _SAMPLES for i in range(_SAMPLES + 1)}) if own else []
    for low, high in pairwise(samples):
        if size(low) <= size(high):
            continue
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if size(middle) < size(low) else (middle, high)
        cuts += _cuts(run, [(own[low], size(low)), (own[high], size(high))])
    return Overview(
        isSampled=True,
        cost=Cost(),
        steps=[],
        spans={index: {"prompt": _prompt_of(run, run.snapshots[index])} for index in inputs[-_MOST_PROMPTS:]},
        sizes=_where_changed([(own[position], found[position]) for position in sorted(found)]),
        cuts=cuts,
    )


def step_label(snapshot: Snapshot) -> str:
    """Returns a label such as "model → task ×3" or "tools: search", or "" if the node names say enough."""
    if snapshot.edit:
        return f"you: {edit_name(snapshot)}" if snapshot.edit.origin == "person" else snapshot.edit.summary
    if snapshot.source == "input":
        return ""
    nodes = ", ".join(dict.fromkeys(snapshot.nodes))
    ran = [tool.name for task in snapshot.tasks for tool in task.tools if tool.within is None]
    if ran:
        return f"{nodes}: {_counted(ran)}"
    new = [message for change in snapshot.changes for message in _appended(snapshot.table, change)]
    if new and calls_of(new[-1]):
        return f"{nodes} → {_counted(str(call.get('name')) for call in calls_of(new[-1]))}"
    if new and all(message.get("type") == "tool" and message.get("name") for message in new):
        return f"{nodes}: {_counted(message['name'] for message in new)}"  # an imported thread has only the results
    return ""


def _counted(names: Iterable[str]) -> str:
    return ", ".join(name if count == 1 else f"{name} ×{count}" for name, count in Counter(names).items())


def _appended(table: Values, change: Change) -> list[Message]:
    if not (change.after and table.is_messages(change.after)):
        return []
    if change.before and table.kind(change.before) == "list":
        items = table.appended(change.before, change.after) or []
    else:
        items = table.items(change.after)
    return [table.parsed(item) for item in items if table.kind(item) == "message"]


def _prompt_of(run: Run, snapshot: Snapshot) -> str:
    """Returns the prompt of an input snapshot: its last message, else the prompt field, else the first field set."""
    table, graph = snapshot.table, run.graph_at(snapshot)
    given = {change.field: change.writes[-1].value if change.writes else change.after for change in snapshot.changes}
    texts = [_last_message_text(table, ref) for ref in given.values() if ref]
    # Tuples and dicts become messages only when the reducer merges them.
    texts += [_last_message_text(table, change.after) for change in snapshot.changes if change.after]
    if graph and (ref := given.get(graph.prompt_field or "")) and table.kind(ref) == "json":
        texts.append(text_of(table.parsed(ref)))
    texts += [f"{name}={excerpt(table, ref, _PROMPT_WIDTH)}" for name, ref in list(given.items())[:1]]
    text = " ".join(next(filter(None, texts), "")[: _PROMPT_WIDTH * 10].split())
    return text if len(text) <= _PROMPT_WIDTH else text[: _PROMPT_WIDTH - 1] + "…"


def _last_message_text(table: Values, ref: Ref) -> str:
    last = table.items(ref)[-1] if table.kind(ref) == "list" and table.length(ref) else ref
    return text_of(table.parsed(last).get("content")) if table.kind(last) == "message" else ""


def _is_quiet(snapshot: Snapshot) -> bool:
    """Returns whether this is a middleware step that changed nothing, called nothing and did not interrupt."""
    if snapshot.source != "step" or not snapshot.nodes or not all(map(is_middleware_node, snapshot.nodes)):
        return False
    if any(change.before != change.after for change in snapshot.changes):
        return False
    for task in snapshot.tasks:
        has_stored = any(access.op in ("put", "delete") for access in task.store)
        if has_stored or task.all_calls or task.effects or task.goto or task.handoff or task.ran_before:
            return False
    return True


def _history_size(snapshot: Snapshot) -> int:
    """Returns the length of `messages`, or else of the first field that holds messages."""
    for ref in (snapshot.state.get("messages"), *snapshot.state.values()):
        if ref and snapshot.table.is_messages(ref):
            return snapshot.table.length(ref)
    return 0
