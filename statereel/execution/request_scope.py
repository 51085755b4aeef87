"""Works out which changes to model requests an invocation makes, and where it starts in order to repeat one call."""

from dataclasses import dataclass, replace
from itertools import chain

from statereel.errors import Refused
from statereel.execution.changed_requests import check_parameters
from statereel.model.messages import messages_in
from statereel.model.model_calls import FoundCall, model_calls_in
from statereel.model.records import Invocation, Snapshot, UnfinishedStep
from statereel.model.request_changes import RequestChange, Scope, check_matches, narrowed
from statereel.model.request_parts import RequestData
from statereel.model.run import Run


def inherited_changes(run: Run, invocation: Invocation, at: int) -> list[RequestChange]:
    """Returns the invocation's changes that still apply after snapshot `at`. A change to one call is made only once."""
    changes = invocation.request_changes
    if not any(change.is_for_one_call for change in changes):
        return list(changes)
    made = [found.scope() for found in model_calls_in(run, range(invocation.first, at + 1)) if _was_changed(found)]
    return [item for item in changes if not (item.is_for_one_call and any(map(item.covers, made)))]


def _was_changed(found: FoundCall) -> bool:
    return found.task is not None and found.call.original is not None and not found.is_unfinished


@dataclass
class Restart:
    """Says how to continue a run so that it makes one of its model calls again."""

    at: int
    invocation: Invocation
    """The invocation that made the call."""
    scope: Scope
    question: UnfinishedStep | None = None
    """The step whose interrupts that invocation answered, if the call came after an answer."""


def restart_for(run: Run, found: FoundCall) -> Restart:
    """Returns where and how to continue in order to make this call again."""
    if found.task is None:
        raise Refused(
            "Saved data does not say which model call wrote this message, so the graph cannot repeat it with a change. "
            "Attach a graph and continue from the snapshot before; the new run's calls can be changed."
        )
    at, invocation = found.starts_at(run), found.invocation(run)
    restart = Restart(at, invocation, replace(found.scope(), visit=_earlier_visits(run, found)))
    if invocation.kind == "resume" and invocation.first > at:
        asked = [item for item in run.unfinished_steps if item.last == invocation.first - 1 and item.interrupts]
        if found.is_unfinished and len(asked) > 1 and any(found.task in step.tasks for step in asked[-1].steps):
            asked.pop()  # that question came after the call
        restart.at, restart.question = invocation.first - 1, asked[-1] if asked else None
    return restart


def _earlier_visits(run: Run, found: FoundCall) -> int:
    """Counts the node's earlier steps that will run again, because their subgraph starts again from its input."""
    snapshot = found.snapshot
    if snapshot.checkpoint is None or not snapshot.checkpoint.restarts:
        return 0
    earlier = (run.snapshots[index] for index in run.indexes_in(snapshot.task, end=found.at + found.is_unfinished))
    return sum(task.node == found.node and bool(task.calls) for item in earlier for task in item.tasks)


def change_for_call(run: Run, found: FoundCall, change: RequestChange, scope: Scope | None) -> RequestChange:
    """Checks a change against the recorded request that it was made for, and returns it with its scope."""
    request = RequestData.of(run.table, found.call)
    check_matches(change, [request])
    check_parameters(change.params, change.params)
    is_only_this = scope is None or scope.call is not None
    return replace(narrowed(change, request) if is_only_this else change, scope=scope)


def check_change_ahead(run: Run, snapshot: Snapshot, change: RequestChange, prompt: str | None) -> None:
    """Refuses a change that, judging by the recording, none of the calls after this snapshot would match."""
    check_parameters(change.params, change.params)
    table, after = run.table, range(snapshot.index, len(run.snapshots))
    # The requests to come hold what the recorded ones did, and what the state and the new prompt add.
    earlier = {found.node: found for found in model_calls_in(run, range(snapshot.index))}
    calls = [found.call for found in chain(earlier.values(), model_calls_in(run, after)) if found.task]
    if not calls:
        return
    messages = {ref: None for call in calls for ref in table.items(call.messages)}
    requests = [RequestData(messages_in(table, ref)) for ref in chain(messages, snapshot.state.values())]
    settings = {(call.tools, call.params): call for call in calls}.values()
    requests += [replace(RequestData.of(table, call), messages=[]) for call in settings]
    check_matches(change, [*requests, RequestData([{"type": "human", "id": None, "content": prompt or ""}])])
