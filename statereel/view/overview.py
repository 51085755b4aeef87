"""What the outline and the timeline say of a whole run: its turns, their cost, and the size of its history."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NotRequired, TypedDict

from statereel.model.records import Snapshot, Task, parent_of
from statereel.model.run import Run
from statereel.view.steps import history_size, is_quiet, prompt_of, step_label

MOST_READ = 10_000
"""A longer run is only sampled: reading it whole would hold up the app."""
_SAMPLES = 100
_MOST_PROMPTS = 500


class Cost(TypedDict):
    """What was not recorded is left out."""

    ms: NotRequired[float]
    tokens: NotRequired[int]


class StepSummary(Cost):
    label: NotRequired[str]
    isReplayed: NotRequired[bool]
    isQuiet: NotRequired[bool]


class SpanSummary(Cost):
    """Of a turn or of one call of a subgraph. Each begins at an input, or at its lane's first snapshot."""

    prompt: str


class Cut(TypedDict):
    """A snapshot with fewer messages than the one before it."""

    at: int
    before: int
    after: int


class Overview(TypedDict):
    isSampled: bool
    cost: Cost
    steps: list[StepSummary]
    """By index."""
    spans: dict[int, SpanSummary]
    """By the index of the first snapshot."""
    sizes: list[tuple[int, int]]
    """An index, and how many messages the graph itself has from there on."""
    cuts: list[Cut]


@dataclass
class _Sum:
    """The cost of a step, a span or the run."""

    around: "_Sum | None" = None
    ms: float | None = None
    tokens: int = 0
    has_gaps: bool = False

    def add(self, tasks: list[Task]) -> None:
        """The tasks of one step. They ran side by side, and their time includes that of their subgraphs."""
        ran = [task for task in tasks if not task.reused]  # a reused one was counted in the step that halted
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


def overview(run: Run) -> Overview:
    return _sampled(run) if len(run.snapshots) > MOST_READ else _whole(run)


def _whole(run: Run) -> Overview:
    unfinished: dict[int, list[list[Task]]] = {}
    for halt in run.halts:
        for step in halt.steps:
            if not step.carried:
                unfinished.setdefault(step.at, []).append(step.tasks)
    sums: dict[int, _Sum] = {}
    prompts: dict[int, str] = {}
    latest: dict[str | None, _Sum] = {}
    turns: list[_Sum] = []
    steps: list[StepSummary] = []
    sizes: dict[str | None, list[tuple[int, int]]] = {}
    for snapshot in run.snapshots:
        index, lane = snapshot.index, snapshot.task
        if snapshot.source == "input" or lane not in latest:
            around = (latest.get(parent_of(lane)) or latest.get(None)) if lane else None
            sums[index] = latest[lane] = _Sum(around)
            prompts[index] = prompt_of(run, snapshot) if snapshot.source == "input" else ""
            if around is None:
                turns.append(sums[index])
        for tasks in (snapshot.tasks, *unfinished.get(index, [])):
            latest[lane].add(tasks)
        if snapshot.source == "step" and run.invocations[snapshot.invocation].kind == "open":
            latest[lane].has_gaps = True
        steps.append(_step(snapshot))
        sizes.setdefault(lane, []).append((index, history_size(snapshot)))
    return Overview(
        isSampled=False,
        cost=_total(turns).cost,
        steps=steps,
        spans={index: {"prompt": prompts[index], **item.cost} for index, item in sums.items()},
        sizes=_where_changed(sizes.get(None, [])),
        cuts=sorted((cut for lane in sizes.values() for cut in _cuts(run, lane)), key=lambda cut: cut["at"]),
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
    if is_quiet(snapshot):
        step["isQuiet"] = True
    return step


def _where_changed(sizes: list[tuple[int, int]]) -> list[tuple[int, int]]:
    return sizes[:1] + [now for earlier, now in pairwise(sizes) if now[1] != earlier[1]]


def _cuts(run: Run, sizes: list[tuple[int, int]]) -> Iterable[Cut]:
    for (_, before), (at, after) in pairwise(sizes):
        item = run.outline[at]
        starts_afresh = item.source == "input" and (item.task or run.invocations[item.invocation].is_from_nothing)
        if after < before and not starts_afresh:
            yield Cut(at=at, before=before, after=after)


def _sampled(run: Run) -> Overview:
    """The latest prompts, and the history's size here and there. Each fall between two samples is traced to a step."""
    own = run.indexes_in(None, len(run.snapshots))
    outline = run.outline
    inputs = [index for index in own if outline[index].source == "input"]
    found: dict[int, int] = {}

    def size(position: int) -> int:
        if position not in found:
            found[position] = history_size(run.snapshots[own[position]])
        return found[position]

    cuts: list[Cut] = []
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
        spans={index: {"prompt": prompt_of(run, run.snapshots[index])} for index in inputs[-_MOST_PROMPTS:]},
        sizes=_where_changed([(own[position], found[position]) for position in sorted(found)]),
        cuts=cuts,
    )
