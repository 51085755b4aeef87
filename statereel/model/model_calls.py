"""Finds a run's model calls by their address: the index of a snapshot, and a number.

The number counts the calls of the step that made the snapshot, and then those of a step that began there and did not
finish, such as a call that the provider rejected. Saved data has no calls, so there the messages imply one.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from statereel.errors import Refused
from statereel.model.calls import ModelCall
from statereel.model.records import Invocation, Snapshot, Task
from statereel.model.request_changes import Scope
from statereel.model.run import Run, TaskPlace
from statereel.model.values import Ref

UNKNOWN_MODEL = "unknown"


@dataclass
class FoundCall:
    """A model call, with its place in the run."""

    at: int
    number: int
    call: ModelCall
    snapshot: Snapshot
    """The snapshot that its step made. If the step did not finish, the snapshot that it began at."""
    task: Task | None
    """None if the call is only implied by saved messages. Its tools, parameters and system prompt are then unknown."""
    is_unfinished: bool = False

    @property
    def is_implied(self) -> bool:
        """Whether the request itself was not saved, and only the conversation before it is known."""
        return self.task is None or self.call.is_inferred

    @property
    def node(self) -> str:
        return self.task.node if self.task else "".join(self.snapshot.nodes[:1])

    @property
    def label(self) -> str:
        """The subgraph path and the node, such as "researcher › model"."""
        return " › ".join([*self.snapshot.path, self.node] if self.task else self.snapshot.path) or "saved messages"

    def starts_at(self, run: Run) -> int:
        """Returns the index of the snapshot to continue from in order to make this call again."""
        if self.is_unfinished or (self.call.reply is None and self.task is None):
            return self.at
        return max(run.indexes_in(self.snapshot.task, end=self.at), default=self.at)

    def invocation(self, run: Run) -> Invocation:
        """Returns the invocation that made the call."""
        if not self.is_unfinished:
            return run.invocations[self.snapshot.invocation]
        last = max(item.last for item in run.unfinished_steps if any(step.at == self.at for step in item.steps))
        later = [item for item in run.invocations if item.first <= last + 1 and item.kind != "attach"]
        if last + 1 < len(run.snapshots):  # the invocation that made the next snapshot came after the failed one
            later = later[:-1] if len(later) > 1 and later[-1].first == last + 1 else later
        return later[-1] if later else run.invocations[self.snapshot.invocation]

    def scope(self) -> Scope:
        """Returns the scope of a change that is made to this call alone."""
        assert self.task is not None
        snapshot, task = self.snapshot, self.task
        place = TaskPlace(tuple(snapshot.path), tuple(snapshot.sends), task.node, task.send, tuple(snapshot.branch))
        return scope_of(place, task, self.call)


def scope_of(place: TaskPlace, task: Task, call: ModelCall) -> Scope:
    """Describes one call of the task that ran at this place."""
    earlier = [other for other in task.calls if other.order < call.order and other.branch == call.branch]
    number, sends = sum(other.error is None for other in earlier), [*place.sends, place.send]
    return Scope(place.node, list(place.path), number, sends, [*place.branch, *call.branch], call.task_number)


def model_calls_at(run: Run, at: int, pending: dict[int, list[Task]] | None = None) -> list[FoundCall]:
    """Returns the model calls at a snapshot. Pass `run.pending()` when asking for many snapshots."""
    snapshot = run.snapshots[at]
    unfinished = (run.pending() if pending is None else pending).get(at, [])
    tasks = [*((task, False) for task in snapshot.tasks), *((task, True) for task in unfinished)]
    calls = [(task, call, is_unfinished) for task, is_unfinished in tasks for call in task.calls]
    if not calls and run.invocations[snapshot.invocation].kind == "open":
        return [FoundCall(at, 0, call, snapshot, None) for call in _implied(run, snapshot)]
    return [
        FoundCall(at, number, call, snapshot, task, is_unfinished)
        for number, (task, call, is_unfinished) in enumerate(calls)
    ]


def implied_history(run: Run, snapshot: Snapshot) -> Ref | None:
    """Returns the saved messages that imply a request at this snapshot, if there are any."""
    invocation = run.invocations[snapshot.invocation]
    if invocation.kind != "open" or invocation.keeps_calls:
        return None
    table = snapshot.table  # the preview of an edit has its own
    lists = {name: ref for name, ref in snapshot.state.items() if table.is_messages(ref) and table.length(ref)}
    ref = lists.get("messages") or next(iter(lists.values()), None)
    is_only_a_reply = ref and table.length(ref) == 1 and table.parsed(table.items(ref)[0]).get("type") == "ai"
    return None if is_only_a_reply else ref


def _implied(run: Run, snapshot: Snapshot) -> Iterator[ModelCall]:
    """Yields the request that a saved conversation stands for: its messages, without a last one that is the reply."""
    table = run.table
    ref = implied_history(run, snapshot)
    if ref is None:
        return
    *earlier, last = table.items(ref)
    if table.parsed(last).get("type") != "ai":
        yield ModelCall(UNKNOWN_MODEL, ref)
    else:
        reply = table.parsed(last)
        about, usage = reply.get("response_metadata") or {}, reply.get("usage_metadata") or {}
        yield ModelCall(
            str(about.get("model_name") or about.get("model") or UNKNOWN_MODEL),
            table.add_list(earlier, base=ref, type="messages"),
            reply=last,
            usage={name: count for name, count in usage.items() if isinstance(count, int)} or None,
        )


def model_calls_in(run: Run, indexes: range | None = None) -> Iterator[FoundCall]:
    """Yields the model calls at these snapshots, by default all of them, reading one snapshot at a time."""
    pending = run.pending()
    for at in range(len(run.snapshots)) if indexes is None else indexes:
        yield from model_calls_at(run, at, pending)


def find_call(run: Run, at: int | None = None, number: int | None = None) -> FoundCall:
    """Returns one model call, by default the newest. Raises Refused if there is none at that address."""
    last = run.at(at).index
    if at is None:
        newest = next(model_calls_in(run, range(last, -1, -1)), None)
        if newest is None:
            raise Refused(f"Run {run.id} made no model call, so it has no request. Choose a run that did.")
        last = newest.at
    calls = model_calls_at(run, last)
    if not calls:
        places = list(dict.fromkeys(found.at for found in model_calls_in(run)))
        nearest = sorted(sorted(places, key=lambda place: abs(place - last))[:10])
        hint = f"Choose one of these snapshots: {', '.join(map(str, nearest))}." if places else "The run made none."
        raise Refused(f"No model was called at snapshot {last} of run {run.id}. {hint}")
    if number is None:
        finished = [found for found in calls if not found.is_unfinished]
        return (finished if finished and at is not None else calls)[-1]
    if not -len(calls) <= number < len(calls):
        choices = "Its only one is call 0" if len(calls) == 1 else f"Choose from 0 to {len(calls) - 1}"
        raise Refused(f"Snapshot {last} of run {run.id} has no model call {number}. {choices}.")
    return calls[number]
